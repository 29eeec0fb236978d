//! What belongs to the process as a whole: logging, limits and signals.

use std::io::{self, IsTerminal};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;

/// To `file`, or else to standard error.
pub fn start_logging(is_daemon: bool, file: Option<Box<dyn io::Write + Send>>) {
    let level = if is_daemon { LevelFilter::INFO } else { LevelFilter::WARN };
    let filter = EnvFilter::builder()
        .with_default_directive(level.into())
        .with_env_var("VERBLINE_LOG")
        .from_env_lossy();
    let has_colour = file.is_none() && io::stderr().is_terminal();
    let writer = file.map_or_else(
        || BoxMakeWriter::new(io::stderr),
        |file| BoxMakeWriter::new(std::sync::Mutex::new(file)),
    );
    let logger = (tracing_subscriber::fmt().with_env_filter(filter).with_target(false))
        .with_writer(writer)
        .with_ansi(has_colour)
        .log_internal_errors(false);
    if is_daemon { logger.init() } else { logger.without_time().init() }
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

/// SIGINT and SIGTERM, which no longer end the process once this exists.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn received(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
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
