//! One round of faults, chosen so that docs/durability.md says what must survive them.
//!
//! Any host may be killed, frozen, cut off or lose power, and any disk may hang or fill. Stored bytes
//! are destroyed on one datanode only, the victim, and only while each block has another replica. A
//! recovery can leave a block with one until it is repaired, if the others have restarted or are dead,
//! or if it is forced. So such a round has none of these.
//!
//! A group loses one member's folder in a round at most, or has that member removed.

use std::net::IpAddr;
use std::time::Duration;

use fastrand::Rng;
use verbline_disk::simulation::Trouble;

use crate::campaign::Campaign;
use crate::cluster::{NAME_FOLDER, VOLUMES, seconds, volume};
use crate::faults::{Fault, Link};
use crate::world::{Hang, HostId, time};

/// A short round's faults begin within the first of these and last the second at most, so that no
/// datanode is silent until it counts as dead.
const SHORT: [Duration; 2] = [Duration::from_secs(25), Duration::from_secs(12)];
const LONG: [Duration; 2] = [Duration::from_secs(80), Duration::from_secs(100)];

pub struct Round<'a> {
    campaign: &'a mut Campaign,
    random: Rng,
    is_long: bool,
    /// It may lose power even where closed files are not synced.
    victim: Option<HostId>,
    destroys: bool,
    has_emptied: bool,
    /// The namenode that may lose its folder, or its place in the group.
    expendable: HostId,
    /// With the time at which each ends.
    active: Vec<(Duration, Fault)>,
    has_damaged_victim: bool,
    /// Whether, to the end of the round, only synced bytes are promised.
    may_lose_unsynced: bool,
}

impl<'a> Round<'a> {
    pub fn new(campaign: &'a mut Campaign) -> Self {
        let mut random = campaign.cluster.world.random.fork();
        let victim = random.choice(campaign.cluster.datanodes.iter().copied());
        let victim = victim.filter(|_| campaign.plan.min_replication > 1);
        let destroys = victim.is_some() && random.bool();
        campaign.users.model.allow_force(!destroys);
        Self {
            is_long: !destroys && random.u8(..3) == 0,
            victim,
            destroys,
            has_emptied: false,
            expendable: *random.choice(&campaign.cluster.namenodes).unwrap(),
            campaign,
            random,
            active: Vec::new(),
            has_damaged_victim: false,
            may_lose_unsynced: false,
        }
    }

    /// Strikes while the users work, and then lets the cluster heal.
    pub fn run(mut self) {
        let [window, longest] = if self.is_long { LONG } else { SHORT };
        let end = time::now() + window;
        let mean_gap = window / self.random.u32(8..30);
        self.campaign.go_to_work();
        self.run_until(time::now() + seconds(1));
        while time::now() < end {
            let fault = self.choose();
            let duration = longest.mul_f64(self.random.f64().powi(3));
            if !self.is_in_the_way_of_another(&fault) {
                // Otherwise the namenode would hand out the old addresses only for a moment.
                if let Fault::MovedAddresses(datanodes) = &fault {
                    let cut = Fault::cut_from_namenode(&self.campaign.cluster, datanodes);
                    self.begin(cut, time::now() + longest);
                }
                self.begin(fault, time::now() + duration);
            }
            let gap = mean_gap.mul_f64(3.0 * self.random.f64().powi(2));
            self.run_until(time::now() + gap);
        }
        let last_end = self.active.iter().map(|&(end, _)| end).max();
        self.run_until(last_end.unwrap_or_default());
        if let Some(victim) = self.victim.filter(|_| self.has_emptied) {
            // Only a start takes an empty volume into use, and the last may have found it sick.
            self.campaign.cluster.world.kill(victim);
            self.campaign.cluster.start_daemon(victim);
        }
        self.campaign.heal(self.has_damaged_victim);
        if self.may_lose_unsynced {
            self.campaign.users.model.losses.end_fault();
        }
    }

    fn run_until(&mut self, end: Duration) {
        loop {
            for (_, fault) in self.active.extract_if(.., |(end, _)| *end <= time::now()) {
                tracing::info!("end of {}", self.campaign.describe(&fault));
                fault.end(&mut self.campaign.cluster);
                self.campaign.users.model.disturbances.end_fault();
            }
            if time::now() >= end {
                return;
            }
            self.campaign.step();
        }
    }

