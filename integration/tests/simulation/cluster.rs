//! The real namenode, datanodes and client on simulated hosts, under a supervisor that starts a
//! daemon again when it stops.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use verbline_client::{Client, ClusterReport, Config, Health};
use verbline_datanode::Datanode;
use verbline_namenode::Namenode;

use crate::world::{Exit, HostId, Surroundings, World, time};

pub const NAME_FOLDER: &str = "/name";
pub const VOLUMES: [&str; 2] = ["/a", "/b"];
const RESTART_PAUSE: Duration = Duration::from_secs(1);
/// The bound on every wait, in simulated time.
const PATIENCE: Duration = Duration::from_secs(900);

pub struct Cluster {
    pub world: World,
    pub namenode: HostId,
    pub datanodes: Vec<HostId>,
    pub config: Config,
    /// Daemons that have a reason to stop by themselves.
    pub may_stop: BTreeSet<HostId>,
    /// Daemons that the supervisor leaves alone.
    pub held_down: BTreeSet<HostId>,
    /// Clients that have ended since this was last taken.
    pub exits: Vec<(HostId, Exit)>,
    operator: HostId,
    restarts: BTreeMap<HostId, Duration>,
}

/// Where a client's task leaves its result.
pub struct Outcome<T>(Rc<RefCell<Option<T>>>);

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn volume(index: usize) -> PathBuf {
    VOLUMES[index].into()
}

fn failure(error: impl Display) -> String {
    error.to_string()
}

async fn run_namenode(config: Config, surroundings: Surroundings) -> Exit {
    let endpoint = surroundings.endpoint(config.endpoint_builder().unwrap());
    let host = verbline_namenode::Host::new(surroundings.disk, time::time_of_day);
    let starting = Namenode::start_on(&host, &config, &endpoint, endpoint.server());
    let mut namenode = starting.await.map_err(failure)?;
    let cause = namenode.failed().await;
    namenode.shutdown().await;
    Err(failure(cause))
}

async fn run_datanode(mut config: Config, surroundings: Surroundings) -> Exit {
    config.set("dfs.datanode.address", format!("{}:9866", surroundings.ip));
    let endpoint = surroundings.endpoint(config.endpoint_builder().unwrap());
    let disk = &surroundings.disk;
    let starting =
        Datanode::start_on(disk, &config, &endpoint, endpoint.server(), Default::default());
    let mut datanode = starting.await.map_err(failure)?;
    let cause = datanode.failed().await;
    datanode.shutdown().await;
    Err(failure(cause))
}

impl Cluster {
    /// Formats, starts, and waits for the datanodes. Timers are the defaults, unless `settings` say
    /// otherwise.
    pub fn start(seed: u64, datanodes: usize, settings: &[(&str, &str)]) -> Self {
        let mut world = World::new(seed);
        let namenode = world.add_host("namenode".into());
        let datanodes = (1..=datanodes).map(|number| world.add_host(format!("datanode{number}")));
        let datanodes: Vec<_> = datanodes.collect();
        let mut config = Config::new();
        config
            .set("fs.defaultFS", format!("hdfs://{}:8020", world[namenode].ip))
            .set("ipc.transport", "tcp")
            .set("ipc.auth", "none")
            .set("dfs.permissions.enabled", false)
            .set("dfs.namenode.name.dir", NAME_FOLDER)
            .set("dfs.datanode.data.dir", VOLUMES.join(","))
            .set("dfs.namenode.fs-limits.min-block-size", 512);
        for (key, value) in settings {
            config.set(key, value);
        }
        let host = verbline_namenode::Host::new(world[namenode].disk.disk(), time::time_of_day);
        verbline_namenode::format_on(&host, &config, false).unwrap();
        let mut cluster = Self {
            operator: world.add_host("operator".into()),
            world,
            namenode,
            datanodes,
            config,
            may_stop: BTreeSet::new(),
            held_down: BTreeSet::new(),
            exits: Vec::new(),
            restarts: BTreeMap::new(),
        };
        cluster.daemons().into_iter().for_each(|daemon| cluster.start_daemon(daemon));
        cluster.wait_for_datanodes();
        cluster
    }

    pub fn daemons(&self) -> Vec<HostId> {
        self.datanodes.iter().copied().chain([self.namenode]).collect()
    }

