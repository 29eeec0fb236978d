//! The lines of Hadoop's `dfsadmin -report`, which monitoring scripts search for.

use anyhow::Result;
use verbline_client::{ClusterReport, DatanodeReport, Health, Space};

/// A part of the report, which an option can ask for alone.
struct Section {
    option: &'static str,
    title: &'static str,
    has: fn(&DatanodeReport) -> bool,
}

const SECTIONS: [Section; 3] = [
    Section { option: "-live", title: "Live", has: |node| node.health != Health::Dead },
    Section { option: "-dead", title: "Dead", has: |node| node.health == Health::Dead },
    Section {
        option: "-decommissioning",
        title: "Decommissioning",
        has: |node| node.retirement.is_some() && !node.has_retired(),
    },
];

pub fn is_section(option: &str) -> bool {
    SECTIONS.iter().any(|section| section.option == option)
}

/// Such as `1536 (1.50 KB)`.
fn bytes(count: u64) -> String {
    let power = count.max(1).ilog2() / 10;
    let unit = ["B", "KB", "MB", "GB", "TB", "PB", "EB"][power as usize];
    let scale = 1_u64 << (10 * power);
    let decimals = if count.is_multiple_of(scale) { 0 } else { 2 };
    format!("{count} ({:.decimals$} {unit})", count as f64 / scale as f64)
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// With no `options`, it has each section that is not empty.
pub fn print(report: &ClusterReport, options: &[&str]) -> Result<()> {
    let Space { capacity, used, remaining, .. } = report.space;
    let present = used.saturating_add(remaining);
    if report.safe_mode.is_some() {
        say!("Safe mode is ON")?;
    }
    say!("Configured Capacity: {}", bytes(capacity))?;
    say!("Present Capacity: {}", bytes(present))?;
    say!("DFS Remaining: {}", bytes(remaining))?;
    say!("DFS Used: {}", bytes(used))?;
    say!("DFS Used%: {}", percent(used, present))?;
    say!("Replicated Blocks:")?;
    say!("\tUnder replicated blocks: {}", report.under_replicated_blocks)?;
    say!("\tBlocks with corrupt replicas: {}", report.corrupt_blocks)?;
    // To Hadoop, a block that is corrupt in every replica is missing too.
    say!("\tMissing blocks: {}", report.missing_blocks + report.corrupt_blocks)?;
    say!("\n{}", "-".repeat(49))?;
    for Section { option, title, has } in SECTIONS {
        let datanodes: Vec<_> = report.datanodes.iter().filter(|node| has(node)).collect();
        if options.contains(&option) || options.is_empty() && !datanodes.is_empty() {
            say!("{title} datanodes ({}):\n", datanodes.len())?;
            datanodes.into_iter().try_for_each(print_datanode)?;
        }
    }
    Ok(())
}

fn print_datanode(datanode: &DatanodeReport) -> Result<()> {
    let Space { capacity, used, remaining, .. } = datanode.space;
    let status = match &datanode.retirement {
        None => "Normal",
        Some(retirement) if retirement.is_complete => "Decommissioned",
        Some(_) => "Decommission in progress",
    };
    say!("Name: {} ({})", datanode.address, datanode.host_name)?;
    say!("Hostname: {}", datanode.host_name)?;
    say!("Decommission Status : {status}")?;
    say!("Configured Capacity: {}", bytes(capacity))?;
    say!("DFS Used: {}", bytes(used))?;
    say!("Non DFS Used: {}", bytes(capacity.saturating_sub(used).saturating_sub(remaining)))?;
    say!("DFS Remaining: {}", bytes(remaining))?;
    say!("DFS Used%: {}", percent(used, capacity))?;
    say!("DFS Remaining%: {}", percent(remaining, capacity))?;
    say!("Num of Blocks: {}\n", datanode.replicas)?;
    Ok(())
}

#[test]
fn sizes_have_hadoops_form() {
    assert_eq!([0, 1024, 1536].map(bytes), ["0 (0 B)", "1024 (1 KB)", "1536 (1.50 KB)"]);
}
