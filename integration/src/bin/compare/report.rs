//! Medians, spreads and ratios, as a table and as a chart.

use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
enum Better {
    Lower,
    Higher,
}
use Better::{Higher, Lower};

/// A work's key, its title with the unit, and what counts as better.
#[rustfmt::skip]
const WORKS: &[(&str, &str, Better)] = &[
    ("rdma latency", "RDMA, one caller, µs", Lower),
    ("rdma rate", "RDMA, 64 callers, calls/s", Higher),
    ("rdma bulk", "RDMA, 1 MiB one way, MiB/s", Higher),
    ("tcp latency", "TCP, one caller, µs", Lower),
    ("tcp latency on one core", "The same, both ends on one core", Lower),
    ("tcp rate", "TCP, 64 callers, calls/s", Higher),
    ("instructions", "Instructions per call", Lower),
    ("idle cpu", "100 idle connections, µs per s", Lower),
    ("status", "File status, per s", Higher),
    ("create", "Create and close, per s", Higher),
    ("write", "Write, no sync, MiB/s", Higher),
    ("read", "Read, MiB/s", Higher),
    ("synced write", "Write, synced, MiB/s", Higher),
    ("ls", "List the root, ms", Lower),
    ("launch", "Launch to first write, ms", Lower),
    ("idle memory", "Idle namenode and datanode, MiB", Lower),
];
const ROW: usize = 18;
const BARS_START: f64 = 330.0;
const BARS_WIDTH: f64 = 330.0;

fn short(value: f64) -> String {
    if value < 100.0 { format!("{value:.1}") } else { format!("{value:.0}") }
}

fn median(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

/// Reads the figures on standard input.
pub fn print(chart: &Path) {
    let mut figures = BTreeMap::<String, BTreeMap<String, Vec<f64>>>::new();
    for line in std::io::stdin().lines().map(Result::unwrap) {
        if let ["figure", work, contender, value] = line.split('\t').collect::<Vec<_>>()[..] {
            let values =
                figures.entry(work.into()).or_default().entry(contender.into()).or_default();
            values.push(value.parse().unwrap());
            values.sort_by(f64::total_cmp);
        }
    }
    println!("| Work | Contender | Median | Range | Verbline ÷ it |\n|---|---|--:|--:|--:|");
    let (mut shapes, mut top) = (String::new(), ROW);
    for (title, better, contenders) in
        WORKS.iter().filter_map(|(key, title, better)| Some((title, better, figures.get(*key)?)))
    {
        let (own, longest) = (
            median(&contenders["Verbline"]),
            contenders.values().map(|values| median(values)).fold(0.0, f64::max),
        );
        let hint = if *better == Lower { "less" } else { "more" };
        shapes += &format!(
            "<text x='8' y='{top}' font-weight='bold'>{title}</text><text x='8' y='{}' \
             fill='#666'>{hint} is better</text>\n",
            top + ROW
        );
        let mut in_order: Vec<_> = contenders.iter().collect();
        in_order.sort_by_key(|(name, _)| *name != "Verbline");
        for (name, values) in in_order {
            let (middle, is_own) = (median(values), name == "Verbline");
            let (title, ratio, colour) = if is_own {
                (*title, String::new(), "#1f6feb")
            } else {
                ("", format!("{:.3}", own / middle), "#aab")
            };
            println!(
                "| {title} | {name} | {} | {} to {} | {ratio} |",
                short(middle),
                short(values[0]),
                short(values[values.len() - 1])
            );
            let width = (BARS_WIDTH * middle / longest).max(1.0);
            shapes += &format!(
                "<text x='{}' y='{top}' text-anchor='end'>{name}</text><rect x='{BARS_START}' \
                 y='{}' width='{width:.0}' height='13' fill='{colour}'/><text x='{:.0}' \
                 y='{top}'>{}</text>\n",
                BARS_START - 6.0,
                top - 11,
                BARS_START + width + 6.0,
                short(middle)
            );
            top += ROW;
        }
        // The title and its hint take two rows.
        top += ROW / 2 + ROW * 2_usize.saturating_sub(contenders.len());
    }
    let picture = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='730' height='{top}' \
         font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' \
         fill='white'/>\n{shapes}</svg>\n"
    );
    std::fs::write(chart, picture).unwrap();
}
