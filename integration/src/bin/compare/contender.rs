//! How to run Verbline or a peer. Only one contender's processes run at a time.

use std::path::Path;

use verbline_integration::{Host, Process};

use crate::{VERBLINE, VERBLINE_INLINE, field, record};

/// async-rdma's connection sometimes breaks under load.
const PEER_TRIES: usize = 3;

/// What a client does.
#[derive(Debug, Clone, Copy)]
pub enum Load {
    /// 64-byte echoes.
    Echo { callers: usize, connections: usize, calls: usize },
    /// One stream from the server.
    Stream { size: usize, items: usize },
    /// Calls that each send 1 MiB one way. Only Verbline has it.
    Bulk { callers: usize, calls: usize },
}

impl Load {
    pub fn on_one_connection(callers: usize, calls: usize) -> Self {
        Self::Echo { callers, connections: 1, calls }
    }
}

#[derive(Clone)]
pub struct Contender {
    pub name: &'static str,
    /// Variables and programs that go before the command at both ends.
    prefix: String,
    program: String,
    /// Of Verbline's client.
    options: &'static str,
}

impl Contender {
    /// With its default handlers, and with inline ones.
    pub fn verbline(settings: &str) -> [Self; 2] {
        let settings = format!("-D ipc.auth=none {settings}");
        [
            Self::variant(VERBLINE, &settings, ""),
            Self::variant(VERBLINE_INLINE, &settings, "--inline"),
        ]
    }

    /// Verbline with a secret, over TCP.
    pub fn sealed() -> Self {
        Self::variant("Verbline, sealed", "-D ipc.transport=tcp", "")
    }

    pub fn variant(name: &'static str, settings: &str, options: &'static str) -> Self {
        Self { name, prefix: String::new(), program: format!("verbline {settings} bench"), options }
    }

    pub fn peer(name: &'static str, peers: &Path, binary: &str) -> Self {
        let program = format!("'{}/bin/{binary}'", peers.display());
        Self { name, prefix: String::new(), program, options: "" }
    }

    pub fn behind(&self, prefix: &str) -> Self {
        Self { prefix: format!("{} {prefix}", self.prefix), ..self.clone() }
    }

    fn is_peer(&self) -> bool {
        !self.name.starts_with(VERBLINE)
    }

    pub async fn serve(&self, host: &Host) -> Process {
        let Self { prefix, program, .. } = self;
        // Not every peer can say which port it was given.
        let port = fastrand::u16(10_000..30_000);
        host.serve(format!("env {prefix} {program} serve {}:{port}", host.address)).await
    }

    pub fn client_command(&self, address: &str, load: Load) -> String {
        let words = if self.is_peer() {
            peer_words(address, load)
        } else {
            format!("rpc {address} --json {} {}", self.options, verbline_options(load))
        };
        format!("env {} {} {words}", self.prefix, self.program)
    }

    /// Returns the JSON that the client prints.
    pub async fn run(&self, [client, server]: [&Host; 2], load: Load) -> String {
        for tries_left in (0..PEER_TRIES).rev() {
            let server = self.serve(server).await;
            let command = self.client_command(&server.address().await, load);
            let may_fail = tries_left > 0 && self.is_peer();
            let figures = client.run_quietly(&format!("timeout 300 {command} || {may_fail}"));
            server.kill().await;
            if !figures.is_empty() {
                return figures;
            }
            println!("{} failed under {load:?}, and runs again", self.name);
        }
        panic!("{} printed no figures", self.name)
    }

    /// Records the figure that the client prints under `key`.
    pub async fn measure(&self, work: &str, key: &str, ends: [&Host; 2], load: Load) {
        let figures = self.run(ends, load).await;
        record(work, self.name, field(&figures, key));
        if matches!(load, Load::Echo { .. }) {
            record(&format!("{work}, p50"), self.name, field(&figures, "p50_us"));
            record(&format!("{work}, p99"), self.name, field(&figures, "p99_us"));
        }
    }
}

fn verbline_options(load: Load) -> String {
    match load {
        Load::Echo { callers, connections, calls } => {
            format!("--callers {callers} --connections {connections} --calls {calls}")
        }
        Load::Stream { size, items } => format!("--stream --size {size} --calls {items}"),
        Load::Bulk { callers, calls } => {
            format!("--bulk --size 1048576 --callers {callers} --calls {calls}")
        }
    }
}

fn peer_words(address: &str, load: Load) -> String {
    match load {
        Load::Echo { callers, connections, calls } => {
            format!("call {address} {callers} {calls} {connections}")
        }
        Load::Stream { size, items } => format!("stream {address} {size} {items}"),
        Load::Bulk { .. } => panic!("no peer sends values one way"),
    }
}
