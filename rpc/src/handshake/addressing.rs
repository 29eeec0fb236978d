//! Turns a pair of ports into the address that a queue pair is connected to.

use crate::fabric::{LinkLayer, Pair, Side};
use crate::verbs::{GlobalRoute, PathAttributes};

impl Pair {
    /// How `side` addresses the other end. RoCE always needs a global route; InfiniBand only
    /// where a port demands one.
    pub fn destination(&self, side: Side, service_level: u8, traffic_class: u8) -> PathAttributes {
        let own = self.at(side);
        let peer = self.at(side.other());
        let global = own.link_layer() == LinkLayer::Ethernet
            || own.needs_global_route
            || peer.needs_global_route;
        PathAttributes {
            local_port: own.port,
            lid: peer.lid,
            service_level,
            global_route: global.then_some(GlobalRoute {
                local_gid_index: own.gid.index,
                gid: peer.gid.value,
                traffic_class,
            }),
            mtu: self.mtu(),
        }
    }
}
