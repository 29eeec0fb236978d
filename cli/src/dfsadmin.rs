//! `dfsadmin`: the cluster's report, safe mode, images, leases, and waiting for the cluster.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use verbline_access::client_endpoint;
use verbline_client::{Client, ClusterReport, DatanodeReport, Health, SafeModeAction};
use verbline_conf::{Config, keys};
use verbline_rpc::Endpoint;

use crate::output::{say_json, say_table, short_size};
use crate::token;

const USAGE: &str = "usage: verbline dfsadmin -report [--json] | -wait DATANODES | -safemode \
                     get|enter|leave|wait|forceExit | -saveNamespace | -fetchImage FOLDER | \
                     -recoverLease PATH [-force] | -revokeToken TOKEN|FILE|- | -revokeUser USER";
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub async fn run(config: &Config, arguments: &[String]) -> Result<()> {
    let connect = || Client::from_config(config);
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["-report"] => print_report(&connect().await?.cluster_report().await?),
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
                _ => bail!(USAGE),
            };
            print_safe_mode(connect().await?.safe_mode(action).await?.as_deref())
        }
        _ => bail!(USAGE),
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

fn count_live(report: &ClusterReport) -> usize {
    report.datanodes.iter().filter(|datanode| datanode.health == Health::Live).count()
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

fn print_report(report: &ClusterReport) -> Result<()> {
    let on_rdma = report
        .datanodes
        .iter()
        .filter(|datanode| datanode.health == Health::Live && datanode.rdma_port.is_some())
        .count();
    say!("Cluster:   {}", report.cluster_id)?;
    say!("Safe mode: {}", report.safe_mode.as_deref().unwrap_or("off"))?;
    if report.namenodes.len() > 1 {
        let each = report.namenodes.iter().map(|member| format!("{} {}", member.name, member.role));
        say!("Namenodes: {}", each.collect::<Vec<_>>().join(", "))?;
    }
    say!(
        "Holds:     {} files and directories, {} blocks; {} files are open",
        report.inodes,
        report.blocks,
        report.open_files
    )?;
    say!(
        "Blocks:    {} under-replicated, {} corrupt, {} missing",
        report.under_replicated_blocks,
        report.corrupt_blocks,
        report.missing_blocks
    )?;
    say!(
        "Datanodes: {} of {} live, {on_rdma} of those on RDMA\n",
        count_live(report),
        report.datanodes.len()
    )?;
    let row = |datanode: &DatanodeReport| {
        [
            datanode.address.clone(),
            datanode.host_name.clone(),
            datanode.health.to_string(),
            datanode.transport.clone(),
            datanode.rdma_port.clone().unwrap_or_else(|| "-".into()),
            datanode.replicas.to_string(),
            short_size(datanode.space.used),
            short_size(datanode.space.remaining),
            format!("{} s ago", datanode.last_contact_ms / 1000),
        ]
    };
    say_table(
        [
            "ADDRESS",
            "HOST",
            "STATE",
            "TRANSPORT",
            "PORT",
            "REPLICAS",
            "USED",
            "FREE",
            "LAST CONTACT",
        ],
        report.datanodes.iter().map(row),
    )?;

    for datanode in report.datanodes.iter().filter(|datanode| datanode.failed_volumes > 0) {
        say!(
            "\n{} has {} failed volumes; its log has the causes",
            datanode.address,
            datanode.failed_volumes
        )?;
    }
    print_fallbacks(report)
}

pub fn print_fallbacks(report: &ClusterReport) -> Result<()> {
    let mut by_cause = std::collections::BTreeMap::<_, Vec<_>>::new();
    for datanode in &report.datanodes {
        if let Some(cause) = &datanode.fallback {
            by_cause.entry(cause).or_default().push(datanode.address.as_str());
        }
    }
    for (cause, addresses) in by_cause {
        say!("\nThe namenode fell back to TCP with {}: {cause}", addresses.join(", "))?;
    }
    Ok(())
}
