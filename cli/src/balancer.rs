//! `balancer`: Hadoop's options, progress lines and exit codes.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use verbline_client::tools::{Balancer, Round};
use verbline_client::{Client, DatanodeReport};
use verbline_conf::{Config, is_same_host, keys};

use crate::host_names::is_host_of;
use crate::output::short_size;

const USAGE: &str = "usage: verbline balancer [-threshold PERCENT] [-include HOST,...] [-exclude \
                     HOST,...] [-idleiterations N]";
const HEADING: &str =
    "Time Stamp           Iteration#  Bytes Already Moved  Bytes Left To Move  Bytes Being Moved";
// Hadoop's exit codes.
const NO_BLOCK_CAN_MOVE: u8 = 254;
const NO_PROGRESS: u8 = 253;

struct BalancerOptions {
    /// How far a datanode's share of used space may be from the average.
    percent: f64,
    /// Empty for all.
    included: Vec<String>,
    excluded: Vec<String>,
    most_idle_rounds: u32,
}

impl BalancerOptions {
    fn parse(arguments: &[String]) -> Result<Self> {
        let mut options =
            Self { percent: 10.0, included: Vec::new(), excluded: Vec::new(), most_idle_rounds: 5 };
        let hosts = |list: &str| list.split(',').map(|host| host.trim().to_owned()).collect();
        for pair in arguments.chunks(2) {
            match pair.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["-threshold", text] => {
                    let percent =
                        text.parse().ok().filter(|&percent| percent > 0.0 && percent <= 100.0);
                    options.percent =
                        percent.context("-threshold needs a number above 0, up to 100")?;
                }
                ["-idleiterations", text] => {
                    let count: i64 = text.parse().ok().context("-idleiterations needs a number")?;
                    options.most_idle_rounds = count.try_into().unwrap_or(u32::MAX);
                }
                [option @ ("-include" | "-exclude"), "-f"] => {
                    bail!("{option} -f is not supported\n  {USAGE}")
                }
                ["-include", list] => options.included = hosts(list),
                ["-exclude", list] => options.excluded = hosts(list),
                ["-policy", "datanode"] => {}
                _ => bail!("{} is not supported\n  {USAGE}", pair.join(" ")),
            }
        }
        Ok(options)
    }
}

fn is_called(datanode: &DatanodeReport, name: &str) -> bool {
    name == datanode.address
        || is_host_of(name, &datanode.address)
        || is_same_host(name, &datanode.host_name)
}

fn progress_line(number: u64, bytes_moved: u64, round: &Round) -> String {
    let time = jiff::Zoned::now().strftime("%Y-%m-%d %H:%M:%S");
    let moved = short_size(bytes_moved);
    let left = short_size(round.bytes_left);
    let moving = short_size(round.bytes_moving);
    format!("{time}  {number:>10}  {moved:>19}  {left:>18}  {moving:>17}")
}

pub async fn run(config: &Config, arguments: &[String]) -> Result<ExitCode> {
    let BalancerOptions { percent, included, excluded, most_idle_rounds } =
        BalancerOptions::parse(arguments)?;
    let client = Client::from_config(config).await?;
    let datanodes = client.cluster_report().await?.datanodes;
    for name in included.iter().chain(&excluded) {
        ensure!(
            datanodes.iter().any(|node| is_called(node, name)),
            "no datanode is known as {name:?}"
        );
    }
    let includes = move |node: &DatanodeReport| {
        let is_in = |names: &[String]| names.iter().any(|name| is_called(node, name));
        (included.is_empty() || is_in(&included)) && !is_in(&excluded)
    };
    let balancer = Balancer {
        client,
        threshold: percent / 100.0,
        bytes_per_second: config.get(&keys::BALANCE_BANDWIDTH)?,
        includes: Box::new(includes),
    };
    say!("{HEADING}")?;
    let mut moved = 0;
    let mut idle_rounds = 0;
    let mut last = Round { bytes_left: u64::MAX, bytes_moving: 0 };
    for number in 0_u64.. {
        let round = balancer.next_round().await?;
        if round.bytes_left < last.bytes_left {
            moved += last.bytes_moving;
            idle_rounds = 0;
        } else {
            idle_rounds += 1;
        }
        say!("{}", progress_line(number, moved, &round))?;
        if round.bytes_left == 0 {
            break;
        }
        if idle_rounds > most_idle_rounds && round.bytes_moving == 0 {
            say!("No block can be moved. Exiting...")?;
            return Ok(NO_BLOCK_CAN_MOVE.into());
        }
        if idle_rounds > most_idle_rounds {
            say!("No block has been moved for {idle_rounds} iterations. Exiting...")?;
            return Ok(NO_PROGRESS.into());
        }
        last = round;
    }
    say!("The cluster is balanced. Exiting...")?;
    Ok(ExitCode::SUCCESS)
}

#[test]
fn the_heading_is_as_wide_as_the_lines_below_it() {
    let line = progress_line(0, 0, &Round { bytes_left: 0, bytes_moving: 0 });
    assert_eq!(line.len(), HEADING.len());
}
