//! Keeps one session open to one address, reconnecting with back-off when a call needs it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::Instrument;

use super::session::Session;
use crate::handshake::{self, Established, Trail};
use crate::{Endpoint, Error, ErrorKind};

const FIRST_BACK_OFF: Duration = Duration::from_millis(20);
const MAX_BACK_OFF: Duration = Duration::from_secs(1);

/// `None` until the attempt ends; then its result and when.
type Dialing = watch::Receiver<Option<(Result<Arc<Session>, Error>, Instant)>>;

/// Where connections go.
#[derive(Clone)]
pub(crate) enum Target {
    /// A host and a port.
    Address(String),
    /// A server in this process, which makes each connection itself.
    Memory(Arc<dyn Fn() -> Result<Established, Error> + Send + Sync>),
}

impl Target {
    pub fn name(&self) -> &str {
        match self {
            Self::Address(address) => address,
            Self::Memory(_) => "a server in memory",
        }
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<Established, Error> {
        match self {
            Self::Address(address) => {
                handshake::connect(&endpoint.0, address, &mut Trail::default()).await
            }
            Self::Memory(connect) => connect(),
        }
    }
}

pub(super) struct Dialer {
    pub endpoint: Endpoint,
    pub target: Target,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Option<Arc<Session>>,
    /// Callers share one attempt. It runs as a task, so it does not matter which of them gives up.
    dialing: Option<Dialing>,
    failures: u32,
    not_before: Option<Instant>,
}

/// Jitter keeps the clients of a restarted server from all returning at the same moment.
fn back_off(failures: u32) -> Duration {
    let ceiling =
        FIRST_BACK_OFF.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(MAX_BACK_OFF);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}

impl State {
    /// The session if it is open.
    #[inline]
    fn open_session(&mut self) -> Option<Arc<Session>> {
        if self.dialing.is_some() {
            self.take_in_attempt();
        }
        self.session.take_if(|session| !session.is_open());
        self.session.clone()
    }

    /// Takes in the result of the attempt, if that has ended.
    #[cold]
    fn take_in_attempt(&mut self) {
        if let Some(dialing) = &self.dialing {
            let abandoned = dialing.has_changed().is_err();
            let outcome = dialing.borrow().clone();
            match outcome {
                Some((Ok(session), _)) => {
                    *self = Self { session: Some(session), ..Self::default() }
                }
                Some((Err(_), when)) => {
                    let failures = self.failures.saturating_add(1);
                    *self = Self {
                        failures,
                        not_before: Some(when + back_off(failures)),
                        ..Self::default()
                    };
                }
                None if abandoned => self.dialing = None,
                None => {}
            }
        }
    }
}

impl Dialer {
    pub fn new(endpoint: Endpoint, target: Target) -> Self {
        Self { endpoint, target, state: Mutex::default() }
    }

    pub fn adopt(&self, session: Arc<Session>) {
        self.state.lock().session = Some(session);
    }

    #[inline]
    pub fn open_session(&self) -> Option<Arc<Session>> {
        self.state.lock().open_session()
    }

    /// The open session, or the result of the next attempt to make one.
    pub async fn session(&self) -> Result<Arc<Session>, Error> {
        let mut dialing = {
            let mut state = self.state.lock();
            if let Some(session) = state.open_session() {
                return Ok(session);
            }
            let not_before = state.not_before;
            state.dialing.get_or_insert_with(|| self.dial(not_before)).clone()
        };
        let outcome =
            dialing.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.map_or_else(
            || Err(Error::new(ErrorKind::Other, "the runtime shut down while connecting")),
            |(result, _)| result,
        )
    }

    fn dial(&self, not_before: Option<Instant>) -> Dialing {
        let (report, dialing) = watch::channel(None);
        let endpoint = self.endpoint.clone();
        let target = self.target.clone();
        let span = tracing::debug_span!(parent: None, "connection", server = target.name());
        let attempt = async move {
            let connecting = async {
                if let Some(time) = not_before {
                    tokio::time::sleep_until(time).await;
                }
                target.connect(&endpoint).await
            };
            tokio::select! {
                result = connecting => {
                    let result = result.inspect_err(|error| tracing::debug!("{error}"));
                    let session = result.map(|established| Session::start(&endpoint, established));
                    report.send_replace(Some((session, Instant::now())));
                }
                () = report.closed() => {}
            }
        };
        tokio::spawn(attempt.instrument(span));
        dialing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn back_off_doubles_up_to_its_ceiling_with_jitter() {
        fastrand::seed(1);
        for (failures, ceiling) in [(1, 20), (2, 40), (6, 640), (7, 1000), (u32::MAX, 1000)] {
            let ceiling = Duration::from_millis(ceiling);
            let (first, second) = (back_off(failures), back_off(failures));
            assert!(first != second && (ceiling / 2..=ceiling).contains(&first), "{first:?}");
        }
    }
}
