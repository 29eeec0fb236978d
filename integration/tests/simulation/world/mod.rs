//! Hosts, each with a disk and at most one process, on a network, in simulated time. It knows
//! nothing of Verbline's daemons.
//!
//! turmoil has the same shape, but cannot freeze a process or move an address, and its partitions
//! drop bytes from the middle of a stream.

mod disk_threads;
pub mod log;
mod network;
mod process;
mod socket;
pub mod time;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use verbline_disk::Disk;
use verbline_disk::simulation::SimulatedDisk;
use verbline_rpc::{Endpoint, EndpointBuilder};

pub use self::disk_threads::Hang;
use self::disk_threads::{DiskThreads, Hangs};
use self::network::{Network, Owner};
pub use self::process::Exit;
use self::process::{LONGEST_LAG, Process};
use self::socket::Interface;

/// In the log, for the test itself.
const DIRECTOR: &str = "test";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostId(usize);

pub struct Host {
    pub name: &'static str,
    /// It may change while no process runs.
    pub ip: IpAddr,
    pub disk: SimulatedDisk,
    pub hangs: Hangs,
    process: Option<Process>,
}

/// What a process gets from its host.
pub struct Surroundings {
    pub ip: IpAddr,
    pub disk: Disk,
    interface: Interface,
}

impl Surroundings {
    pub fn endpoint(&self, builder: EndpointBuilder) -> Endpoint {
        builder.network(Arc::new(self.interface.clone())).build().unwrap()
    }
}

pub struct World {
    pub network: Arc<Mutex<Network>>,
    pub random: Rng,
    hosts: Vec<Host>,
}

impl std::ops::Index<HostId> for World {
    type Output = Host;

    fn index(&self, id: HostId) -> &Host {
        &self.hosts[id.0]
    }
}

impl std::ops::IndexMut<HostId> for World {
    fn index_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.hosts[id.0]
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            network: Arc::new(Mutex::new(Network::new(random.fork()))),
            random,
            hosts: Vec::new(),
        }
    }

    pub fn add_host(&mut self, name: String) -> HostId {
        self.hosts.push(Host {
            name: name.leak(),
            ip: Ipv4Addr::new(192, 0, 2, self.hosts.len() as u8 + 1).into(),
            disk: SimulatedDisk::with_seed(self.random.u64(..)),
            hangs: Hangs::default(),
            process: None,
        });
        HostId(self.hosts.len() - 1)
    }

    pub fn is_running(&self, host: HostId) -> bool {
        self[host].process.is_some()
    }

    pub fn start<F>(&mut self, id: HostId, main: impl FnOnce(Surroundings) -> F)
    where
        F: Future<Output = Exit> + 'static,
    {
        assert!(!self.is_running(id));
        let host = &mut self.hosts[id.0];
        let owner = Owner::new(host.ip);
        let disk_threads = DiskThreads::new(Arc::clone(&host.hangs), self.random.fork());
        let surroundings = Surroundings {
            ip: host.ip,
            disk: host.disk.scheduled_by(disk_threads.clone()),
            interface: Interface { network: Arc::clone(&self.network), owner: Arc::clone(&owner) },
        };
        host.process = Some(Process::new(owner, disk_threads, Box::pin(main(surroundings))));
    }

    /// As SIGKILL.
    pub fn kill(&mut self, id: HostId) {
        let host = &mut self.hosts[id.0];
        let Some(process) = host.process.take() else { return };
        host.disk = host.disk.crash();
        self.network.lock().end_process(&process.owner);
        log::speaking_as(None, || process.clear_away());
    }

    /// The host is silent until [`Self::restore_power`].
    pub fn cut_power(&mut self, id: HostId) {
        self.network.lock().set_powered(self[id].ip, false);
        self.kill(id);
        let seed = if self.random.bool() { 0 } else { self.random.u64(..) };
        self[id].disk.lose_power(seed);
    }

    pub fn restore_power(&mut self, id: HostId) {
        self.network.lock().set_powered(self[id].ip, true);
    }

    /// Its kernel goes on accepting connections and bytes.
    pub fn freeze(&mut self, id: HostId) {
        if let Some(process) = &mut self[id].process {
            process.is_frozen = true;
        }
    }

    pub fn thaw(&mut self, id: HostId) {
        let host = &mut self[id];
        if let Some(process) = host.process.as_mut().filter(|process| process.is_frozen) {
            log::speaking_as(Some(host.name), || process.thaw());
        }
    }

    fn running(&mut self) -> impl Iterator<Item = (&'static str, &mut Process)> {
        let processes =
            self.hosts.iter_mut().filter_map(|host| Some((host.name, host.process.as_mut()?)));
        processes.filter(|(_, process)| !process.is_frozen)
    }

    /// Lets a little time pass. Returns the processes that have ended by themselves.
    pub fn step(&mut self) -> Vec<(HostId, Exit)> {
        let now = time::now();
        let next_arrival = self.network.lock().next_arrival();
        let events = self.running().filter_map(|(_, process)| {
            if process.is_woken() { Some(now) } else { process.disk_threads.next_due() }
        });
        let next_event = events.chain(next_arrival).min().unwrap_or(Duration::MAX);
        let end = next_event.clamp(now + time::TICK, now + LONGEST_LAG);
        for (name, process) in self.running() {
            log::speaking_as(Some(name), || process.run_until(end));
        }
        time::advance_to(end);
        self.network.lock().deliver();
        for (name, process) in self.running() {
            log::speaking_as(Some(name), || process.run_due_disk_jobs());
        }
        let mut exits = Vec::new();
        for id in (0..self.hosts.len()).map(HostId) {
            if let Some(exit) = self[id].process.as_mut().and_then(Process::take_exit) {
                self.kill(id);
                exits.push((id, exit));
            }
        }
        exits
    }
}
