//! The checks before a server listens: its address, who could reach it, and its transport.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use tokio::net::lookup_host;

use crate::endpoint_core::EndpointCore;
use crate::handshake::no_fallback;
use crate::settings::Settings;
use crate::{Error, ErrorKind, Transport, fabric};

/// A name with both kinds of address gets IPv4, which every client can reach.
pub(super) async fn resolve(address: &str) -> std::io::Result<SocketAddr> {
    let found = lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6);
    found.ok_or(std::io::ErrorKind::AddrNotAvailable.into())
}

pub(super) fn check_exposure(settings: &Settings, address: SocketAddr) -> Result<(), Error> {
    let is_loopback = address.ip().to_canonical().is_loopback();
    if is_loopback || settings.secret.is_some() || settings.allows_anyone {
        return Ok(());
    }
    let text = format!(
        "will not listen on {address} with no secret: anyone who can reach it could make calls"
    );
    Err(Error::new(ErrorKind::CannotListen, text).advice(
        "give the endpoint a secret with `EndpointBuilder::secret`, or say that anyone may \
         connect with `EndpointBuilder::allow_anyone` (ipc.auth=none)",
    ))
}

/// Logs what a server that starts now will use, or says why it must not start.
pub(super) async fn announce_transport(endpoint: &EndpointCore) -> Result<(), Error> {
    let transport = endpoint.settings.transport();
    if transport == Transport::Tcp {
        return Ok(());
    }
    let preferences = &endpoint.settings.ports;
    let devices = wait_and_say_so(endpoint.query_all_devices()).await;
    match devices.clone().and_then(|devices| fabric::candidates(&devices, preferences, None)) {
        Ok(candidates) => {
            let ports = fabric::report(&devices.unwrap_or_default(), preferences);
            for port in ports.iter().filter(|port| !port.usable) {
                tracing::info!("RDMA port {} is {}", port.name, port.reason);
            }
            if let Some(best) = candidates.first() {
                endpoint.notices.port_in_use(best);
            }
        }
        Err(cause) if transport == Transport::Rdma => {
            return Err(no_fallback(cause, "this host's setting"));
        }
        Err(cause) => endpoint.notices.host_lacks_rdma(&cause),
    }
    Ok(())
}

/// A server has nobody waiting on a handshake, so slow devices delay its start and never end it.
/// Dropping the future is what bounds the wait.
async fn wait_and_say_so<T>(answer: impl Future<Output = T>) -> T {
    const FIRST_WARNING: Duration = Duration::from_secs(5);
    let mut answer = pin!(answer);
    let mut waited = Duration::ZERO;
    loop {
        let step = waited.max(FIRST_WARNING);
        if let Ok(answer) = tokio::time::timeout(step, &mut answer).await {
            return answer;
        }
        waited += step;
        tracing::warn!(
            "still waiting for this host's RDMA devices to answer, after {waited:?}; if the host \
             is not overloaded, look at dmesg"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_outwaits_slow_devices() {
    let answer = async {
        tokio::time::sleep(Duration::from_secs(600)).await;
        "the devices"
    };
    assert_eq!(wait_and_say_so(answer).await, "the devices");
}
