//! What a host tells its peer about its ports.

use std::fmt;

use super::{Gid, GidKind, LinkLayer, MAX_RAILS, MTUS, Rate, Standing};
use crate::wire::{Malformed, Reader, put_text};

/// The kernel's limit on device names; interface names are shorter.
const MAX_NAME: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Offering {
    /// Best first, and never empty.
    pub candidates: Vec<Candidate>,
    pub down: Vec<DownPort>,
    /// This end's `ipc.rdma.rails`.
    pub rails: u8,
}

/// A port that seems meant to be used, but is not active.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct DownPort {
    pub name: String,
    pub link_layer: LinkLayer,
}

impl Offering {
    pub const MOST_DOWN: usize = 4;
    /// The bytes of the candidates, which keep a handshake message under 8 KiB.
    pub const MAX_CANDIDATE_BYTES: usize = 7 << 10;

    /// It starts with the number of candidates.
    pub fn encode(&self, out: &mut Vec<u8>) {
        debug_assert!(!self.candidates.is_empty(), "a count of 0 says that an error follows");
        out.push(self.candidates.len() as u8);
        self.candidates.iter().for_each(|candidate| candidate.encode(out));
        out.extend([self.rails, self.down.len() as u8]);
        for port in &self.down {
            put_text(out, &port.name, MAX_NAME);
            out.push((port.link_layer == LinkLayer::Ethernet).into());
        }
    }

    /// Reads what follows the number of candidates.
    pub fn decode(count: u8, reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let candidates = (0..count).map(|_| Candidate::decode(reader)).collect::<Result<_, _>>()?;
        let [rails, down] = reader.array()?;
        if !(1..=MAX_RAILS).contains(&rails) {
            return Err(Malformed("its number of rails is out of range"));
        }
        let down = (0..down).map(|_| {
            let name = reader.line()?;
            let is_ethernet = reader.u8()? != 0;
            let link_layer = if is_ethernet { LinkLayer::Ethernet } else { LinkLayer::InfiniBand };
            Ok(DownPort { name, link_layer })
        });
        Ok(Self { candidates, rails, down: down.collect::<Result<_, _>>()? })
    }
}

/// One way for a host to take part in a connection: a port, one of its GIDs and a partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Candidate {
    pub device: String,
    pub port: u8,
    pub gid: Gid,
    pub mtu: u16,
    pub lid: u16,
    pub needs_global_route: bool,
    pub partition_key: u16,
    pub partition_index: u16,
    pub manager_lid: u16,
    pub rate: Rate,
    /// The port's index in `ipc.rdma.device`.
    pub preference: u8,
    /// Whether the handshake's socket has an address of this GID or port.
    pub has_socket_address: bool,
    /// How many connections of the endpoint are on the port.
    pub connections: u16,
}

impl Candidate {
    pub fn port_name(&self) -> String {
        format!("{}:{}", self.device, self.port)
    }

    pub fn is_on_port_of(&self, other: &Self) -> bool {
        (&self.device, self.port) == (&other.device, other.port)
    }

    pub fn link_layer(&self) -> LinkLayer {
        match self.gid.kind {
            GidKind::InfiniBand => LinkLayer::InfiniBand,
            GidKind::RoceV1 | GidKind::RoceV2 => LinkLayer::Ethernet,
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_text(out, &self.device, MAX_NAME);
        put_text(out, self.gid.interface.as_deref().unwrap_or_default(), MAX_NAME);
        let kind = match self.gid.kind {
            GidKind::InfiniBand => 0,
            GidKind::RoceV1 => 1,
            GidKind::RoceV2 => 2,
        };
        let prefix_length = self.gid.prefix_length.unwrap_or(u8::MAX);
        out.extend([
            self.port,
            kind,
            self.gid.index,
            prefix_length,
            self.needs_global_route.into(),
            self.gid.standing as u8,
            self.preference,
            self.has_socket_address.into(),
        ]);
        out.extend(self.gid.value.octets());
        for field in [
            self.mtu,
            self.lid,
            self.partition_key,
            self.partition_index,
            self.manager_lid,
            self.connections,
        ] {
            out.extend(field.to_le_bytes());
        }
        out.extend(self.rate.0.to_le_bytes());
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let device = reader.line()?;
        let interface = reader.line()?;
        let [port, kind, index, prefix_length, needs_global_route] = reader.array()?;
        let [standing, preference, has_socket_address] = reader.array()?;
        let standing = Standing::ALL.get(usize::from(standing));
        let gid = Gid {
            index,
            value: reader.array::<16>()?.into(),
            kind: match kind {
                0 => GidKind::InfiniBand,
                1 => GidKind::RoceV1,
                2 => GidKind::RoceV2,
                _ => return Err(Malformed("an unknown kind of GID")),
            },
            interface: Some(interface).filter(|name| !name.is_empty()),
            prefix_length: Some(prefix_length).filter(|&length| length <= 128),
            standing: *standing.ok_or(Malformed("an unknown standing of a GID"))?,
        };
        Ok(Self {
            device,
            port,
            gid,
            needs_global_route: needs_global_route != 0,
            mtu: Some(reader.u16()?)
                .filter(|mtu| MTUS.contains(mtu))
                .ok_or(Malformed("an MTU that RDMA does not have"))?,
            lid: reader.u16()?,
            partition_key: reader.u16()?,
            partition_index: reader.u16()?,
            manager_lid: reader.u16()?,
            connections: reader.u16()?,
            rate: Rate(reader.u32()?),
            preference,
            has_socket_address: has_socket_address != 0,
        })
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{} (", self.device, self.port)?;
        match self.link_layer() {
            LinkLayer::InfiniBand => write!(
                out,
                "InfiniBand, LID {}, GID {}, partition key {:#06x}",
                self.lid, self.gid.value, self.partition_key
            )?,
            LinkLayer::Ethernet => write!(out, "Ethernet, {}", self.gid)?,
        }
        if let Some(interface) = &self.gid.interface {
            write!(out, ", interface {interface}")?;
        }
        write!(out, ", {}, MTU {})", self.rate, self.mtu)
    }
}