    fn is_allowed(&self, fault: &Fault) -> bool {
        let spares = |hosts: &[HostId]| {
            let is_datanode = |host| self.campaign.cluster.datanodes.contains(host);
            hosts.iter().all(|host| !is_datanode(host) || Some(*host) == self.victim)
        };
        let is_namenode = |host: &HostId| self.campaign.cluster.namenodes.contains(host);
        match fault {
            // The list of hosts goes by address.
            Fault::MovedAddresses(_) if self.campaign.retiree.is_some() => false,
            Fault::PowerCut(hosts) if !self.campaign.plan.syncs_on_close => spares(hosts),
            Fault::Kill(hosts) | Fault::PowerCut(hosts) | Fault::MovedAddresses(hosts) => {
                !hosts.is_empty() && (!self.destroys || spares(hosts))
            }
            Fault::SickDisk(host, _, Trouble::Full) => !self.destroys || spares(&[*host]),
            Fault::SickDisk(host, ..) => self.destroys || is_namenode(host),
            Fault::RottenSector(_) | Fault::EmptiedVolumes(..) => self.destroys,
            _ => true,
        }
    }

    fn is_in_the_way_of_another(&self, fault: &Fault) -> bool {
        let held_down = &self.campaign.cluster.held_down;
        fault.processes().iter().any(|host| held_down.contains(host))
            || fault.volume().is_some()
                && self.active.iter().any(|(_, other)| other.volume() == fault.volume())
    }

    fn begin(&mut self, fault: Fault, end: Duration) {
        tracing::info!("FAULT {}", self.campaign.describe(&fault));
        let damaged = match &fault {
            Fault::PowerCut(hosts) => hosts.clone(),
            Fault::SickDisk(host, _, Trouble::Failing(_))
            | Fault::RottenSector(host)
            | Fault::EmptiedVolumes(host, _) => vec![*host],
            _ => Vec::new(),
        };
        for host in
            damaged.into_iter().filter(|host| self.campaign.cluster.datanodes.contains(host))
        {
            let losses = &self.campaign.users.model.losses;
            if Some(host) != self.victim {
                losses.begin_fault();
                losses.end_fault();
                continue;
            }
            self.has_damaged_victim = true;
            // A recovery does not wait for the rest of a pipeline once that is dead.
            if self.is_long && !std::mem::replace(&mut self.may_lose_unsynced, true) {
                losses.begin_fault();
            }
        }
        self.campaign.users.model.disturbances.begin_fault();
        self.has_emptied |= matches!(fault, Fault::EmptiedVolumes(..));
        self.campaign.faults += 1;
        fault.begin(&mut self.campaign.cluster, end);
        self.active.push((end, fault));
    }

    fn one_of(&mut self, hosts: &[HostId]) -> HostId {
        *self.random.choice(hosts).unwrap()
    }

    /// The leader more often than another.
    fn any_namenode(&mut self) -> HostId {
        let any = self.one_of(&self.campaign.cluster.namenodes.clone());
        if self.random.bool() { any } else { self.campaign.cluster.leader() }
    }

    /// The namenodes and the datanodes more often than a user.
    fn any_host(&mut self) -> HostId {
        match self.random.u8(..10) {
            0..2 => self.any_namenode(),
            2..8 => self.one_of(&self.campaign.cluster.datanodes.clone()),
            _ => self.one_of(&self.campaign.users.hosts()),
        }
    }

    fn some_of(&mut self, mut hosts: Vec<HostId>) -> Vec<HostId> {
        hosts.retain(|host| !self.campaign.cluster.held_down.contains(host));
        self.random.shuffle(&mut hosts);
        hosts.truncate(self.random.usize(2..=2 * hosts.len().max(1)));
        hosts
    }

    fn address(&self, host: HostId) -> IpAddr {
        self.campaign.cluster.world[host].ip
    }

    /// From or to a daemon.
    fn any_link(&mut self) -> Link {
        let mut others = [self.campaign.cluster.daemons(), self.campaign.users.hosts()].concat();
        let daemon = if self.random.bool() {
            self.any_namenode()
        } else {
            self.one_of(&self.campaign.cluster.datanodes.clone())
        };
        others.retain(|&other| other != daemon);
        let mut ends = [daemon, self.one_of(&others)].map(|host| self.address(host));
        self.random.shuffle(&mut ends);
        Link { from: ends[0], to: ends[1] }
    }

