//! Reads one open device's ports into plain data.

use super::addresses::Addresses;
use super::sysfs;
use crate::fabric::{
    Device, DeviceFamily, Gid, GidKind, LinkLayer, Port, PortState, Standing, keys_up_to,
};
use crate::verbs::{DeviceContext, GidEntry, PortAttributes, VerbError};

pub(super) fn device(
    device: &str,
    family: DeviceFamily,
    context: &DeviceContext,
    addresses: &Addresses,
    partition: Option<u16>,
) -> Result<Device, VerbError> {
    let mut attributes = Vec::new();
    let mut failed_ports = Vec::new();
    for number in 1..=context.port_count()? {
        match context.port(number) {
            Ok(port) => attributes.push((number, port)),
            Err(error) => failed_ports.push((number, error.to_string())),
        }
    }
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
                let address = entry.value.to_canonical();
                Some(Gid {
                    index,
                    value: entry.value,
                    kind: entry.kind,
                    interface: sysfs::gid_interface(device, number, index),
                    prefix_length: addresses.prefix_length(address),
                    standing: match entry.kind {
                        GidKind::InfiniBand => Standing::Own,
                        GidKind::RoceV1 | GidKind::RoceV2 => addresses.standing(address),
                    },
                })
            });
        let gids: Vec<_> = gids.collect();
        let has_partitions =
            port.link_layer == LinkLayer::InfiniBand && port.state == PortState::Active;
        let table = (0..if has_partitions { port.partition_table_length } else { 0 })
            .map(|index| sysfs::partition_key(device, number, index).unwrap_or(0));
        let named_by_gid = gids.iter().find_map(|gid| gid.interface.clone());
        let interfaces = if named_by_gid.is_some() {
            Vec::new()
        } else {
            sysfs::port_interfaces(device, number)
        };
        Port {
            number,
            state: port.state,
            link_layer: port.link_layer,
            interface: named_by_gid.or_else(|| interfaces.first().cloned()),
            addresses: addresses.on(&interfaces),
            rate: sysfs::rate(device, number),
            mtu: port.mtu,
            lid: port.lid,
            manager_lid: port.manager_lid,
            needs_global_route: port.needs_global_route,
            partition_keys: keys_up_to(partition, table),
            gids,
        }
    });
    Ok(Device {
        name: device.to_owned(),
        family,
        ports: Ok(ports.collect()),
        failed_ports,
        numa_node: sysfs::numa_node(device),
    })
}

/// For a libibverbs that predates GID types.
fn gids_one_by_one(
    device: &str,
    context: &DeviceContext,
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
            let mut entries = sysfs::devices().unwrap().into_iter();
            let name = entries.find(|entry| entry.file == Some(listed.file())).unwrap().name;
            // As many places as a card with several ports asks for.
            let at_once = facts(context.gid_table(4096).unwrap());
            assert_eq!(
                facts(gids_one_by_one(&name, &context, 1, &context.port(1).unwrap())),
                at_once
            );
            compared += at_once.len();
        }
        assert!(compared > 0);
    }
}
