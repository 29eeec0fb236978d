//! The calling side: a handle that finds or makes a session, and waits for a reply or a deadline.

mod dialer;
mod session;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::dialer::Dialer;
pub(crate) use self::dialer::Target;
use self::session::Session;
use crate::codec::{self, Form, Payload, Shape, Sources};
use crate::handshake::Established;
use crate::machine::{CallId, Request, Unanswered};
use crate::metadata::Metadata;
use crate::server::{PING, PING_ARGUMENTS};
use crate::transport::now;
use crate::{Bulk, ConnectionInfo, ConnectionStats, Endpoint, Error, ErrorKind};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// The wire has 32 bits of milliseconds, which is 49 days.
const MAX_TIMEOUT: Duration = Duration::from_millis(u32::MAX as u64);
/// Sessions that may close under a call before it is sent.
const MAX_SESSIONS_PER_CALL: usize = 3;

/// A handle to one server, to wrap in a generated client. Clones share one connection, which
/// carries any number of calls at once and closes when the last clone is dropped.
///
/// A connection that fails is made again at the next call. A call is never repeated.
#[derive(Clone)]
pub struct Connection {
    dialer: Arc<Dialer>,
    timeout: Duration,
    metadata: Metadata,
}

/// A reply, with the session and the call that its streams belong to.
type Replied = (Arc<Session>, CallId, Payload);

impl Connection {
    pub(crate) fn new(endpoint: Endpoint, target: Target) -> Self {
        Self {
            dialer: Arc::new(Dialer::new(endpoint, target)),
            timeout: DEFAULT_TIMEOUT,
            metadata: Metadata::default(),
        }
    }

    /// A handle whose first session is the outcome of a handshake made elsewhere.
    pub(crate) fn from_established(
        endpoint: Endpoint,
        address: String,
        established: Established,
    ) -> Self {
        let session = Session::start(&endpoint, established);
        let connection = Self::new(endpoint, Target::Address(address));
        connection.dialer.adopt(session);
        connection
    }

    /// The address as it was given.
    pub fn address(&self) -> &str {
        self.dialer.target.name()
    }

    /// A handle to the same connection whose calls have this deadline, instead of 30 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self.clone() }
    }

    /// A handle to the same connection whose calls carry this pair, for
    /// [`Context::metadata`](crate::Context::metadata). Calls fail as [`ErrorKind::TooLarge`] if
    /// all pairs together take over 1 KiB.
    #[must_use]
    pub fn with_metadata(&self, key: &str, value: &str) -> Self {
        Self { metadata: self.metadata.with(key, value), ..self.clone() }
    }

    /// The two ends and the transport, connecting first if need be. Cancel-safe.
    ///
    /// # Errors
    /// As [`Endpoint::connect`].
    pub async fn info(&self) -> Result<ConnectionInfo, Error> {
        Ok(self.dialer.session().await?.monitor().info.clone())
    }

    /// The connection's counters, or `None` while there is no connection.
    pub fn stats(&self) -> Option<ConnectionStats> {
        self.dialer.open_session().map(|session| session.monitor().snapshot())
    }

    /// Sends `payload` to the server and back. Every Verbline server answers this. Dropping the
    /// future cancels the call.
    ///
    /// # Errors
    /// As any call.
    pub async fn ping(&self, payload: Bulk) -> Result<Bulk, Error> {
        self.call(PING, PING_ARGUMENTS, (payload,)).await
    }

    pub(crate) async fn call<A: Serialize, R: Serialize + DeserializeOwned>(
        &self,
        method: &'static str,
        names: Shape,
        arguments: A,
    ) -> Result<R, Error> {
        let limits = self.dialer.endpoint.limits();
        let mut sources = Sources::new();
        let payload =
            codec::encode(&arguments, Form::Arguments(names), limits.message_size, &mut sources)
                .map_err(|error| self.describe("the arguments of", method, error))?;
        drop(arguments);
        if self.metadata.bytes().len() > Metadata::MAX_BYTES {
            return Err(self.describe("the call of", method, too_much_metadata()));
        }
        let request = Request { method, metadata: self.metadata.clone(), payload };
        let start = now();

        // Usually there is a session, and it takes the call.
        let unanswered = match self.dialer.open_session() {
            Some(session) => match session.call(request, &mut sources, start, self.timeout).await {
                Ok((id, reply)) => return self.decode(method, &session, id, reply),
                Err(unanswered) => unanswered,
            },
            None => Unanswered::Unsent(Box::new(request)),
        };
        let (session, id, reply) = Box::pin(self.try_other_sessions(unanswered, sources, start))
            .await
            .map_err(|error| self.describe("the call of", method, error))?;
        self.decode(method, &session, id, reply)
    }

    #[inline]
    fn decode<R: Serialize + DeserializeOwned>(
        &self,
        method: &'static str,
        session: &Session,
        id: CallId,
        reply: Payload,
    ) -> Result<R, Error> {
        let readers = &mut session.readers(id, method, reply.streams);
        codec::decode(reply, readers, Form::Reply, self.dialer.endpoint.limits().nesting)
            .map_err(|error| self.describe("the reply of", method, error).with_may_have_run(true))
    }

    /// Connects, and makes the call there, for as long as no session has taken it.
    async fn try_other_sessions(
        &self,
        mut unanswered: Unanswered,
        mut sources: Sources,
        start: Instant,
    ) -> Result<Replied, Error> {
        let deadline = start + self.timeout;
        for _ in 0..MAX_SESSIONS_PER_CALL {
            let Unanswered::Unsent(request) = unanswered else { break };
            let session = tokio::time::timeout_at(deadline.into(), self.dialer.session())
                .await
                .map_err(|_| self.too_late("the connection was not made"))??;
            let now = now();
            let time_left = deadline.saturating_duration_since(now);
            match session.call(*request, &mut sources, now, time_left).await {
                Ok((id, payload)) => return Ok((session, id, payload)),
                Err(again) => unanswered = again,
            }
        }
        Err(match unanswered {
            Unanswered::Failed(error) => error,
            Unanswered::Expired { was_sent: true } => {
                self.too_late("no reply came").with_may_have_run(true)
            }
            Unanswered::Expired { was_sent: false } => {
                self.too_late("earlier calls left it no room to start")
            }
            Unanswered::Unsent(_) => {
                Error::new(ErrorKind::ConnectionLost, "the server keeps closing new connections")
            }
        })
    }

    fn too_late(&self, what: &str) -> Error {
        Error::new(ErrorKind::DeadlineExceeded, format_args!("{what} within {:?}", self.timeout))
    }

    #[cold]
    fn describe(&self, what: &str, method: &str, error: Error) -> Error {
        error.within(format_args!("{what} {method} at {}", self.address()))
    }
}

#[cold]
fn too_much_metadata() -> Error {
    let text = format!("its metadata is over {} bytes", Metadata::MAX_BYTES);
    Error::new(ErrorKind::TooLarge, text)
}

impl fmt::Debug for Connection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Connection").field("address", &self.address()).finish_non_exhaustive()
    }
}
