//! The real namenodes, datanodes and client on simulated hosts, under a supervisor that starts a
//! daemon again when it stops.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use verbline_client::{Client, ClusterReport, Config, Health, Role};
use verbline_datanode::Datanode;
use verbline_namenode::Namenode;

use crate::world::{Exit, HostId, Surroundings, World, log, time};

pub const NAME_FOLDER: &str = "/name";
pub const VOLUMES: [&str; 2] = ["/a", "/b"];
/// A real file, in the working directory, which is the seed's own.
pub const EXCLUDED_HOSTS: &str = "excluded";
const NAMENODE_ID: &str = "dfs.ha.namenode.id";
const RESTART_PAUSE: Duration = Duration::from_secs(1);
/// The bound on every wait, in simulated time.
const PATIENCE: Duration = Duration::from_secs(900);

pub struct Cluster {
    pub world: World,
    pub namenodes: Vec<HostId>,
    pub datanodes: Vec<HostId>,
    pub config: Config,
    /// Daemons that have a reason to stop by themselves.
    pub may_stop: BTreeSet<HostId>,
    /// Daemons that the supervisor leaves alone.
    pub held_down: BTreeSet<HostId>,
    /// Clients that have ended since this was last taken.
    pub exits: Vec<(HostId, Exit)>,
    operator: HostId,
    _working_directory: tempfile::TempDir,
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

fn name_group(config: &mut Config, world: &World, namenodes: &[HostId]) {
    let names: Vec<_> = namenodes.iter().map(|&host| world[host].name).collect();
    config
        .set("fs.defaultFS", "hdfs://group")
        .set("dfs.nameservices", "group")
        .set("dfs.ha.namenodes.group", names.join(","));
    for &host in namenodes {
        let key = format!("dfs.namenode.rpc-address.group.{}", world[host].name);
        config.set(&key, format!("{}:8020", world[host].ip));
    }
}

async fn run_namenode(config: Config, surroundings: Surroundings) -> Exit {
    let endpoint = surroundings.endpoint(config.endpoint_builder().unwrap());
    let host = verbline_namenode::Host::new(surroundings.disk, time::time_of_day);
    let start = || Namenode::start_on(&host, &config, &endpoint, endpoint.server());
    let mut started = start().await;
    if let Err(verbline_namenode::Error::NotFormatted(_)) = started {
        // As start-dfs would.
        let joining = verbline_namenode::bootstrap_standby(&host, &config, &endpoint, false);
        joining.await.map_err(failure)?;
        started = start().await;
    }
    let mut namenode = started.map_err(failure)?;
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
        Self::start_group(seed, 1, datanodes, settings)
    }

    /// As [`Self::start`], with so many namenodes.
    pub fn start_group(
        seed: u64,
        namenodes: usize,
        datanodes: usize,
        settings: &[(&str, &str)],
    ) -> Self {
        let mut world = World::new(seed);
        let name = |number| if namenodes == 1 { "namenode".into() } else { format!("nn{number}") };
        let namenodes: Vec<_> =
            (1..=namenodes).map(|number| world.add_host(name(number))).collect();
        let namenode = namenodes[0];
        let datanodes = (1..=datanodes).map(|number| world.add_host(format!("datanode{number}")));
        let datanodes: Vec<_> = datanodes.collect();
        let working_directory = tempfile::tempdir().unwrap();
        std::env::set_current_dir(&working_directory).unwrap();
        std::fs::write(EXCLUDED_HOSTS, "").unwrap();
        let mut config = Config::new();
        config
            .set("dfs.hosts.exclude", EXCLUDED_HOSTS)
            .set("fs.defaultFS", format!("hdfs://{}:8020", world[namenode].ip))
            .set("ipc.transport", "tcp")
            .set("ipc.auth", "none")
            .set("dfs.permissions.enabled", false)
            .set("dfs.namenode.name.dir", NAME_FOLDER)
            .set("dfs.datanode.data.dir", VOLUMES.join(","))
            .set("dfs.namenode.fs-limits.min-block-size", 512);
        if namenodes.len() > 1 {
            name_group(&mut config, &world, &namenodes);
        }
        for (key, value) in settings {
            config.set(key, value);
        }
        let host = verbline_namenode::Host::new(world[namenode].disk.disk(), time::time_of_day);
        let first = config.clone().set(NAMENODE_ID, world[namenode].name).clone();
        verbline_namenode::format_on(&host, &first, false).unwrap();
        let mut cluster = Self {
            operator: world.add_host("operator".into()),
            _working_directory: working_directory,
            world,
            namenodes,
            datanodes,
            config,
            may_stop: BTreeSet::new(),
            held_down: BTreeSet::new(),
            exits: Vec::new(),
            restarts: BTreeMap::new(),
        };
        cluster.daemons().into_iter().for_each(|daemon| cluster.start_daemon(daemon));
        cluster.wait_for_datanodes();
        if cluster.namenodes.len() > 1 {
            cluster.wait_for_group();
        }
        cluster
    }

    /// The namenode that has last begun to lead.
    pub fn leader(&self) -> HostId {
        let name = log::last_speaker("it leads the group");
        let is_named = |host: &HostId| Some(self.world[*host].name) == name.as_deref();
        self.namenodes.iter().copied().find(is_named).unwrap_or(self.namenodes[0])
    }

    /// Waits until each namenode has a vote, and is up to date. One that has been removed joins again.
    pub fn wait_for_group(&mut self) {
        self.eventually(|cluster| {
            let members = cluster.report().namenodes;
            let has_vote = |role| matches!(role, Role::Active | Role::Standby);
            let is_settled =
                members.iter().all(|member| has_vote(member.role) && member.lag == Some(0));
            if is_settled && members.len() == cluster.namenodes.len() {
                return Ok(());
            }
            for host in cluster.namenodes.clone() {
                let name = cluster.world[host].name;
                let has_folder = !cluster.world[host].disk.file_names().is_empty();
                if is_settled && has_folder && members.iter().all(|member| member.name != name) {
                    cluster.empty_name_folder(host);
                    cluster.start_daemon(host);
                }
            }
            Err(format!("{members:?}"))
        });
    }

    pub fn empty_name_folder(&mut self, host: HostId) {
        self.world.kill(host);
        self.world[host].disk.empty(NAME_FOLDER.as_ref());
        self.world[host].disk.write_back();
        // It gives up on joining while there is no leader.
        self.may_stop.insert(host);
    }

    pub fn daemons(&self) -> Vec<HostId> {
        [&self.datanodes[..], &self.namenodes].concat()
    }

    pub fn start_daemon(&mut self, host: HostId) {
        let mut config = self.config.clone();
        if self.namenodes.contains(&host) {
            config.set(NAMENODE_ID, self.world[host].name);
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
            if !self.namenodes.contains(&host) && !self.datanodes.contains(&host) {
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
