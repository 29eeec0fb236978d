//! What `start-dfs`, `stop-dfs` and `status` run on each host. The request comes on standard input,
//! so no setting, path or secret is ever part of a command line that a shell reads.

mod check;
mod control;
mod logs;

use std::io::Read;

use anyhow::{Context, Result, ensure};

use self::check::check;
pub use self::check::read_secret;
use self::control::{start, stop};
use self::logs::Logs;
use super::messages::{Action, DaemonStatus, MARK, Preparation, Request, Started, VERSION};
use crate::daemon::{Process, name_folder};

pub async fn run() -> Result<()> {
    let request: serde_json::Value = serde_json::from_reader(std::io::stdin().take(1 << 20))
        .context("this command is for start-dfs to use")?;
    let answer = answer(request).await.map_err(|error| format!("{error:#}"));
    say!("\n{MARK}{}", serde_json::to_string(&answer)?)?;
    Ok(())
}

/// The version is compared before the rest is parsed, which another version may spell otherwise.
async fn answer(request: serde_json::Value) -> Result<serde_json::Value> {
    ensure!(
        request["version"] == VERSION,
        "its verbline is version {VERSION}, but this one is {}",
        request["version"].as_str().unwrap_or("unknown")
    );
    let request: Request = serde_json::from_value(request)?;
    let config = request.origin.load().context("its config must be at the same path as here")?;
    let has_member = config.get(&verbline_conf::keys::NAMENODE_ID)?.is_some();
    let config = if has_member { config.for_this_namenode()? } else { config };
    Ok(match &request.action {
        Action::Check(roles) => serde_json::to_value(check(&config, roles)?),
        Action::Start { role, secret, preparation } => {
            if let Some(secret) = secret {
                config.copy_secret_if_absent(secret)?;
            }
            let note = match preparation {
                Some(Preparation::Format) => Some(name_folder::format(&config, false).await?),
                Some(Preparation::Join) => {
                    Some(name_folder::bootstrap_standby(&config, false).await?)
                }
                None => None,
            };
            serde_json::to_value(Started { note, ..start(&request, &config, *role)? })
        }
        Action::Stop(role) => serde_json::to_value(stop(&config, *role)?),
        Action::Status(role) => serde_json::to_value(DaemonStatus {
            host_name: verbline_conf::host_name(),
            process: Process::find(&config, *role)?,
            log: Logs::whole(&config, *role)?.read_tails(),
        }),
    }?)
}
