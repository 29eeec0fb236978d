//! Sets up an endpoint, with one method for each of its `Settings`.

use std::sync::Arc;
use std::time::Duration;

use crate::account::ClientKey;
use crate::endpoint_core::EndpointCore;
use crate::settings::Settings;
use crate::sockets::Network;
use crate::{DeviceFilter, Endpoint, Error, Limits, LinkLayer, Sealing, Secret, Transport};

/// The settings of an [`Endpoint`]. Diagnoses name each by its configuration key, given here.
#[derive(Debug, Clone)]
#[must_use]
pub struct EndpointBuilder(Settings);

impl Endpoint {
    /// Starts from the defaults: [`Transport::Auto`], every active port, and no secret.
    pub fn builder() -> EndpointBuilder {
        EndpointBuilder(Settings::default())
    }
}

impl EndpointBuilder {
    /// `ipc.transport`. The default is [`Transport::Auto`], or [`Transport::Rdma`] once
    /// [`Self::device`] names a device.
    pub fn transport(mut self, transport: Transport) -> Self {
        self.0.transport = Some(transport);
        self
    }

    /// `ipc.rdma.device`: which ports to use.
    pub fn device(mut self, devices: DeviceFilter) -> Self {
        self.0.ports.devices = devices;
        self
    }

    /// `ipc.rdma.rails`: stripes each connection's large values over up to this many pairs of
    /// ports, from 1 (the default) to 16. The end that asks for more decides.
    pub fn rails(mut self, count: u8) -> Self {
        self.0.rails = count;
        self
    }

    /// Requires every peer to prove that it holds `secret`.
    pub fn secret(mut self, secret: Secret) -> Self {
        self.0.secret = Some(secret);
        self
    }

    /// Proves a `key` of this client's own to servers, instead of the shared secret. They find it
    /// by `identity`, among their [accounts](crate::ServerBuilder::accounts).
    ///
    /// The key never crosses the network, and messages are always sealed. The identity, of 1 to 512
    /// bytes, is sent in the clear.
    pub fn client_key(mut self, identity: impl AsRef<[u8]>, key: Secret) -> Self {
        self.0.client_key = Some(ClientKey { identity: identity.as_ref().into(), key });
        self
    }

    /// `ipc.seal`: the least that a connection seals. With a [secret](Self::secret), the default is
    /// [`Sealing::Messages`]; without one, nothing can be sealed.
    pub fn sealing(mut self, sealing: Sealing) -> Self {
        self.0.sealing = Some(sealing);
        self
    }

    /// `ipc.auth=none`: lets a server with no [secret](Self::secret) listen beyond loopback, where
    /// anyone who can reach it may call every method. With a secret, this changes nothing.
    pub fn allow_anyone(mut self) -> Self {
        self.0.allows_anyone = true;
        self
    }

    /// `ipc.limits.*`.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.0.limits = limits;
        self
    }

    /// `ipc.rdma.link-layer`: uses only ports of this kind.
    pub fn link_layer(mut self, layer: LinkLayer) -> Self {
        self.0.ports.link_layer = Some(layer);
        self
    }

    /// `ipc.rdma.gid-index`: uses only this GID. Without it, one is chosen for each connection.
    pub fn gid_index(mut self, index: u8) -> Self {
        self.0.ports.gid_index = Some(index);
        self
    }

    /// `ipc.rdma.pkey`: the InfiniBand partition. By default, the first in which the port is a
    /// full member comes first.
    pub fn partition_key(mut self, key: u16) -> Self {
        self.0.ports.partition_key = Some(key);
        self
    }

    /// `ipc.rdma.service-level`, from 0 (the default) to 15.
    pub fn service_level(mut self, level: u8) -> Self {
        self.0.service_level = level;
        self
    }

    /// `ipc.rdma.traffic-class`: on RoCE, four times the DSCP plus the ECN bits. Default 0.
    pub fn traffic_class(mut self, class: u8) -> Self {
        self.0.traffic_class = class;
        self
    }

    /// `ipc.rdma.mtu`: caps the packet size at 256, 512, 1024, 2048 or 4096 bytes.
    pub fn mtu(mut self, bytes: u16) -> Self {
        self.0.ports.mtu = Some(bytes);
        self
    }

    /// `ipc.rdma.timeout`: a packet is sent again after 4.096 µs × 2^`exponent`, six times at
    /// most. The default of 16 gives up on a dead path after about 2 s.
    pub fn ack_timeout(mut self, exponent: u8) -> Self {
        self.0.ack_timeout = exponent;
        self
    }

    /// `ipc.rdma.memory`: the most memory to lock, of which half may go to bulk buffers, and three
    /// quarters to [regions](crate::Region). The default is 512 MiB; `RLIMIT_MEMLOCK` lowers
    /// either.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.0.memory = Some(bytes);
        self
    }

    /// `ipc.rdma.spin`: polls for completions this long before sleeping; zero never polls.
    /// Without it, a connection polls only while messages follow each other within 100 µs.
    pub fn spin(mut self, time: Duration) -> Self {
        self.0.spin = Some(time);
        self
    }

    /// Puts a test's network in the place of the host's TCP.
    #[doc(hidden)]
    pub fn network(mut self, network: Arc<dyn Network>) -> Self {
        self.0.network = network;
        self
    }

    /// Checks the settings. No device is touched until the first server or connection.
    ///
    /// # Errors
    /// [`InvalidSetting`](crate::ErrorKind::InvalidSetting), naming the setting and its range.
    pub fn build(self) -> Result<Endpoint, Error> {
        self.0.check()?;
        Ok(Endpoint { core: EndpointCore::new(self.0) })
    }
}
