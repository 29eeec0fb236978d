//! `doctor`: checks this host and the path to a server, and can measure each pair of ports.

use std::process::ExitCode;

use anyhow::Result;
use verbline_conf::Config;

use super::endpoints;
use super::report::Report;
use super::tables::say_checks;
use crate::output::{Format, say_json};
use crate::process::exit_code;

pub async fn doctor(config: &Config, address: Option<&str>, format: Format) -> Result<ExitCode> {
    let endpoint = endpoints::for_doctor(config, address)?;
    let checkup = endpoint.doctor(address).await;
    match format {
        Format::Json => say_json(&checkup)?,
        Format::Text => {
            say_checks(&checkup)?;
            say!("\n{}", checkup.verdict)?;
        }
    }
    Ok(exit_code(checkup.works))
}

/// `doctor --measure`.
pub async fn measure(config: &Config, address: &str, format: Format) -> Result<ExitCode> {
    let endpoint = endpoints::for_doctor(config, Some(address))?;
    let report = Report::gather(&endpoint, address).await;
    match format {
        Format::Json => say_json(&report)?,
        Format::Text => report.print()?,
    }
    Ok(exit_code(report.is_complete()))
}
