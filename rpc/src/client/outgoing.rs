//! A call on its way out: through the interceptors, to a session, and perhaps again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::back_off::back_off;
use super::connection::{Connection, Outgoing};
use super::dialer::keeps_closing;
use super::session::Session;
use crate::codec::{self, COMPACT, Form, Payload, Sources};
use crate::intercept::CallDetails;
use crate::machine::{CallId, EncodedRequest, Unanswered};
use crate::metadata::Metadata;
use crate::region::Destination;
use crate::signature::{PING, Signature};
use crate::transport::now;
use crate::{Bulk, Error, ErrorKind, Reply};

/// Sessions that may close under a call before it is sent.
const MAX_SESSIONS_PER_CALL: usize = 3;
/// How long after the deadline interceptors may take, so that they see the call fail by itself.
const INTERCEPTORS_GRACE: Duration = Duration::from_secs(1);

/// A call's arguments.
struct EncodedArguments {
    payload: Payload,
    sources: Sources,
}

/// A reply, with the session and the call that its streams belong to. That of a one-way call is
/// empty, and comes before the server's.
struct ReceivedReply {
    session: Arc<Session>,
    id: CallId,
    payload: Payload,
    destination: Option<Destination>,
}

type ReadReply = dyn FnOnce(&Connection, ReceivedReply) -> Result<Reply, Error> + Send;

impl Connection {
    /// Sends `payload` to the server and back. Every Verbline server answers this, unless one of
    /// its interceptors refuses. Dropping the future cancels the call.
    ///
    /// # Errors
    /// As any call.
    pub async fn ping(&self, payload: Bulk) -> Result<Bulk, Error> {
        self.call::<_, _, COMPACT>(&PING, (payload,), |_| false).await
    }

    /// A plain call on an open session takes the short way, with no further future on the heap. One
    /// with retries, interceptors or a destination goes through [`Self::intercept`].
    pub(crate) async fn call<A, R, const IS_EVOLVABLE: bool>(
        &self,
        method: &'static Signature,
        arguments: A,
        is_error: impl Fn(&R) -> bool + Send + 'static,
    ) -> Result<R, Error>
    where
        A: Serialize,
        R: Serialize + DeserializeOwned + Send + 'static,
    {
        let mut sources = Sources::new();
        let payload = self.encode::<A, IS_EVOLVABLE>(method, arguments, &mut sources)?;
        if self.retries > 0 || self.interceptors.is_some() || self.destination.is_some() {
            let read = move |connection: &Self, replied: ReceivedReply| {
                let peer = replied.session.monitor().info.peer_addr;
                let value = connection.place_and_decode::<R, IS_EVOLVABLE>(method, replied)?;
                let is_error = is_error(&value);
                Ok(Reply::new(value, is_error, peer))
            };
            let reply =
                self.intercept(method, EncodedArguments { payload, sources }, Box::new(read));
            return Box::pin(reply).await?.into_content();
        }
        let request = self.request(method, &self.metadata, payload)?;
        let start = now();

        // Usually there is a session, and it takes the call.
        let unanswered = match self.dialer.pick_session() {
            Some(session) => match session.call(request, &mut sources, start, self.timeout).await {
                Ok((id, reply)) => {
                    return self.decode::<R, IS_EVOLVABLE>(method, &session, id, reply);
                }
                Err(unanswered) => unanswered,
            },
            None => Unanswered::Unsent(Box::new(request)),
        };
        let replied = self.try_sessions(unanswered, &mut sources, start + self.timeout);
        let ReceivedReply { session, id, payload, .. } =
            Box::pin(replied).await.map_err(|error| self.describe("the call of", method, error))?;
        self.decode::<R, IS_EVOLVABLE>(method, &session, id, payload)
    }

    pub(crate) async fn send_one_way<A: Serialize, const IS_EVOLVABLE: bool>(
        &self,
        method: &'static Signature,
        arguments: A,
    ) -> Result<(), Error> {
        let mut sources = Sources::new();
        let payload = self.encode::<A, IS_EVOLVABLE>(method, arguments, &mut sources)?;
        let read = move |connection: &Self, ReceivedReply { session, id, .. }| {
            let peer = session.monitor().info.peer_addr;
            session.see_to_its_end(id, method.name, &connection.dialer.one_way_calls);
            Ok(Reply::new((), false, peer))
        };
        let sent = self.intercept(method, EncodedArguments { payload, sources }, Box::new(read));
        Box::pin(sent).await?.into_content()
    }

    #[inline]
    fn encode<A: Serialize, const IS_EVOLVABLE: bool>(
        &self,
        method: &Signature,
        arguments: A,
        sources: &mut Sources,
    ) -> Result<Payload, Error> {
        let limit = self.dialer.endpoint.limits().message_size;
        codec::encode::<A, IS_EVOLVABLE>(
            &arguments,
            Form::Arguments(method.arguments),
            limit,
            sources,
        )
        .map_err(|error| self.describe("the arguments of", method, error))
    }

    #[inline]
    fn request(
        &self,
        method: &Signature,
        metadata: &Metadata,
        mut payload: Payload,
    ) -> Result<EncodedRequest, Error> {
        let metadata_length = metadata
            .append_to(&mut payload.body)
            .map_err(|error| self.describe("the call of", method, error))?;
        let is_one_way = method.is_one_way;
        Ok(EncodedRequest {
            method: method.name,
            metadata_length,
            is_one_way,
            payload,
            destination: None,
        })
    }

    #[inline]
    fn decode<R: Serialize + DeserializeOwned, const IS_EVOLVABLE: bool>(
        &self,
        method: &Signature,
        session: &Session,
        id: CallId,
        reply: Payload,
    ) -> Result<R, Error> {
        let readers = &mut session.readers(id, method.name, reply.streams);
        let nesting = self.dialer.endpoint.limits().nesting;
        codec::decode::<R, IS_EVOLVABLE>(reply, readers, Form::Reply, nesting)
            .map_err(|error| self.bad_reply(method, error))
    }

