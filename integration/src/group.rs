//! Three namenodes and their datanodes, as real processes. They end with their hosts.

use verbline_client::{Client, Role};
use verbline_conf::Config;

use crate::cluster::config_from_options;
use crate::{Host, Process, eventually};

const NAMES: [&str; 3] = ["nn0", "nn1", "nn2"];

pub struct Group {
    /// Member `i` is called `nn{i}`, runs on host `i`, and has the folder `name{i}`.
    pub hosts: [Host; 3],
    namenodes: [Option<Process>; 3],
    pub datanodes: Vec<Process>,
    options: String,
}

fn address_of(member: usize, host: &Host) -> String {
    format!("{}:{}", host.address, 8021 + member)
}

impl Group {
    /// All on this machine, over TCP.
    pub async fn local(datanodes: usize, options: &str) -> Self {
        let host = Host::local();
        let hosts = std::array::from_fn(|_| host.clone());
        let mut group = Self::start(hosts, &format!("-D ipc.transport=tcp {options}")).await;
        for _ in 0..datanodes {
            group.add_datanode(&host).await;
        }
        group
    }

    /// Formats the first member, has the others join, and waits for their votes.
    pub async fn start(hosts: [Host; 3], options: &str) -> Self {
        let mut group = Self::unstarted(hosts, options);
        group.hosts[0].run(format!("{} -format", group.namenode_command(0))).await;
        group.grow_from_first().await;
        group
    }

    pub fn unstarted(hosts: [Host; 3], options: &str) -> Self {
        let address = |(member, host)| {
            format!("-D dfs.namenode.rpc-address.group.nn{member}={} ", address_of(member, host))
        };
        let addresses: String = hosts.iter().enumerate().map(address).collect();
        let options = format!(
            "-D fs.defaultFS=hdfs://group -D dfs.nameservices=group -D dfs.ha.namenodes.group={} \
             {addresses} -D dfs.heartbeat.interval=200ms -D dfs.blocksize=2m {options}",
            NAMES.join(",")
        );
        Self { hosts, namenodes: Default::default(), datanodes: Vec::new(), options }
    }

    /// The first member must have a folder, and the others none.
    pub async fn grow_from_first(&mut self) {
        self.revive(0).await;
        for member in [1, 2] {
            self.join(member).await;
        }
        self.wait_until_whole().await;
    }

    /// The binary with this cluster's settings, to start a command line with.
    pub fn verbline(&self) -> String {
        format!("verbline {}", self.options)
    }

    pub fn namenode_command(&self, member: usize) -> String {
        format!(
            "{} -D dfs.ha.namenode.id=nn{member} -D dfs.namenode.name.dir=name{member} namenode",
            self.verbline()
        )
    }

    pub fn address(&self, member: usize) -> String {
        address_of(member, &self.hosts[member])
    }

    pub fn namenode(&self, member: usize) -> &Process {
        self.namenodes[member].as_ref().unwrap()
    }

    /// Starts a member that has a folder.
    pub async fn revive(&mut self, member: usize) {
        self.namenodes[member] =
            Some(self.hosts[member].serve(self.namenode_command(member)).await);
    }

    /// Starts a member that has none.
    pub async fn join(&mut self, member: usize) {
        self.hosts[member]
            .run(format!("{} -bootstrapStandby", self.namenode_command(member)))
            .await;
        self.revive(member).await;
    }

    pub async fn add_datanode(&mut self, host: &Host) {
        let verbline = self.verbline();
        let command = format!(
            "{verbline} -D dfs.datanode.data.dir=data{} -D dfs.datanode.address={}:0 datanode",
            self.datanodes.len(),
            host.address
        );
        self.datanodes.push(host.serve(command).await);
        host.run(format!("{verbline} dfsadmin -wait {}", self.datanodes.len())).await;
    }

    /// Waits until there are three members, and all vote. Returns the active one.
    pub async fn wait_until_whole(&self) -> usize {
        let client = self.client().await;
        eventually(async || {
            let members = client.cluster_report().await.unwrap().namenodes;
            let standbys = members.iter().filter(|member| member.role == Role::Standby).count();
            let active = members.iter().position(|member| member.role == Role::Active);
            active.filter(|_| members.len() == 3 && standbys == 2).ok_or(format!("{members:?}"))
        })
        .await
    }

    /// For a client in this process, which must share the first host's files.
    pub fn config(&self) -> Config {
        config_from_options(&self.hosts[0], &self.options)
    }

    pub async fn client(&self) -> Client {
        Client::from_config(&self.config()).await.unwrap()
    }
}
