//! One try at a connection's addresses: resolves the names, and makes the missing sessions.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::servers::{RoundPlan, Selection, SessionAddress};
use super::session_set::SessionSet;
use super::upgrade::put_to_use;
use crate::endpoint_core::EndpointCore;
use crate::handshake::{self, Aim, Established, Trail};
use crate::{Error, ErrorKind};

/// How long an address may take before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);

/// Where connections go.
#[derive(Clone)]
pub(crate) enum DialTarget {
    /// Each a host and a port.
    Addresses(Vec<String>),
    /// A server in this process, which makes each connection itself.
    Memory(Arc<dyn Fn() -> Result<Established, Error> + Send + Sync>),
}

/// It does not keep the sessions alive. However it ends, their set is told.
pub(super) struct Round {
    sessions: Weak<SessionSet>,
    endpoint: Arc<EndpointCore>,
    /// Whether to log an address that fails. If another works, no caller hears of that failure.
    warns: bool,
    outcome: Option<Result<(), Error>>,
}

impl Drop for Round {
    fn drop(&mut self) {
        let cut_short = || Error::new(ErrorKind::Other, "the runtime shut down while connecting");
        if let Some(sessions) = self.sessions.upgrade() {
            sessions.end_round(self.outcome.take().unwrap_or_else(|| Err(cut_short())));
        }
    }
}

impl Round {
    pub fn new(sessions: Weak<SessionSet>, endpoint: Arc<EndpointCore>) -> Self {
        Self { sessions, endpoint, warns: false, outcome: None }
    }

    pub async fn run(mut self, plan: RoundPlan, target: DialTarget, selection: Selection) {
        if let Some(time) = plan.not_before {
            tokio::time::sleep_until(time.into()).await;
        }
        let outcome = match &target {
            DialTarget::Memory(connect) => {
                let server =
                    SessionAddress { name_index: 0, address: (Ipv4Addr::LOCALHOST, 0).into() };
                connect().map(|established| self.add(server, established))
            }
            DialTarget::Addresses(names) if names.is_empty() => {
                Err(Error::invalid_setting("the list of servers' addresses is empty"))
            }
            DialTarget::Addresses(names) => {
                let has_alternatives = selection == Selection::Spread || names.len() > 1;
                self.warns = has_alternatives && !plan.follows_failure;
                match selection {
                    Selection::FirstThatWorks => self.connect_to_one(names).await,
                    Selection::Spread => self.connect_to_all(names).await,
                }
            }
        };
        self.outcome = Some(outcome.inspect_err(|error| tracing::debug!("{error}")));
    }

    async fn connect_to_one(&self, names: &[String]) -> Result<(), Error> {
        let attempts =
            names.iter().enumerate().map(|(name_index, name)| self.try_name(name_index, name));
        let (server, established) = first_success(attempts.collect()).await?;
        self.add(server, established);
        Ok(())
    }

    async fn try_name(
        &self,
        name_index: usize,
        name: &str,
    ) -> Result<(SessionAddress, Established), Error> {
        let attempt = async {
            let addresses = handshake::resolve(&self.endpoint, name).await?;
            let addresses =
                addresses.into_iter().map(|address| SessionAddress { name_index, address });
            first_success(addresses.map(|server| self.connect(name, server)).collect()).await
        };
        attempt.await.inspect_err(|error| self.warn(error))
    }

    async fn connect_to_all(&self, names: &[String]) -> Result<(), Error> {
        let attempts =
            names.iter().enumerate().map(|(name_index, name)| self.refresh(name_index, name));
        let failures: Vec<_> = join_all(attempts).await.into_iter().flatten().collect();
        failures.iter().for_each(|error| self.warn(error));
        if failures.is_empty() { Ok(()) } else { Err(combine(failures)) }
    }

    /// Makes the sessions that a name lacks, and returns the failures.
    async fn refresh(&self, name_index: usize, name: &str) -> Vec<Error> {
        let addresses = match handshake::resolve(&self.endpoint, name).await {
            Ok(addresses) => addresses,
            Err(error) => return vec![error],
        };
        let attempts =
            self.update_addresses(name_index, addresses).into_iter().map(|address| async move {
                let connected = self.connect(name, SessionAddress { name_index, address }).await;
                connected.map(|(server, established)| self.add(server, established)).err()
            });
        join_all(attempts.collect::<Vec<_>>()).await.into_iter().flatten().collect()
    }

    /// Drops the sessions that the name no longer leads to, and returns the addresses that have
    /// none.
    fn update_addresses(&self, name_index: usize, addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
        self.sessions
            .upgrade()
            .map(|sessions| sessions.on_resolved(name_index, addresses))
            .unwrap_or_default()
    }

    async fn connect(
        &self,
        name: &str,
        server: SessionAddress,
    ) -> Result<(SessionAddress, Established), Error> {
        let trail = &mut Trail::default();
        let established =
            handshake::connect(&self.endpoint, name, &[server.address], Aim::Best, trail).await?;
        Ok((server, established))
    }

    fn add(&self, server: SessionAddress, established: Established) {
        if let Some(sessions) = self.sessions.upgrade() {
            put_to_use(&sessions, server, established, None);
        }
    }

    fn warn(&self, error: &Error) {
        if self.warns {
            tracing::warn!("{error}");
        }
    }
}

/// Starts each of one or more attempts when the one before has failed, or has had its head start.
async fn first_success<T>(
    attempts: Vec<impl Future<Output = Result<T, Error>>>,
) -> Result<T, Error> {
    let mut waiting = attempts.into_iter();
    let mut running = FuturesUnordered::new();
    let mut failures = Vec::new();
    loop {
        running.extend(waiting.next());
        let ended = tokio::select! {
            ended = running.next() => ended,
            () = tokio::time::sleep(HEAD_START), if waiting.len() > 0 => continue,
        };
        match ended {
            Some(Ok(success)) => return Ok(success),
            Some(Err(error)) => failures.push(error),
            None => return Err(combine(failures)),
        }
    }
}

/// One or more failures as one. That of a server which has answered says the most, and leads.
fn combine(mut failures: Vec<Error>) -> Error {
    let is_absent =
        |error: &Error| matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::UnknownHost);
    failures.sort_by_key(is_absent);
    let lead = failures.remove(0);
    failures.iter().fold(lead, |all, other| all.fact(format_args!("also: {}", other.headline())))
}