    /// Cuts one host off from all others, in one direction or in both.
    fn isolation(&mut self) -> Vec<Link> {
        let host = self.any_host();
        let own = self.address(host);
        let direction = self.random.u8(..3);
        let mut links = Vec::new();
        for other in [self.campaign.cluster.daemons(), self.campaign.users.hosts()].concat() {
            let other = self.address(other);
            links.extend((direction != 0).then_some(Link { from: own, to: other }));
            links.extend((direction != 1).then_some(Link { from: other, to: own }));
        }
        links
    }

    fn any_disk(&mut self) -> (HostId, std::path::PathBuf) {
        if self.random.u8(..4) == 0 {
            return (self.any_namenode(), NAME_FOLDER.into());
        }
        let host = self.one_of(&self.campaign.cluster.datanodes.clone());
        (host, volume(self.random.usize(..VOLUMES.len())))
    }

    /// One that this round allows.
    fn choose(&mut self) -> Fault {
        loop {
            let fault = self.any_fault();
            if self.is_allowed(&fault) {
                return fault;
            }
        }
    }

    fn any_fault_of_group(&mut self) -> Fault {
        let namenode = self.any_namenode();
        let namenodes = self.campaign.cluster.namenodes.clone();
        let other = self.one_of(&namenodes);
        let link = Link { from: self.address(namenode), to: self.address(other) };
        let cluster = &self.campaign.cluster;
        let operator = self.campaign.administrator;
        match self.random.u8(..16) {
            0..2 => Fault::Kill(vec![namenode]),
            2..4 => Fault::Freeze(namenode),
            4 => Fault::PowerCut(vec![namenode]),
            5 => Fault::PowerCut(namenodes),
            6 => Fault::cut_from_group(cluster, namenode, true, true),
            7 => Fault::cut_from_group(cluster, namenode, true, false),
            8 => Fault::cut_from_group(cluster, namenode, false, true),
            9 => Fault::Partition(vec![link]),
            10 => Fault::LostReplies(link),
            11 => Fault::LateCalls(link),
            12..14 => Fault::Failover(operator, other),
            14 => Fault::LostNameFolder(self.expendable),
            _ => Fault::Removal(operator, self.expendable),
        }
    }

    fn any_fault(&mut self) -> Fault {
        if self.campaign.cluster.namenodes.len() > 1 && self.random.u8(..5) < 2 {
            return self.any_fault_of_group();
        }
        let namenode = self.any_namenode();
        let datanodes = self.campaign.cluster.datanodes.clone();
        let everyone = [self.campaign.cluster.daemons(), self.campaign.users.hosts()].concat();
        let victim = self.victim.unwrap_or(datanodes[0]);
        let failing = Trouble::Failing([0.01, 0.1, 0.5, 1.0][self.random.usize(..4)]);
        let any_volume = volume(self.random.usize(..VOLUMES.len()));
        match self.random.u8(..44) {
            40.. => Fault::Balancing(self.campaign.administrator),
            0..4 => Fault::Kill(vec![self.any_host()]),
            4 => Fault::Kill(self.some_of(everyone)),
            5..8 => Fault::PowerCut(vec![self.any_host()]),
            8..10 => Fault::PowerCut(self.some_of(everyone)),
            10..13 => Fault::Freeze(self.any_host()),
            13..15 => Fault::Partition(vec![self.any_link()]),
            15..17 => Fault::Partition(self.isolation()),
            17..20 => Fault::LostReplies(self.any_link()),
            20..22 => Fault::LateCalls(self.any_link()),
            22..24 => Fault::MovedAddresses(self.some_of(datanodes)),
            24..27 => {
                let (host, volume) = self.any_disk();
                Fault::HungDisk(
                    host,
                    volume,
                    if self.random.bool() { Hang::All } else { Hang::Syncs },
                )
            }
            27..29 => {
                let (host, volume) = self.any_disk();
                Fault::SickDisk(host, volume, Trouble::Full)
            }
            29 => Fault::SickDisk(namenode, NAME_FOLDER.into(), failing),
            30..34 => Fault::SickDisk(victim, any_volume, failing),
            34..38 => Fault::RottenSector(victim),
            38 => Fault::EmptiedVolumes(victim, vec![any_volume]),
            _ => Fault::EmptiedVolumes(victim, VOLUMES.map(Into::into).into()),
        }
    }
}
