//! `dfsadmin -report`, in Verbline's own lines.

use anyhow::Result;
use verbline_client::{ClusterReport, DatanodeReport, Health, Retirement};

use crate::output::{say_table, short_size};

pub fn count_live(report: &ClusterReport) -> usize {
    report.datanodes.iter().filter(|datanode| datanode.health == Health::Live).count()
}

fn print_retirement(address: &str, retirement: &Retirement) -> Result<()> {
    let Retirement { is_complete, blocks_left, open_files, obstacle, .. } = retirement;
    if *is_complete {
        say!("\n{address} has retired, and can be stopped")?;
        return Ok(());
    }
    say!(
        "\n{address} is retiring: {blocks_left} blocks are left, {open_files} of them in open files"
    )?;
    if let Some(obstacle) = obstacle {
        say!("  It cannot finish: {obstacle}")?;
    }
    Ok(())
}

pub fn print(report: &ClusterReport) -> Result<()> {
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
    for datanode in &report.datanodes {
        if let Some(retirement) = &datanode.retirement {
            print_retirement(&datanode.address, retirement)?;
        }
    }
    print_fallbacks(report)
}

/// Says why datanodes are on TCP, with one paragraph for each cause.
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
