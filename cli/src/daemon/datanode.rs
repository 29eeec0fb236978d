//! `datanode`: runs it with its web server.

use anyhow::Result;
use verbline_conf::Config;
use verbline_datanode::Datanode;
use verbline_protocol::WebAddresses;
use verbline_web::{Daemon, WebPorts};

use super::lifecycle::{announce, serve_until, unless_stopped};
use super::pid::{Phase, PidFile};
use super::renamed::earlier_volume_warning;
use super::role::Role;
use super::warnings::volatile_folder_warning;
use crate::process::StopSignals;

/// Serves until a signal or a fatal error.
pub async fn run(config: &Config, pid_file: Option<&PidFile>) -> Result<()> {
    let mut signals = StopSignals::catch()?;
    if let Some(warning) = volatile_folder_warning(config, Role::Datanode)? {
        tracing::warn!("{warning}");
    }
    if let Some(warning) = earlier_volume_warning(config)? {
        tracing::warn!("{warning}");
    }
    let endpoint = config.endpoint()?;
    let ports = WebPorts::bind(
        config,
        Daemon::Datanode,
        &verbline_datanode::listening_address(config).await?.host,
    )
    .await?;
    let web_addresses = ports.addresses();
    let starting =
        Datanode::start(config, &endpoint, ports.observing(endpoint.server()), web_addresses);
    let Some(mut datanode) = unless_stopped(&mut signals, starting).await? else { return Ok(()) };
    let web = ports.with_methods(&datanode.methods()).with_volumes(datanode.volumes()).serve(
        config,
        &endpoint,
        config.namenode_address()?,
        datanode.authority(),
    )?;

    let WebAddresses { http, https } = web_addresses;
    let address = datanode.local_addr();
    let id = Some(datanode.id().to_string());
    let serving =
        |is_registered| Phase::Serving { address, http, https, id: id.clone(), is_registered };
    let registered = datanode.registered();
    let announcing = async {
        announce(pid_file, &serving(false))?;
        registered.await;
        announce(pid_file, &serving(true))
    };
    let failure =
        serve_until(pid_file, announcing, signals.unless_received(datanode.failed())).await;

    datanode.announce_stop().await;
    web.shutdown().await;
    datanode.shutdown().await;
    failure?.map_or(Ok(()), |cause| Err(cause.into()))
}