    pub fn start_daemon(&mut self, host: HostId) {
        let config = self.config.clone();
        if host == self.namenode {
            self.world.start(host, |surroundings| run_namenode(config, surroundings));
        } else {
            self.world.start(host, |surroundings| run_datanode(config, surroundings));
        }
    }

    /// Runs `main` as the process of `host`.
    pub fn start_client(&mut self, host: HostId, main: impl AsyncFnOnce(Client) -> Exit + 'static) {
        let config = self.config.clone();
        let name = self.world[host].name;
        self.world.start(host, move |surroundings| async move {
            let endpoint = surroundings.endpoint(config.endpoint_builder().unwrap());
            let client = Client::with_endpoint(&config, endpoint).await.map_err(failure)?;
            main(client.as_user("user").with_writer_name(name)).await
        });
    }

    /// Starts `task` on `host`, for [`Self::finish`].
    pub fn begin<T: 'static>(
        &mut self,
        host: HostId,
        task: impl AsyncFnOnce(Client) -> T + 'static,
    ) -> Outcome<T> {
        let slot = Rc::new(RefCell::new(None));
        let outcome = Outcome(Rc::clone(&slot));
        self.start_client(host, async move |client| {
            let result = task(client).await;
            slot.replace(Some(result));
            Ok(())
        });
        outcome
    }

    #[track_caller]
    pub fn finish<T>(&mut self, Outcome(slot): Outcome<T>) -> T {
        self.run_until("a client's end", |_| Rc::strong_count(&slot) == 1);
        slot.take().unwrap_or_else(|| panic!("a client has failed: {:?}", self.exits.last()))
    }

    /// Runs `task` to its end, on a host that no fault strikes.
    #[track_caller]
    pub fn ask<T: 'static>(&mut self, task: impl AsyncFnOnce(Client) -> T + 'static) -> T {
        let outcome = self.begin(self.operator, task);
        let result = self.finish(outcome);
        self.exits.retain(|(host, _)| *host != self.operator);
        result
    }

    pub fn report(&mut self) -> ClusterReport {
        self.ask(async |client| client.cluster_report().await.unwrap())
    }

    pub fn wait_for_datanodes(&mut self) {
        let count = self.datanodes.len();
        self.wait_for_report(|report| {
            report.datanodes.iter().filter(|node| node.health == Health::Live).count() == count
        });
    }

    #[track_caller]
    pub fn wait_for_report(&mut self, is_awaited: impl Fn(&ClusterReport) -> bool) {
        self.eventually(|cluster| {
            let report = cluster.report();
            if is_awaited(&report) { Ok(()) } else { Err(format!("{report:?}")) }
        });
    }

    /// Checks each second, and panics with the last complaint if `check` never passes.
    #[track_caller]
    pub fn eventually(&mut self, mut check: impl FnMut(&mut Self) -> Result<(), String>) {
        let deadline = time::now() + PATIENCE;
        while let Err(complaint) = check(self) {
            assert!(time::now() < deadline, "gave up waiting: {complaint}");
            self.run_for(seconds(1));
        }
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = time::now() + duration;
        while time::now() < end {
            self.step();
        }
    }

    #[track_caller]
    pub fn run_until(&mut self, awaited: &str, mut has_come: impl FnMut(&mut Self) -> bool) {
        let deadline = time::now() + PATIENCE;
        while !has_come(self) {
            assert!(time::now() < deadline, "gave up waiting for {awaited}");
            self.step();
        }
    }

    pub fn step(&mut self) {
        for (host, exit) in self.world.step() {
            if host != self.namenode && !self.datanodes.contains(&host) {
                self.exits.push((host, exit));
                continue;
            }
            let name = self.world[host].name;
            assert!(self.may_stop.contains(&host), "{name} has stopped: {exit:?}");
            tracing::info!("{name} has stopped: {exit:?}");
            self.restarts.insert(host, time::now() + RESTART_PAUSE);
        }
        let due = self.restarts.iter().filter(|(_, time)| **time <= time::now());
        for host in due.map(|(&host, _)| host).collect::<Vec<_>>() {
            self.restarts.remove(&host);
            if !self.world.is_running(host) && !self.held_down.contains(&host) {
                self.start_daemon(host);
            }
        }
    }
}
