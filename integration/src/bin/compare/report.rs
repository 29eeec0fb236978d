//! Medians, spreads and ratios, as a table.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use crate::chart::Better::{self, Higher, Lower};
use crate::chart::{Chart, short};
use crate::{VERBLINE, VERBLINE_INLINE, steal};

/// A work's key, its title with the unit, and what counts as better.
#[rustfmt::skip]
const WORKS: &[(&str, &str, Better)] = &[
    ("rdma latency", "RDMA, one caller, mean µs", Lower),
    ("rdma rate", "RDMA, 64 callers, calls/s", Higher),
    ("rdma bulk", "RDMA, 1 MiB calls, MiB/s", Higher),
    ("rdma stream", "RDMA, 1 MiB items, MiB/s", Higher),
    ("rdma file write", "RDMA, write a file, MiB/s", Higher),
    ("rdma file read", "RDMA, read a file, MiB/s", Higher),
    ("rdma instructions", "RDMA, instructions per call", Lower),
    ("tcp latency", "TCP, one caller, p50 µs", Lower),
    ("tcp latency on one core", "The same, on one core", Lower),
    ("tcp rate", "TCP, 64 callers, calls/s", Higher),
    ("tcp connections", "TCP, 64 connections, calls/s", Higher),
    ("tcp large items", "TCP, 1 MiB items, MiB/s", Higher),
    ("tcp small items", "TCP, 64-byte items, per s", Higher),
    ("tcp instructions", "TCP, instructions per call", Lower),
    ("idle cpu", "100 idle connections, µs per s", Lower),
    ("status", "File status, per s", Higher),
    ("create", "Create and close, per s", Higher),
    ("status cost", "Namenode's time for Java's status, µs", Lower),
    ("create cost", "Namenode's time for Java's create, µs", Lower),
    ("write", "Write, no sync, MiB/s", Higher),
    ("read", "Read, MiB/s", Higher),
    ("random reads", "Random 4 KiB reads, per s", Higher),
    ("synced write", "Write, synced, MiB/s", Higher),
    ("python read", "Read from Python, MiB/s", Higher),
    ("python files", "Read 100 KiB files from Python, per s", Higher),
    ("ls", "List the root, ms", Lower),
    ("launch", "Launch to first write, ms", Lower),
    ("idle memory", "Idle namenode and datanode, MiB", Lower),
];

fn median(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

/// By work and by contender, in ascending order.
#[derive(Default)]
struct Figures(BTreeMap<String, BTreeMap<String, Vec<f64>>>);

impl Figures {
    fn read_standard_input() -> Self {
        let mut figures = Self::default();
        for line in std::io::stdin().lines().map(Result::unwrap) {
            if let ["figure", work, contender, value] = line.split('\t').collect::<Vec<_>>()[..] {
                let contenders = figures.0.entry(work.into()).or_default();
                let values = contenders.entry(contender.into()).or_default();
                values.push(value.parse().unwrap());
                values.sort_by(f64::total_cmp);
            }
        }
        figures
    }

    /// Verbline comes first.
    fn contenders(&self, work: &str) -> Vec<(&str, &[f64])> {
        let contenders = self.0.get(work).into_iter().flatten();
        let mut all: Vec<_> = contenders.map(|(name, values)| (&**name, &**values)).collect();
        all.sort_by_key(|(name, _)| (!name.starts_with(VERBLINE), name.to_lowercase()));
        all
    }

    fn median(&self, work: &str, contender: &str) -> Option<f64> {
        Some(median(self.0.get(work)?.get(contender)?))
    }

    fn print_row(&self, title: &str, work: &str, contender: &str, values: &[f64]) {
        let middle = median(values);
        let range = match values {
            [least, .., most] => format!("{} to {}", short(*least), short(*most)),
            _ => String::new(),
        };
        let percentile = |name| self.median(&format!("{work}, {name}"), contender).map(short);
        let times = percentile("p50").zip(percentile("p99"));
        let times = times.map(|(p50, p99)| format!("{p50}, {p99}")).unwrap_or_default();
        let [default, inline] = [VERBLINE, VERBLINE_INLINE].map(|own| {
            let own = self
                .median(work, own)
                .filter(|_| ![VERBLINE, VERBLINE_INLINE].contains(&contender));
            own.map(|own| format!("{:.3}", own / middle)).unwrap_or_default()
        });
        let middle = short(middle);
        println!("| {title} | {contender} | {middle} | {range} | {times} | {default} | {inline} |");
    }
}

/// Fails if a part does not count.
pub fn print(chart_file: &Path) -> ExitCode {
    let figures = Figures::read_standard_input();
    let mut chart = Chart::new();
    println!("| Work | Contender | Median | Range | p50, p99 µs | Verbline ÷ it | Inline ÷ it |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    for &(work, title, better) in WORKS {
        let contenders = figures.contenders(work);
        for (row, (name, values)) in contenders.iter().enumerate() {
            figures.print_row(if row == 0 { title } else { "" }, work, name, values);
        }
        let bars: Vec<_> =
            contenders.iter().map(|&(name, values)| (name, median(values))).collect();
        chart.add(title, better, &bars);
    }
    std::fs::write(chart_file, chart.finish()).unwrap();

    println!();
    let mut status = ExitCode::SUCCESS;
    for (part, shares) in figures.contenders(steal::WORK) {
        let percent = median(shares);
        println!("{percent:.1}% of the processors' time was stolen during `{part}`.");
        if percent > steal::MAX_PERCENT {
            println!("That is over {}%, so its figures do not count.", steal::MAX_PERCENT);
            status = ExitCode::FAILURE;
        }
    }
    status
}
