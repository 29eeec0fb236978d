//! What belongs to the process as a whole: limits, descriptors, signals and the exit code.

use std::future::poll_fn;
use std::io;
use std::os::fd::RawFd;
use std::process::ExitCode;
use std::task::Poll;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix;

pub fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Takes all the locked memory and descriptors that the hard limits allow.
pub fn raise_limits() {
    for resource in [Resource::Memlock, Resource::Nofile] {
        let maximum = getrlimit(resource).maximum;
        if let Err(error) = setrlimit(resource, Rlimit { current: maximum, maximum }) {
            tracing::debug!("cannot raise the limit {resource:?}: {error}");
        }
    }
}

/// Closes all but the standard streams, so that a daemon holds no lock or pipe of its starter's.
/// It must run before the process opens anything or starts a thread.
pub fn close_inherited_descriptors() -> io::Result<()> {
    let mut descriptors = Vec::new();
    for entry in std::fs::read_dir("/proc/self/fd")? {
        descriptors.extend(entry?.file_name().to_string_lossy().parse::<RawFd>());
    }
    for descriptor in descriptors.into_iter().filter(|&descriptor| descriptor > 2) {
        // One of them was the listing's own, and is closed already.
        let _ = nix::unistd::close(descriptor);
    }
    Ok(())
}

/// Whether the process was started with `signal` ignored, as by `nohup`.
fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    // Without /proc nobody knows, and the signal is best left as it is.
    mask.is_none_or(|mask| mask & (1 << (signal.as_raw() - 1)) != 0)
}

/// Handlers for the signals that ask the process to stop. Once they are installed, those signals no
/// longer end it, so the owner must wait for them.
pub struct StopSignals(Vec<unix::Signal>);

impl StopSignals {
    /// SIGINT and SIGTERM, and SIGHUP unless that is ignored.
    pub fn catch() -> io::Result<Self> {
        Self::catch_with(&[Signal::HUP])
    }

    /// Also the others with which a terminal, a scheduler or a limit ends a process.
    pub fn catch_all() -> io::Result<Self> {
        Self::catch_with(&[
            Signal::HUP,
            Signal::QUIT,
            Signal::USR1,
            Signal::USR2,
            Signal::ALARM,
            Signal::XCPU,
            Signal::XFSZ,
        ])
    }

    fn catch_with(unless_ignored: &[Signal]) -> io::Result<Self> {
        let heeded = unless_ignored.iter().copied().filter(|&signal| !is_ignored(signal));
        let signals = [Signal::INT, Signal::TERM].into_iter().chain(heeded);
        let streams = signals.map(|signal| unix::signal(signal.as_raw().into()));
        streams.collect::<io::Result<_>>().map(Self)
    }

    pub async fn received(&mut self) {
        poll_fn(|context| {
            let has_come = self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if has_come { Poll::Ready(()) } else { Poll::Pending }
        })
        .await
    }

    /// The result of `work`, or `None` if a signal came first.
    pub async fn unless_received<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.received() => None,
            result = work => Some(result),
        }
    }
}
