//! The processes that run the workload. One that is killed, or gives up, is followed by another.

use std::collections::BTreeSet;
use std::sync::Arc;

use verbline_integration::workload::{Model, reader, writer};

use crate::cluster::Cluster;
use crate::world::HostId;

const WRITERS: usize = 3;
const READERS: usize = 2;

pub struct Users {
    pub model: Arc<Model>,
    writers: Vec<HostId>,
    readers: Vec<HostId>,
    /// Those that have ended because the model rests.
    done: BTreeSet<HostId>,
}

impl Users {
    pub fn new(cluster: &mut Cluster, model: Arc<Model>) -> Self {
        let mut hosts = |role: &str, count: usize| {
            (1..=count).map(|number| cluster.world.add_host(format!("{role}{number}"))).collect()
        };
        let writers = hosts("writer", WRITERS);
        let readers = hosts("reader", READERS);
        Self { model, writers, readers, done: BTreeSet::new() }
    }

    pub fn hosts(&self) -> Vec<HostId> {
        [&self.writers[..], &self.readers].concat()
    }

    pub fn go_to_work(&mut self) {
        self.model.set_resting(false);
        self.done.clear();
    }

    pub fn are_done(&self) -> bool {
        self.done.len() == WRITERS + READERS
    }

    /// Starts those that should be running, and are not.
    pub fn supervise(&mut self, cluster: &mut Cluster) {
        for (host, exit) in std::mem::take(&mut cluster.exits) {
            match exit {
                Ok(()) => drop(self.done.insert(host)),
                Err(cause) => tracing::info!("{} has given up: {cause}", cluster.world[host].name),
            }
        }
        for &host in self.writers.iter().chain(&self.readers) {
            let is_due = !cluster.world.is_running(host)
                && !self.done.contains(&host)
                && !cluster.held_down.contains(&host);
            if is_due && !has_calls_on_their_way(cluster, host) {
                self.start(cluster, host);
            }
        }
    }

    fn start(&self, cluster: &mut Cluster, host: HostId) {
        let model = Arc::clone(&self.model);
        let random = cluster.world.random.fork();
        if self.readers.contains(&host) {
            cluster.start_client(host, async |client| {
                reader::run(client, model, random).await;
                Ok(())
            });
        } else {
            let directory = format!("/{}", cluster.world[host].name);
            cluster.start_client(host, async |client| {
                let run = writer::run(client, model, directory, random);
                run.await.map_err(|error| error.to_string())
            });
        }
    }
}

fn has_calls_on_their_way(cluster: &Cluster, host: HostId) -> bool {
    let world = &cluster.world;
    let is_connected = |&namenode: &HostId| {
        world.network.lock().has_connection(world[host].ip, world[namenode].ip)
    };
    cluster.namenodes.iter().any(is_connected)
}
