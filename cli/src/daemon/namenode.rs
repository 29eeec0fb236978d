//! `namenode`: prepares its folder, or runs it with its web server and the trash's emptier.

use std::path::Path;

use anyhow::{Result, bail};
use verbline_client::Client;
use verbline_conf::{Config, keys, login_name};
use verbline_namenode::{Host, Namenode};
use verbline_protocol::WebAddresses;
use verbline_web::{Daemon, WebPorts};

use super::contact::ContactFile;
use super::emptier::Emptier;
use super::lifecycle::{announce, serve_until, unless_stopped};
use super::log::{RotatingLog, audit_path};
use super::pid::{Phase, PidFile};
use super::role::Role;
use super::warnings::{loopback_warning, volatile_folder_warning};
use super::{name_folder, renamed};
use crate::process::StopSignals;

pub async fn command(config: &Config, arguments: &[String]) -> Result<()> {
    let config = &Role::Namenode.settings(config)?;
    let force = arguments.iter().any(|word| word == "-force");
    // `-nonInteractive` changes nothing, since no question is ever asked.
    let is_flag = |word: &&str| ["-force", "-nonInteractive"].contains(word);
    let words: Vec<_> =
        arguments.iter().map(String::as_str).filter(|word| !is_flag(word)).collect();
    let is_plain = words.len() == arguments.len();
    let done = match words[..] {
        [] if is_plain => return run(config, None, None).await,
        ["--contact", file] if is_plain => {
            return run(config, Some(file.as_ref()), None).await;
        }
        [word] if is_plain && word.starts_with("--contact=") => {
            let file = word.split_once('=').map(|(_, file)| file.as_ref());
            return run(config, file, None).await;
        }
        ["-format"] => name_folder::format(config, force).await?,
        ["-bootstrapStandby"] => name_folder::bootstrap_standby(config, force).await?,
        ["-importCheckpoint", path] => {
            name_folder::import_checkpoint(config, path.as_ref(), force).await?
        }
        _ => bail!(
            "usage: verbline namenode [-format [-force] | -bootstrapStandby [-force] | \
             -importCheckpoint PATH [-force] | --contact FILE]"
        ),
    };
    say!("{done}")?;
    Ok(())
}

/// Serves until a signal or a fatal error.
pub async fn run(
    config: &Config,
    contact: Option<&Path>,
    pid_file: Option<&PidFile>,
) -> Result<()> {
    let mut signals = StopSignals::catch()?;
    if let Some(warning) = volatile_folder_warning(config, Role::Namenode)? {
        tracing::warn!("{warning}");
    }
    renamed::check_no_earlier_file_system(config)?;
    let endpoint = config.endpoint()?;
    let ports =
        WebPorts::bind(config, Daemon::Namenode, &config.namenode_listening_address()?.host)
            .await?;
    let web_addresses = ports.addresses();
    let host = Host::local().auditing_to(RotatingLog::open(config, audit_path(config)?)?)?;
    let starting = Namenode::start_on(&host, config, &endpoint, ports.observing(endpoint.server()));
    let Some(mut namenode) = unless_stopped(&mut signals, starting).await? else { return Ok(()) };
    // By a member's address in the settings, a client knows the others there too.
    let own_address = match config.nameservice()? {
        Some(_) => config.namenode_address()?.to_string(),
        None => namenode.local_addr().to_string(),
    };
    let own_client = Client::unconnected(
        config.clone().set(keys::DEFAULT_FS.name(), &own_address),
        endpoint.clone(),
    )?;
    let emptier = Emptier::new(config, own_client.as_user(&login_name()))?;
    let emptying = tokio::spawn(emptier.run(namenode.view()));
    let web = ports.with_methods(&namenode.methods()).with_group_view(namenode.view()).serve(
        config,
        &endpoint,
        own_address,
        namenode.authority(),
    )?;
    if config.get(&keys::NAMENODE_BIND_HOST)?.is_none()
        && let Some(warning) = loopback_warning(&config.namenode_address()?, namenode.local_addr())
    {
        tracing::warn!("{warning}");
    }
    let contact = contact
        .map(|path| ContactFile::write(path, config, namenode.local_addr(), web_addresses))
        .transpose()?;

    let WebAddresses { http, https } = web_addresses;
    let address = namenode.local_addr();
    let serving = Phase::Serving { address, http, https, id: None, is_registered: false };
    let announcing = async { announce(pid_file, &serving) };
    let failure =
        serve_until(pid_file, announcing, signals.unless_received(namenode.failed())).await;

    emptying.abort();
    drop(contact);
    namenode.step_down().await;
    web.shutdown().await;
    namenode.shutdown().await;
    failure?.map_or(Ok(()), |cause| Err(cause.into()))
}
