//! `dfsadmin`: an operator's commands. Each has an arm in [`run`], and a row in `usage::COMMANDS`.

mod hadoop_report;
mod image;
mod open_files;
mod report;
mod usage;
mod wait;

use anyhow::{Context, Result};
use verbline_access::client_endpoint;
use verbline_client::{Client, SafeModeAction};
use verbline_conf::{Config, keys};

pub use self::report::print_fallbacks;
pub use self::usage::command_names;
pub use self::wait::wait_for_datanodes;
use self::wait::wait_until;
use crate::output::{printable, say_json};
use crate::token;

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
            say!("Refresh nodes successful")?;
            Ok(())
        }
        ["-setBalancerBandwidth", bytes] => {
            let key = &keys::BALANCE_BANDWIDTH;
            let bytes = Config::new().set(key.name(), bytes).get(key)?;
            connect().await?.set_move_bandwidth(bytes).await?;
            say!("Balancer bandwidth is set to {bytes}")?;
            Ok(())
        }
        ["-listOpenFiles", ref options @ ..] => match open_files::Filter::parse(options) {
            Some(filter) => open_files::list(&connect().await?, &filter).await,
            None => usage::refuse("-listOpenFiles"),
        },
        ["-report", "--json"] => say_json(&connect().await?.cluster_report().await?),
        ["-wait", count] => {
            let count = count.parse().ok().context("-wait needs a number of datanodes")?;
            wait_for_datanodes(config, &client_endpoint(config)?, count).await?;
            say!("At least {count} datanodes are live")?;
            Ok(())
        }
        ["-revokeToken", given] => token::revoke_token(config, given).await,
        ["-revokeUser", user] => token::revoke_user(config, user).await,
        ["-saveNamespace"] => {
            connect().await?.save_namespace().await?;
            say!("Save namespace successful")?;
            Ok(())
        }
        ["-fetchImage", folder] => {
            let path = image::fetch(&connect().await?, folder.as_ref()).await?;
            say!("{}", path.display())?;
            Ok(())
        }
        ["-recoverLease", path] => {
            connect().await?.recover_lease(path).await?;
            say!("{path} is closed")?;
            Ok(())
        }
        ["-recoverLease", path, "-force"] => {
            connect().await?.force_close(path).await?;
            say!("{path} is closed")?;
            Ok(())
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
