//! `dfsadmin`: an operator's commands, and waiting for the cluster.

mod hadoop_report;
mod open_files;
mod report;
mod usage;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use verbline_access::client_endpoint;
use verbline_client::{Client, ClusterReport, SafeModeAction};
use verbline_conf::{Config, keys};
use verbline_rpc::Endpoint;

use self::report::count_live;
pub use self::report::print_fallbacks;
pub use self::usage::command_names;
use crate::output::{printable, say_json};
use crate::token;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub async fn run(config: &Config, arguments: &[String]) -> Result<()> {
    let connect = || Client::from_config(config);
    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
    usage::check_supported(&words)?;
    match words[..] {
        [] | ["-help" | "--help" | "-h"] => usage::help(None),
        ["-help", name] => usage::help(Some(name)),
        ["-report", ref sections @ ..]
            if sections.iter().copied().all(hadoop_report::is_section) =>
        {
            let report = connect().await?.cluster_report().await?;
            if sections.is_empty() {
                report::print(&report)?;
                say!("")?;
            }
            hadoop_report::print(&report, sections)
        }
        ["-refreshNodes"] => {
            for remark in connect().await?.refresh_nodes().await? {
                complain!("{}", printable(&remark));
            }
            Ok(say!("Refresh nodes successful")?)
        }
        ["-setBalancerBandwidth", bytes] => {
            let key = &keys::BALANCE_BANDWIDTH;
            let bytes = Config::new().set(key.name(), bytes).get(key)?;
            connect().await?.set_move_bandwidth(bytes).await?;
            Ok(say!("Balancer bandwidth is set to {bytes}")?)
        }
        ["-listOpenFiles", ref options @ ..] => {
            let (in_the_way, rest): (Vec<&str>, Vec<&str>) =
                options.iter().partition(|&&option| option == "-blockingDecommission");
            let top = match rest[..] {
                [] => "/",
                ["-path", top] => top,
                _ => return usage::refuse("-listOpenFiles"),
            };
            open_files::list(&connect().await?, top, !in_the_way.is_empty()).await
        }
        ["-report", "--json"] => say_json(&connect().await?.cluster_report().await?),
        ["-wait", count] => {
            let count = count.parse().ok().context("-wait needs a number of datanodes")?;
            wait_for_datanodes(config, &client_endpoint(config)?, count).await?;
            Ok(say!("At least {count} datanodes are live")?)
        }
        ["-revokeToken", given] => token::revoke_token(config, given).await,
        ["-revokeUser", user] => token::revoke_user(config, user).await,
        ["-saveNamespace"] => {
            connect().await?.save_namespace().await?;
            Ok(say!("Save namespace successful")?)
        }
        ["-fetchImage", folder] => {
            let path = fetch_image(&connect().await?, folder.as_ref()).await?;
            Ok(say!("{}", path.display())?)
        }
        ["-recoverLease", path] => {
            connect().await?.recover_lease(path).await?;
            Ok(say!("{path} is closed")?)
        }
        ["-recoverLease", path, "-force"] => {
            connect().await?.force_close(path).await?;
            Ok(say!("{path} is closed")?)
        }
        ["-safemode", "wait"] => {
            wait_until(config, &client_endpoint(config)?, |report| {
                report.safe_mode.as_ref().map(|reason| format!("safe mode is on: {reason}"))
            })
            .await?;
            print_safe_mode(None)
        }
        ["-safemode", action] => {
            let action = match action {
                "get" => SafeModeAction::Get,
                "enter" => SafeModeAction::Enter,
                "leave" => SafeModeAction::Leave,
                "forceExit" => SafeModeAction::ForceExit,
                _ => return usage::refuse("-safemode"),
            };
            print_safe_mode(connect().await?.safe_mode(action).await?.as_deref())
        }
        [word, ..] => usage::refuse(word),
    }
}

/// The file appears whole and synced, with mode 600.
async fn fetch_image(client: &Client, folder: &Path) -> Result<PathBuf> {
    let cannot_write = || format!("cannot write in {}", folder.display());
    let mut file = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
    let mut image = client.fetch_image().await?;
    while let Some(piece) = image.pieces.next().await {
        file.write_all(&piece??).with_context(cannot_write)?;
    }
    file.as_file().sync_all().with_context(cannot_write)?;
    verbline_namenode::check_image(file.path())?;
    let path = folder.join(format!("fsimage_{:019}", image.last_edit));
    file.persist(&path).with_context(cannot_write)?;
    File::open(folder).and_then(|folder| folder.sync_all()).with_context(cannot_write)?;
    Ok(path)
}

pub async fn wait_for_datanodes(
    config: &Config,
    endpoint: &Endpoint,
    count: usize,
) -> Result<Client> {
    wait_until(config, endpoint, |report| {
        Some(count_live(report))
            .filter(|&live| live < count)
            .map(|live| format!("{live} of {count} datanodes are live"))
    })
    .await
}

/// Waits, for the namenode too, until `obstacle` finds none.
async fn wait_until(
    config: &Config,
    endpoint: &Endpoint,
    obstacle: impl Fn(&ClusterReport) -> Option<String>,
) -> Result<Client> {
    let (limit, start) = (config.get(&keys::RETRY_TIME)?, Instant::now());
    let client = Client::unconnected(config, endpoint.clone())?;
    loop {
        let Some(obstacle) = obstacle(&client.cluster_report().await?) else { return Ok(client) };
        if start.elapsed() >= limit {
            bail!("gave up after {limit:?} (dfs.client.retry.time): {obstacle}");
        }
        tokio::time::sleep(POLL_INTERVAL + start.elapsed() / 50).await;
    }
}

fn print_safe_mode(reason: Option<&str>) -> Result<()> {
    match reason {
        None => say!("Safe mode is OFF")?,
        Some(reason) => {
            say!("Safe mode is ON")?;
            complain!("{reason}");
        }
    }
    Ok(())
}
