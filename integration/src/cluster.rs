//! A namenode and datanodes, as real processes. They end with their hosts.

use rustix::process::Signal;
use verbline_client::Client;
use verbline_conf::Config;

use crate::{Host, Process};

pub struct Cluster {
    pub namenode: Process,
    pub datanodes: Vec<Process>,
    /// Such as `-D a=1 -D b=2`, with the namenode's address.
    options: String,
}

impl Cluster {
    /// All on this machine, over TCP.
    pub async fn local(datanodes: usize, options: &str) -> Self {
        let host = Host::local();
        Self::start(
            &host,
            &vec![host.clone(); datanodes],
            &format!("-D ipc.transport=tcp {options}"),
        )
        .await
    }

    /// Formats, starts, and waits for the datanodes.
    pub async fn start(master: &Host, workers: &[Host], options: &str) -> Self {
        master.run(format!("verbline {options} namenode -format")).await;
        Self::start_formatted(master, workers, options).await
    }

    pub async fn start_formatted(master: &Host, workers: &[Host], options: &str) -> Self {
        let options = format!("-D dfs.heartbeat.interval=200ms -D dfs.blocksize=2m {options}");
        let namenode = master
            .serve(format!("verbline {options} -D fs.defaultFS={}:0 namenode", master.address))
            .await;
        let options = format!("{options} -D fs.defaultFS=hdfs://{}", namenode.address().await);
        let mut cluster = Self { namenode, datanodes: Vec::new(), options };
        for (index, worker) in workers.iter().enumerate() {
            cluster.datanodes.push(worker.serve(cluster.datanode_command(index, worker)).await);
        }
        cluster.wait_for_datanodes().await;
        cluster
    }

    pub fn host(&self) -> &Host {
        &self.namenode.host
    }

    /// The binary with this cluster's settings, to start a command line with.
    pub fn verbline(&self) -> String {
        format!("verbline {}", self.options)
    }

    pub fn datanode_command(&self, index: usize, host: &Host) -> String {
        format!(
            "{} -D dfs.datanode.data.dir=data{index} -D dfs.datanode.address={}:0 datanode",
            self.verbline(),
            host.address
        )
    }

    pub async fn wait_for_datanodes(&self) {
        self.host()
            .run(format!("{} dfsadmin -wait {}", self.verbline(), self.datanodes.len()))
            .await;
    }

    /// Starts a namenode that has ended, at the same address.
    pub async fn revive_namenode(&mut self) {
        self.namenode = self.host().serve(format!("{} namenode", self.verbline())).await;
    }

    pub async fn revive_datanode(&mut self, index: usize) {
        let host = self.datanodes[index].host.clone();
        self.datanodes[index] = host.serve(self.datanode_command(index, &host)).await;
    }

    /// All are frozen first. Otherwise a writer could go on with the last, and end its block there.
    pub async fn kill_datanodes(&self) {
        for datanode in &self.datanodes {
            datanode.signal(Signal::STOP).await;
        }
        for datanode in &self.datanodes {
            datanode.kill().await;
        }
    }

    /// Kills every daemon without warning, starts them again, and waits until they serve.
    pub async fn restart(&mut self) {
        self.kill_datanodes().await;
        self.namenode.kill().await;
        for index in 0..self.datanodes.len() {
            self.revive_datanode(index).await;
        }
        self.revive_namenode().await;
        self.wait_for_datanodes().await;
        self.host().run(format!("{} dfsadmin -safemode wait", self.verbline())).await;
    }

    /// Restarts the namenode, and waits for every datanode but the one at `absent`, which has
    /// ended.
    pub async fn restart_without(&mut self, absent: usize) {
        self.datanodes[absent].wait().await;
        self.namenode.kill().await;
        self.revive_namenode().await;
        let others = self.datanodes.len() - 1;
        self.host().run(format!("{} dfsadmin -wait {others}", self.verbline())).await;
    }

    /// For a client in this process, which must share the namenode's files.
    pub fn config(&self) -> Config {
        config_from_options(self.host(), &self.options)
    }

    pub async fn client(&self) -> Client {
        Client::from_config(&self.config()).await.unwrap()
    }
}

/// The settings of a command on `host` that is given `options`.
pub(crate) fn config_from_options(host: &Host, options: &str) -> Config {
    let mut config = Config::new();
    config.set("user.home", host.home.display());
    for (key, value) in options.split_whitespace().filter_map(|word| word.split_once('=')) {
        config.set(key, value);
    }
    config
}
