//! What an endpoint is configured with: the options, their defaults and their ranges.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use crate::account::{ClientKey, MAX_IDENTITY};
use crate::fabric::{MAX_RAILS, PortPreferences};
use crate::sockets::{Network, Tcp};
use crate::{Error, Sealing, Secret};

/// Which transport connections may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// RDMA where it works; otherwise TCP, with a warning that says why.
    Auto,
    /// RDMA, or an error that says why not.
    Rdma,
    /// TCP, without ever loading libibverbs.
    Tcp,
}

impl FromStr for Transport {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        [Self::Auto, Self::Rdma, Self::Tcp]
            .into_iter()
            .find(|transport| text.trim().eq_ignore_ascii_case(&transport.to_string()))
            .ok_or_else(|| {
                Error::invalid_setting(format_args!(
                    "{text:?} is not a transport: use auto, rdma or tcp"
                ))
            })
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Auto => "auto",
            Self::Rdma => "rdma",
            Self::Tcp => "tcp",
        })
    }
}

/// Bounds on what peers can ask of an endpoint. Start from [`Limits::default`] and assign fields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The longest handshake message, in bytes. Default 16 KiB.
    pub handshake_size: usize,
    /// The time to connect, authenticate and prove the RDMA path. Default 5 s.
    pub handshake_time: Duration,
    /// Handshakes that one server runs at once. Default 256.
    pub pending_handshakes: usize,
    /// Connections that one server holds. Default 4,096.
    pub connections: usize,
    /// The largest request or reply, with its [`Bulk`](crate::Bulk) values, in bytes. The
    /// smaller of the two peers' limits applies. Default 128 MiB.
    pub message_size: usize,
    /// How deeply values in a received message may nest. Default 64.
    pub nesting: usize,
    /// Calls in flight on one connection; further callers wait. So that long calls cannot lock
    /// out all others, each method may have a 64th of this in flight, and at least one call, even
    /// when the connection is full. Default 1,024.
    pub calls_in_flight: usize,
    /// Streams that a server keeps open on one connection; a call that would open more fails as
    /// [`Overloaded`](crate::ErrorKind::Overloaded). Default 16,384.
    pub streams: usize,
    /// Bytes of large requests and of streams' items that one server holds for all its peers
    /// together. Further requests are refused as [`Overloaded`](crate::ErrorKind::Overloaded), and
    /// further items wait. Once as much again waits to be sent, handlers and sources wait. Default
    /// 1 GiB.
    pub buffered_bytes: usize,
    /// The time after which a peer that answers no probe loses its connection. Default 60 s.
    pub peer_silence: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            handshake_size: 16 << 10,
            handshake_time: Duration::from_secs(5),
            pending_handshakes: 256,
            connections: 4096,
            message_size: 128 << 20,
            nesting: 64,
            calls_in_flight: 1024,
            streams: 16_384,
            buffered_bytes: 1 << 30,
            peer_silence: Duration::from_secs(60),
        }
    }
}

impl Limits {
    pub(crate) const MESSAGE_SIZES: std::ops::RangeInclusive<usize> = 4 << 10..=1 << 30;
    pub(crate) const CALLS_IN_FLIGHT: std::ops::RangeInclusive<usize> = 1..=1 << 16;

    fn check(&self) -> Result<(), Error> {
        const HOUR: Duration = Duration::from_secs(3600);
        within("ipc.limits.handshake-size", self.handshake_size, 8 << 10..=1 << 20)?;
        within(
            "ipc.limits.handshake-time",
            self.handshake_time,
            Duration::from_millis(100)..=HOUR,
        )?;
        within("ipc.limits.pending-handshakes", self.pending_handshakes, 1..=1 << 20)?;
        within("ipc.limits.connections", self.connections, 1..=1 << 20)?;
        within("ipc.limits.message-size", self.message_size, Self::MESSAGE_SIZES)?;
        within("ipc.limits.nesting", self.nesting, 8..=512)?;
        within("ipc.limits.calls-in-flight", self.calls_in_flight, Self::CALLS_IN_FLIGHT)?;
        within("ipc.limits.streams", self.streams, 1..=1 << 20)?;
        within("ipc.limits.buffered-bytes", self.buffered_bytes, self.message_size..=1 << 40)?;
        within("ipc.limits.peer-silence", self.peer_silence, Duration::from_secs(2)..=24 * HOUR)
    }
}

/// Every option of an endpoint. `EndpointBuilder` has a documented method for each, and runs
/// [`Self::check`] once, so the other layers can rely on the ranges there.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub transport: Option<Transport>,
    pub secret: Option<Secret>,
    pub client_key: Option<ClientKey>,
    pub sealing: Option<Sealing>,
    pub allows_anyone: bool,
    pub limits: Limits,
    pub ports: PortPreferences,
    pub rails: u8,
    pub service_level: u8,
    pub traffic_class: u8,
    /// A packet is sent again after 4.096 µs × 2^this.
    pub ack_timeout: u8,
    pub memory: Option<usize>,
    /// `None` lets polling tune itself.
    pub spin: Option<Duration>,
    pub network: Arc<dyn Network>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            transport: None,
            secret: None,
            client_key: None,
            sealing: None,
            allows_anyone: false,
            limits: Limits::default(),
            ports: PortPreferences::default(),
            rails: 1,
            service_level: 0,
            traffic_class: 0,
            ack_timeout: 16,
            memory: None,
            spin: None,
            network: Arc::new(Tcp),
        }
    }
}

impl Settings {
    /// Someone who names a device wants RDMA, not a quiet substitute.
    pub fn transport(&self) -> Transport {
        let default =
            if self.ports.devices.names_a_device() { Transport::Rdma } else { Transport::Auto };
        self.transport.unwrap_or(default)
    }

    pub fn sealing(&self) -> Sealing {
        match (&self.client_key, &self.secret) {
            (Some(_), _) => self.sealing.unwrap_or(Sealing::None).max(Sealing::Messages),
            (None, Some(_)) => self.sealing.unwrap_or(Sealing::Messages),
            (None, None) => self.sealing.unwrap_or(Sealing::None),
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        if let Some(ClientKey { identity, .. }) = &self.client_key {
            within("the length of a client's identity", identity.len(), 1..=MAX_IDENTITY)?;
        } else if self.sealing() > Sealing::None && self.secret.is_none() {
            let text =
                format!("ipc.seal is {}, but there is no secret to seal with", self.sealing());
            return Err(Error::invalid_setting(text)
                .advice("set ipc.auth=secret, or call `EndpointBuilder::secret`"));
        }
        self.limits.check()?;
        within("ipc.rdma.rails", self.rails, 1..=MAX_RAILS)?;
        within("ipc.rdma.service-level", self.service_level, 0..=15)?;
        // 0 would mean no time-out at all.
        within("ipc.rdma.timeout", self.ack_timeout, 1..=31)?;
        let spin = self.spin.unwrap_or_default();
        within("ipc.rdma.spin", spin, Duration::ZERO..=Duration::from_secs(1))?;
        match self.ports.mtu {
            Some(mtu) if !crate::fabric::MTUS.contains(&mtu) => Err(Error::invalid_setting(
                format_args!("ipc.rdma.mtu is {mtu}, but must be 256, 512, 1024, 2048 or 4096"),
            )),
            _ => Ok(()),
        }
    }
}

fn within<T: PartialOrd + fmt::Debug>(
    key: &str,
    value: T,
    range: std::ops::RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::invalid_setting(format_args!(
        "{key} is {value:?}, but must be from {:?} to {:?}",
        range.start(),
        range.end()
    )))
}