    fn place_and_decode<R: Serialize + DeserializeOwned, const IS_EVOLVABLE: bool>(
        &self,
        method: &Signature,
        ReceivedReply { session, id, mut payload, destination }: ReceivedReply,
    ) -> Result<R, Error> {
        let Some(destination) = destination else {
            return self.decode::<R, IS_EVOLVABLE>(method, &session, id, payload);
        };
        let readers = &mut session.readers(id, method.name, payload.streams);
        let nesting = self.dialer.endpoint.limits().nesting;
        let placed = codec::place_attachments(&mut payload.attachments, &destination);
        let decode = || codec::decode::<R, IS_EVOLVABLE>(payload, readers, Form::Reply, nesting);
        placed
            .and_then(|_| codec::place_small_values(&destination, decode))
            .map_err(|error| self.bad_reply(method, error))
    }

    #[cold]
    fn bad_reply(&self, method: &Signature, error: Error) -> Error {
        self.describe("the reply of", method, error).with_may_have_run(true)
    }

    /// Makes the call inside any interceptors. Only `read` knows the type of its reply.
    async fn intercept(
        &self,
        method: &'static Signature,
        arguments: EncodedArguments,
        read: Box<ReadReply>,
    ) -> Result<Reply, Error> {
        let deadline = now() + self.timeout;
        let Some(chain) = self.interceptors.clone() else {
            return read(self, self.repeat(method, &self.metadata, arguments, deadline).await?);
        };
        let details =
            CallDetails { method: method.name, deadline, metadata: self.metadata.clone() };
        let finish = move |Outgoing(connection), metadata| async move {
            let replied = connection.repeat(method, &metadata, arguments, deadline).await?;
            read(&connection, replied)
        };
        let reply = chain.run(details, Outgoing(self.clone()), finish);
        let Ok(reply) =
            tokio::time::timeout_at((deadline + INTERCEPTORS_GRACE).into(), reply).await
        else {
            let error = self.too_late("its interceptors did not end").with_may_have_run(true);
            return Err(self.describe("the call of", method, error));
        };
        reply
    }

    /// Makes the call, and again for as long as that is allowed and safe.
    async fn repeat(
        &self,
        method: &Signature,
        metadata: &Metadata,
        EncodedArguments { payload, mut sources }: EncodedArguments,
        deadline: Instant,
    ) -> Result<ReceivedReply, Error> {
        let mut request = self.request(method, metadata, payload)?;
        let streams = sources.len();
        let mut may_have_run = false;
        let mut failures = 0;
        loop {
            let spare = (failures < self.retries).then(|| request.clone());
            let error = match self.try_once(request, &mut sources, deadline).await {
                Ok(replied) => return Ok(replied),
                Err(error) => error,
            };
            failures += 1;
            may_have_run |= error.may_have_run();
            // A stream that has begun cannot be sent again.
            let is_safe = (method.is_idempotent || !may_have_run) && sources.len() == streams;
            let next_try = now() + back_off(failures);
            let may_repeat = is_safe && error.kind().is_transient() && next_try < deadline;
            let Some(spare) = spare.filter(|_| may_repeat) else {
                let error = error.with_may_have_run(may_have_run);
                return Err(self.describe("the call of", method, error));
            };
            request = spare;
            tracing::debug!("{} will be called again: {error}", method.name);
            tokio::time::sleep_until(next_try.into()).await;
        }
    }

    async fn try_once(
        &self,
        mut request: EncodedRequest,
        sources: &mut Sources,
        deadline: Instant,
    ) -> Result<ReceivedReply, Error> {
        let mut destination = None;
        if let Some(region) = self.destination.as_ref().filter(|_| !request.is_one_way) {
            let time_left = deadline.saturating_duration_since(now());
            destination = Some(region.as_destination(time_left).await?);
        }
        request.destination = destination.as_ref().map(Destination::downgrade);
        let unsent = Unanswered::Unsent(Box::new(request));
        let replied = self.try_sessions(unsent, sources, deadline).await?;
        Ok(ReceivedReply { destination, ..replied })
    }

    /// Finds a session, and makes the call there, for as long as none has taken it.
    async fn try_sessions(
        &self,
        mut unanswered: Unanswered,
        sources: &mut Sources,
        deadline: Instant,
    ) -> Result<ReceivedReply, Error> {
        for _ in 0..MAX_SESSIONS_PER_CALL {
            let Unanswered::Unsent(request) = unanswered else { break };
            let session = self.find_session(deadline).await?;
            let now = now();
            let time_left = deadline.saturating_duration_since(now);
            match session.call(*request, sources, now, time_left).await {
                Ok((id, payload)) => {
                    return Ok(ReceivedReply { session, id, payload, destination: None });
                }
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
            Unanswered::Unsent(_) => keeps_closing(),
        })
    }

    async fn find_session(&self, deadline: Instant) -> Result<Arc<Session>, Error> {
        if let Some(session) = self.dialer.pick_session() {
            return Ok(session);
        }
        tokio::time::timeout_at(deadline.into(), self.dialer.pick_or_dial(self.in_back_off))
            .await
            .map_err(|_| self.too_late("the connection was not made"))?
    }

    fn too_late(&self, what: &str) -> Error {
        Error::new(ErrorKind::DeadlineExceeded, format_args!("{what} within {:?}", self.timeout))
    }

    #[cold]
    fn describe(&self, what: &str, method: &Signature, error: Error) -> Error {
        error.within(format_args!("{what} {} at {}", method.name, self.address()))
    }
}
