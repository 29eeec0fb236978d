//! A place to run commands: this machine, or a guest.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::agent::{Agent, AgentClient, Output, Processes, bash};
use crate::eventually;

#[derive(Clone)]
enum Place {
    /// The processes come first, so that they end before their folder is removed.
    Local(Arc<(Processes, TempDir)>),
    Guest(AgentClient),
}

/// Scripts run in a fresh home folder, with `verbline` on the path.
#[derive(Clone)]
pub struct Host {
    place: Place,
    pub home: PathBuf,
    /// For servers to listen on.
    pub address: Ipv4Addr,
}

macro_rules! ask {
    ($host:expr, $method:ident($($argument:expr),*)) => {
        match &$host.place {
            Place::Local(local) => local.0.$method($($argument),*).await,
            Place::Guest(agent) => agent.$method($($argument),*).await.unwrap(),
        }
    };
}

/// A binary of the workspace that was built with the running test.
pub(crate) fn built(name: &str) -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let path = own
        .ancestors()
        .skip(1)
        .find(|folder| !folder.ends_with("deps") && !folder.ends_with("examples"))
        .unwrap()
        .join(name);
    assert!(path.exists(), "{} is not built; run cargo test --workspace", path.display());
    path
}

impl Host {
    /// This machine, with a loopback address of its own: a restarted server then finds its port
    /// still free, whatever other tests do meanwhile.
    pub fn local() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(2);
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().to_owned();
        std::fs::create_dir(home.join("bin")).unwrap();
        std::os::unix::fs::symlink(built("verbline"), home.join("bin/verbline")).unwrap();
        let address = (127 << 24
            | (std::process::id() % 0xff00) << 8
            | COUNT.fetch_add(1, Ordering::Relaxed))
        .into();
        Self { place: Place::Local(Arc::new((Processes::default(), folder))), home, address }
    }

    pub(crate) fn guest(agent: AgentClient, home: &Path, address: Ipv4Addr) -> Self {
        Self { place: Place::Guest(agent), home: home.to_owned(), address }
    }

    pub async fn spawn(&self, script: impl Into<String>) -> Process {
        let script = script.into();
        let id = ask!(self, spawn(script.clone(), self.home.display().to_string()));
        Process { host: self.clone(), id, script }
    }

    /// Runs a script to its end, however that turns out.
    pub async fn try_run(&self, script: impl Into<String>) -> Output {
        self.spawn(script).await.wait().await
    }

    /// Runs a script that must succeed, and returns its standard output.
    pub async fn run(&self, script: impl Into<String>) -> String {
        self.spawn(script).await.expect_status(0).await.stdout
    }

    /// As [`Self::run`], on the host that this process is on. It blocks instead of polling, which
    /// would disturb a measurement.
    pub fn run_quietly(&self, script: &str) -> String {
        let output = bash(script, &self.home).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a script that must exit with 1, and returns its standard error.
    pub async fn refused(&self, script: impl Into<String>) -> String {
        self.spawn(script).await.expect_status(1).await.stderr
    }

    /// Starts a server in place of the shell, and waits until it listens.
    pub async fn serve(&self, command: impl std::fmt::Display) -> Process {
        let process = self.spawn(format!("exec {command}")).await;
        process.logged(" listens on ").await;
        process
    }
}

pub struct Process {
    pub host: Host,
    pub id: u32,
    script: String,
}

impl Process {
    pub async fn output(&self) -> Output {
        ask!(self.host, output(self.id))
    }

    pub async fn signal(&self, signal: Signal) {
        ask!(self.host, signal(self.id, signal.as_raw()));
    }

    pub async fn wait(&self) -> Output {
        eventually(async || match self.output().await {
            output if output.status.is_some() => Ok(output),
            output => Err(format!("{} still runs: {}", self.script, output.stderr)),
        })
        .await
    }

    pub async fn expect_status(&self, status: i32) -> Output {
        let output = self.wait().await;
        assert_eq!(
            output.status,
            Some(status),
            "{}\n{}{}",
            self.script,
            output.stdout,
            output.stderr
        );
        output
    }

    /// Waits until the log has `text`, and returns all of it.
    pub async fn logged(&self, text: &str) -> String {
        eventually(async || {
            let Output { status, stderr, .. } = self.output().await;
            assert!(
                status.is_none() || stderr.contains(text),
                "{} ended with {status:?}, and without {text:?}:\n{stderr}",
                self.script
            );
            if stderr.contains(text) {
                Ok(stderr)
            } else {
                Err(format!("{text:?} is not in the log:\n{stderr}"))
            }
        })
        .await
    }

    /// The address that a server has logged.
    pub async fn address(&self) -> String {
        let whole_line =
            |log: String| Some(log.split_once(" listens on ")?.1.split_once('\n')?.0.to_owned());
        eventually(async || {
            whole_line(self.logged(" listens on ").await).ok_or("its line has not ended")
        })
        .await
    }

    pub async fn stop(&self) {
        self.signal(Signal::TERM).await;
        self.expect_status(0).await;
    }

    pub async fn kill(&self) {
        self.signal(Signal::KILL).await;
        self.wait().await;
    }

    /// A figure in KiB from `/proc/PID/status`, such as `VmRSS`.
    pub async fn memory(&self, field: &str) -> usize {
        self.host
            .run(format!("awk '/^{field}:/ {{print $2}}' /proc/{}/status", self.id))
            .await
            .trim()
            .parse()
            .unwrap()
    }
}
