//! One way for a host to take part in a connection: a port and one of its GIDs.

use std::fmt;

use super::{Gid, GidKind, LinkLayer, MTUS};
use crate::wire::{Malformed, Reader, put_text};

/// The kernel's limit on device names; interface names are shorter.
const MAX_NAME: usize = 64;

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
        ]);
        out.extend(self.gid.value.octets());
        for field in [self.mtu, self.lid, self.partition_key, self.partition_index] {
            out.extend(field.to_le_bytes());
        }
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (device, interface) = (reader.line()?, reader.line()?);
        let [port, kind, index, prefix_length, needs_global_route] = reader.array()?;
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
        write!(out, ", MTU {})", self.mtu)
    }
}
