//! Starts, watches and ends the processes of one host. In the lab it is served over TCP on the
//! control network, which tests leave alone.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub fn control_address(guest: u8) -> String {
    format!("203.0.113.{guest}:7000")
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Output {
    /// `None` while it runs; 128 and the number for a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[verbline_rpc::service(name = "agent")]
pub trait Agent {
    /// Starts a bash script in `home`, in a process group of its own, and returns its id.
    async fn spawn(&self, script: String, home: String) -> u32;
    async fn output(&self, id: u32) -> Output;
    async fn signal(&self, id: u32, signal: i32);
    /// Ends all that it has started.
    async fn kill_all(&self);
}

pub(crate) fn bash(script: &str, home: &Path) -> Command {
    let path = format!("{}:{}", home.join("bin").display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("bash");
    command
        .args(["-e", "-o", "pipefail", "-c", script])
        .current_dir(home)
        .env("HOME", home)
        .envs([("PATH", &*path), ("TZ", "UTC")])
        .stdin(Stdio::null());
    for inherited in ["HADOOP_USER_NAME", "HADOOP_CONF_DIR", "VERBLINE_CONF_DIR"] {
        command.env_remove(inherited);
    }
    command
}

struct Started {
    child: Child,
    streams: [NamedTempFile; 2],
}

impl Started {
    /// Once the child is reaped its id may be another's, so it is signalled only before that.
    fn signal(&mut self, signal: Signal) {
        if self.child.try_wait().unwrap().is_none() {
            kill_process_group(Pid::from_child(&self.child), signal).unwrap();
        }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }
}

#[derive(Default)]
pub struct Processes(Mutex<Vec<Started>>);

impl Processes {
    fn with<T>(&self, id: u32, work: impl FnOnce(&mut Started) -> T) -> T {
        work(self.0.lock().iter_mut().rfind(|started| started.child.id() == id).unwrap())
    }
}

impl Agent for Processes {
    async fn spawn(&self, script: String, home: String) -> u32 {
        let streams = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = bash(&script, Path::new(&home))
            .stdout(streams[0].reopen().unwrap())
            .stderr(streams[1].reopen().unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        let id = child.id();
        self.0.lock().push(Started { child, streams });
        id
    }

    async fn output(&self, id: u32) -> Output {
        self.with(id, |started| {
            let status = started
                .child
                .try_wait()
                .unwrap()
                .map(|status| status.code().unwrap_or_else(|| 128 + status.signal().unwrap()));
            let [stdout, stderr] = started
                .streams
                .each_ref()
                .map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned());
            Output { status, stdout, stderr }
        })
    }

    async fn signal(&self, id: u32, signal: i32) {
        self.with(id, |started| started.signal(Signal::from_named_raw(signal).unwrap()));
    }

    async fn kill_all(&self) {
        self.0.lock().clear();
    }
}
