//! What can go wrong, and how each fault begins and ends.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use verbline_disk::simulation::Trouble;

use crate::cluster::Cluster;
use crate::retirement::balancer;
use crate::world::{Hang, HostId};

#[derive(Debug, Clone)]
pub enum Fault {
    Kill(Vec<HostId>),
    PowerCut(Vec<HostId>),
    Freeze(HostId),
    /// Each of these links carries nothing in its one direction.
    Partition(Vec<Link>),
    /// As a partition, but the connections then break, and what was held back is lost.
    LostReplies(Link),
    /// The present connections carry nothing, but new ones work. Old calls thus arrive late.
    LateCalls(Link),
    /// The datanodes stop, and each starts again with the address of the next.
    MovedAddresses(Vec<HostId>),
    HungDisk(HostId, PathBuf, Hang),
    SickDisk(HostId, PathBuf, Trouble),
    RottenSector(HostId),
    /// The volumes are emptied under the datanode, which the operator later starts again.
    EmptiedVolumes(HostId, Vec<PathBuf>),
    /// The namenode stops, and later joins its group again with an empty folder.
    LostNameFolder(HostId),
    /// An operator, on the first host, has the second lead.
    Failover(HostId, HostId),
    /// Or takes it out of the group.
    Removal(HostId, HostId),
    /// An operator on this host runs the balancer, which is never content.
    Balancing(HostId),
}

#[derive(Debug, Clone, Copy)]
pub struct Link {
    pub from: IpAddr,
    pub to: IpAddr,
}

impl Fault {
    /// The namenodes hear nothing from the addresses that `datanodes` have now.
    pub fn cut_from_namenode(cluster: &Cluster, datanodes: &[HostId]) -> Self {
        let address = |&host: &HostId| cluster.world[host].ip;
        let links_to = |to| datanodes.iter().map(address).map(move |from| Link { from, to });
        Self::Partition(cluster.namenodes.iter().map(address).flat_map(links_to).collect())
    }

    /// Clients and datanodes still reach it.
    pub fn cut_from_group(cluster: &Cluster, member: HostId, is_mute: bool, is_deaf: bool) -> Self {
        let own = cluster.world[member].ip;
        let mut links = Vec::new();
        for &other in cluster.namenodes.iter().filter(|&&other| other != member) {
            let other = cluster.world[other].ip;
            links.extend(is_mute.then_some(Link { from: own, to: other }));
            links.extend(is_deaf.then_some(Link { from: other, to: own }));
        }
        Self::Partition(links)
    }

    /// The hosts whose process is this fault's to stop and start, until it ends.
    pub fn processes(&self) -> Vec<HostId> {
        match self {
            Self::Kill(hosts) | Self::PowerCut(hosts) | Self::MovedAddresses(hosts) => {
                hosts.clone()
            }
            Self::Freeze(host)
            | Self::Balancing(host)
            | Self::EmptiedVolumes(host, _)
            | Self::LostNameFolder(host)
            | Self::Failover(host, _)
            | Self::Removal(host, _) => vec![*host],
            _ => Vec::new(),
        }
    }

    pub fn volume(&self) -> Option<(HostId, &PathBuf)> {
        match self {
            Self::HungDisk(host, volume, _) | Self::SickDisk(host, volume, _) => {
                Some((*host, volume))
            }
            _ => None,
        }
    }

    pub fn begin(&self, cluster: &mut Cluster, end: Duration) {
        cluster.held_down.extend(self.processes());
        let world = &mut cluster.world;
        match self {
            Self::Kill(hosts) => hosts.iter().for_each(|&host| world.kill(host)),
            Self::PowerCut(hosts) => hosts.iter().for_each(|&host| world.cut_power(host)),
            Self::Freeze(host) => world.freeze(*host),
            Self::Partition(links) => {
                links.iter().for_each(|link| world.network.lock().cut(link.from, link.to));
            }
            Self::LostReplies(link) => world.network.lock().cut(link.from, link.to),
            Self::LateCalls(link) => world.network.lock().hold(link.from, link.to, end),
            Self::MovedAddresses(hosts) => {
                hosts.iter().for_each(|&host| world.kill(host));
                for pair in hosts.windows(2) {
                    let address = world[pair[0]].ip;
                    world[pair[0]].ip = std::mem::replace(&mut world[pair[1]].ip, address);
                }
            }
            Self::HungDisk(host, volume, hang) => {
                world[*host].hangs.lock().insert(volume.clone(), *hang);
                // It cannot start if no volume answers.
                cluster.may_stop.insert(*host);
            }
            Self::SickDisk(host, volume, trouble) => {
                world[*host].disk.set_trouble(volume, Some(*trouble));
                cluster.may_stop.insert(*host);
            }
            Self::RottenSector(host) => {
                tracing::info!("the rot is in {:?}", world[*host].disk.rot("blk_"));
            }
            Self::EmptiedVolumes(host, volumes) => {
                volumes.iter().for_each(|volume| world[*host].disk.empty(volume));
                cluster.may_stop.insert(*host);
            }
            Self::Balancing(operator) => cluster.start_client(*operator, async |client| {
                let balancer = balancer(client, 0.0, 100_000);
                loop {
                    tracing::info!("{:?}", balancer.next_round().await);
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }),
            Self::LostNameFolder(host) => cluster.empty_name_folder(*host),
            Self::Failover(operator, member) | Self::Removal(operator, member) => {
                let name = world[*member].name;
                let removes = matches!(self, Self::Removal(..));
                cluster.start_client(*operator, async move |client| {
                    let outcome = if removes {
                        client.remove_namenode(name).await
                    } else {
                        client.fail_over_to(name).await
                    };
                    tracing::info!("{outcome:?}");
                    std::future::pending().await
                });
            }
        }
    }

    pub fn end(&self, cluster: &mut Cluster) {
        let world = &mut cluster.world;
        match self {
            Self::Freeze(host) => world.thaw(*host),
            Self::Partition(links) => {
                links.iter().for_each(|link| world.network.lock().mend(link.from, link.to));
            }
            Self::LostReplies(link) => {
                let mut network = world.network.lock();
                network.reset(link.from, link.to);
                network.mend(link.from, link.to);
            }
            Self::HungDisk(host, volume, _) => drop(world[*host].hangs.lock().remove(volume)),
            Self::SickDisk(host, volume, _) => world[*host].disk.set_trouble(volume, None),
            Self::EmptiedVolumes(host, _)
            | Self::Balancing(host)
            | Self::Failover(host, _)
            | Self::Removal(host, _) => world.kill(*host),
            Self::Kill(_)
            | Self::LostNameFolder(_)
            | Self::PowerCut(_)
            | Self::LateCalls(_)
            | Self::MovedAddresses(_)
            | Self::RottenSector(_) => {}
        }
        for host in self.processes() {
            cluster.held_down.remove(&host);
            cluster.world.restore_power(host);
            if cluster.daemons().contains(&host) && !cluster.world.is_running(host) {
                cluster.start_daemon(host);
            }
        }
    }
}
