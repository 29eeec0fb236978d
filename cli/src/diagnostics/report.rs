//! `doctor --measure`: one report on two hosts' cards, to paste into a bug.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use verbline_rpc::{Checkup, Endpoint, PairReport, PortReport};

use super::tables::{say_checks, say_ports};
use crate::bench::pairs::{PairFigures, measure};
use crate::output::say_table;

#[derive(Serialize)]
pub struct Report {
    version: &'static str,
    kernel: String,
    sealing: String,
    /// The driver and the firmware, by device.
    cards: BTreeMap<String, String>,
    ports: Vec<PortReport>,
    #[serde(flatten)]
    checkup: Checkup,
    measurements: Vec<Measurement>,
}

#[derive(Serialize)]
struct Measurement {
    #[serde(flatten)]
    pair: PairReport,
    #[serde(flatten)]
    figures: Option<PairFigures>,
    failure: Option<String>,
}

impl Report {
    pub async fn gather(endpoint: &Endpoint, address: &str) -> Self {
        let mut checkup = endpoint.doctor(Some(address)).await;
        if checkup.pairs.is_empty() {
            // If these fail, the checks say why.
            checkup.pairs = endpoint.pairs(address).await.unwrap_or_default();
        }
        let ports = endpoint.ports().await.unwrap_or_default();
        let mut measurements = Vec::new();
        for pair in checkup.pairs.iter().filter(|pair| pair.works) {
            tracing::info!("measuring {} to {}", pair.local_port, pair.peer_port);
            let figures = measure(endpoint, address, pair).await;
            let failure = figures.as_ref().err().map(|error| format!("{error:#}"));
            measurements.push(Measurement { pair: pair.clone(), figures: figures.ok(), failure });
        }
        let devices: BTreeSet<_> =
            ports.iter().filter_map(|port| port.name.split(':').next()).collect();
        Self {
            version: env!("CARGO_PKG_VERSION"),
            kernel: rustix::system::uname().release().to_string_lossy().into(),
            sealing: endpoint.sealing().to_string(),
            cards: devices.into_iter().map(|name| (name.to_owned(), describe_card(name))).collect(),
            ports,
            checkup,
            measurements,
        }
    }

    /// Whether there is a pair, and every one that was reached has been measured.
    pub fn is_complete(&self) -> bool {
        !self.measurements.is_empty() && self.measurements.iter().all(|one| one.figures.is_some())
    }

    pub fn print(&self) -> Result<()> {
        say!("verbline {} on Linux {}, sealing {}", self.version, self.kernel, self.sealing)?;
        self.cards.iter().try_for_each(|(name, card)| say!("{name}: {card}"))?;
        say!("")?;
        say_ports(&self.ports)?;
        say!("")?;
        say_checks(&self.checkup)?;
        if self.measurements.is_empty() {
            say!("\nno pair of ports could be measured")?;
        } else {
            self.print_measurements()?;
        }
        say!("\n{}", self.checkup.verdict)?;
        Ok(())
    }

    fn print_measurements(&self) -> Result<()> {
        let rows = self.measurements.iter().filter_map(|Measurement { pair, figures, .. }| {
            let figures = figures.as_ref()?;
            let of_link = |gigabits: f64| match f64::from(pair.rate.megabits_per_second()) {
                0.0 => format!("{gigabits:.2}"),
                megabits => format!("{gigabits:.2} ({:.0}%)", gigabits * 100_000.0 / megabits),
            };
            Some([
                pair.local_port.clone(),
                pair.peer_port.clone(),
                pair.rate.to_string(),
                format!("{:.1}", figures.p50_us),
                format!("{:.1}", figures.p99_us),
                format!("{:.0}", figures.calls_per_s),
                of_link(figures.send_gbit_per_s),
                of_link(figures.receive_gbit_per_s),
            ])
        });
        let heading = [
            "PORT",
            "SERVER'S PORT",
            "RATE",
            "P50 µs",
            "P99 µs",
            "CALLS/S",
            "SEND Gbit/s",
            "RECEIVE Gbit/s",
        ];
        say!("")?;
        say_table(heading, rows)?;
        for Measurement { pair, failure, .. } in &self.measurements {
            if let Some(failure) = failure {
                say!("{} to {} was not measured: {failure}", pair.local_port, pair.peer_port)?;
            }
        }
        Ok(())
    }
}

fn describe_card(device: &str) -> String {
    let folder = Path::new("/sys/class/infiniband").join(device);
    let driver = fs::read_link(folder.join("device/driver")).ok();
    let driver = driver.and_then(|link| Some(link.file_name()?.to_string_lossy().into_owned()));
    let read = |file| Some(fs::read_to_string(folder.join(file)).ok()?.trim().to_owned());
    let facts = [("driver", driver), ("model", read("hca_type")), ("firmware", read("fw_ver"))];
    let facts = facts.map(|(name, value)| {
        format!("{name} {}", value.filter(|value| !value.is_empty()).unwrap_or("unknown".into()))
    });
    facts.join(", ")
}
