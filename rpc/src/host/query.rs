//! Reads one open device's ports into plain data.

use std::net::IpAddr;

use if_addrs::IfAddr;

use super::sysfs;
use crate::fabric::{Gid, GidKind, LinkLayer, Port, PortState, keys_up_to};
use crate::verbs::{Context, GidEntry, PortAttributes, VerbError};

/// The prefix length of each of this host's addresses, counted within a 128-bit GID.
pub(super) struct Subnets(Vec<(IpAddr, u8)>);

impl Subnets {
    /// Subnets only order the pairs, so a failure to list them is no error.
    pub fn of_this_host() -> Self {
        let addresses = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
        Self(
            addresses
                .map(|interface| match interface.addr {
                    IfAddr::V4(address) => (address.ip.into(), 96 + address.prefixlen),
                    IfAddr::V6(address) => (address.ip.into(), address.prefixlen),
                })
                .collect(),
        )
    }

    fn prefix_length(&self, address: IpAddr) -> Option<u8> {
        self.0.iter().find(|(own, _)| *own == address).map(|(_, length)| *length)
    }
}

pub(super) fn ports(
    device: &str,
    context: &Context,
    subnets: &Subnets,
    partition: Option<u16>,
) -> Result<Vec<Port>, VerbError> {
    let attributes: Vec<_> = (1..=context.port_count()?)
        .map(|number| Ok((number, context.port(number)?)))
        .collect::<Result<_, VerbError>>()?;
    let capacity = attributes.iter().map(|(_, port)| port.gid_table_length as usize).sum();
    let table = context.gid_table(capacity).unwrap_or_else(|| {
        attributes
            .iter()
            .flat_map(|(number, port)| gids_one_by_one(device, context, *number, port))
            .collect()
    });
    let ports = attributes.into_iter().map(|(number, port)| {
        // An address handle has eight bits for the index.
        let gids = table
            .iter()
            .filter(|entry| entry.port == number && !entry.value.is_unspecified())
            .filter_map(|entry| {
                let index = entry.index.try_into().ok()?;
                Some(Gid {
                    index,
                    value: entry.value,
                    kind: entry.kind,
                    interface: sysfs::gid_interface(device, number, index),
                    prefix_length: subnets.prefix_length(entry.value.to_canonical()),
                })
            });
        let gids: Vec<_> = gids.collect();
        let has_partitions =
            port.link_layer == LinkLayer::InfiniBand && port.state == PortState::Active;
        let table = (0..if has_partitions { port.partition_table_length } else { 0 })
            .map(|index| context.partition_key(number, index).unwrap_or(0));
        Port {
            number,
            state: port.state,
            link_layer: port.link_layer,
            interface: gids
                .iter()
                .find_map(|gid| gid.interface.clone())
                .or_else(|| sysfs::port_interface(device, number)),
            mtu: port.mtu,
            lid: port.lid,
            needs_global_route: port.needs_global_route,
            partition_keys: keys_up_to(partition, table),
            gids,
        }
    });
    Ok(ports.collect())
}

/// For a libibverbs that predates GID types.
fn gids_one_by_one(
    device: &str,
    context: &Context,
    port: u8,
    attributes: &PortAttributes,
) -> Vec<GidEntry> {
    let indexes = (0..=u8::MAX).take(attributes.gid_table_length as usize);
    let entries = indexes.filter_map(|index| {
        let value = context.gid(port, index).ok().filter(|value| !value.is_unspecified())?;
        let kind = match attributes.link_layer {
            LinkLayer::InfiniBand => GidKind::InfiniBand,
            LinkLayer::Ethernet if sysfs::gid_is_roce_v2(device, port, index) => GidKind::RoceV2,
            LinkLayer::Ethernet => GidKind::RoceV1,
        };
        Some(GidEntry { port, index: index.into(), value, kind })
    });
    entries.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verbs::{DeviceList, Library};

    #[test]
    #[ignore = "needs an RDMA device: run integration/test"]
    fn both_ways_of_listing_gids_agree() {
        let list = DeviceList::get(Library::load().unwrap()).unwrap();
        let facts = |entries: Vec<GidEntry>| -> Vec<_> {
            let of_first_port = entries.iter().filter(|entry| entry.port == 1);
            of_first_port.map(|entry| (entry.index, entry.value, entry.kind)).collect()
        };
        let mut compared = 0;
        for listed in list.iter() {
            let context = listed.open().unwrap();
            // As many places as a card with several ports asks for.
            let at_once = facts(context.gid_table(4096).unwrap());
            assert_eq!(
                facts(gids_one_by_one(&listed.name(), &context, 1, &context.port(1).unwrap())),
                at_once
            );
            compared += at_once.len();
        }
        assert!(compared > 0);
    }
}
