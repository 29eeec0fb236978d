//! What passes between a server and the code that `#[service]` generates.

use std::pin::Pin;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Context;
use crate::Error;
use crate::codec::{self, Form, Payload, ReaderSlot, Shape, Sources};
use crate::machine::Method;

/// A set of methods that a server can run. [`#[service]`](crate::service) implements this for
/// the `…Server` type that it generates; it is not meant to be implemented by hand.
pub trait Service: Send + Sync + 'static {
    #[doc(hidden)]
    fn methods(&self) -> &'static [Method];

    /// Another handle to the same handler. Each connection has its own, so that calls on
    /// different connections share no reference count.
    #[doc(hidden)]
    fn share(&self) -> Arc<dyn Service>;

    /// The run of the method at that index in [`Self::methods`]. Nothing happens until it is
    /// polled.
    #[doc(hidden)]
    fn dispatch(self: Arc<Self>, method: usize, request: Request) -> Answering;
}

/// A call that has arrived whole.
#[expect(missing_debug_implementations, reason = "only generated code sees it")]
pub struct Request {
    pub(super) payload: Payload,
    pub(super) readers: Vec<ReaderSlot>,
    /// For a method that takes one.
    pub(super) context: Option<Box<Context>>,
    pub(super) message_size: usize,
    pub(super) nesting: usize,
}

/// Decodes the arguments, runs the handler, and encodes its reply.
#[expect(missing_debug_implementations, reason = "only generated code sees it")]
pub struct Answering(pub(super) Pin<Box<dyn Future<Output = HandlerAnswer> + Send>>);

pub(super) struct HandlerAnswer {
    pub reply: Result<Payload, Error>,
    /// The sources of the reply's streams.
    pub sources: Sources,
    /// Whether the reply is the service's own error.
    pub is_service_error: bool,
}

impl From<Error> for HandlerAnswer {
    fn from(error: Error) -> Self {
        Self { reply: Err(error), sources: Sources::new(), is_service_error: false }
    }
}

impl Request {
    /// The call's context.
    ///
    /// # Panics
    /// Unless the method has said that it takes one.
    pub fn context(&mut self) -> Context {
        *self.context.take().expect("a method that takes a context is given one")
    }

    /// Answers the call with `handler`.
    #[inline]
    pub fn answer<A, F, const IS_EVOLVABLE: bool>(
        self,
        names: Shape,
        handler: impl FnOnce(A) -> F + Send + 'static,
        is_error: impl FnOnce(&F::Output) -> bool + Send + 'static,
    ) -> Answering
    where
        A: Serialize + DeserializeOwned + Send,
        F: Future<Output: Serialize> + Send,
    {
        let Self { payload, readers, message_size, nesting, .. } = self;
        Answering(Box::pin(async move {
            let arguments = codec::decode::<A, IS_EVOLVABLE>(
                payload,
                &mut { readers },
                Form::Arguments(names),
                nesting,
            );
            let running = match arguments {
                Ok(arguments) => handler(arguments),
                Err(error) => return error.within("the server refused the arguments").into(),
            };
            let reply = running.await;
            let mut sources = Sources::new();
            let encoded =
                codec::encode::<_, IS_EVOLVABLE>(&reply, Form::Reply, message_size, &mut sources);
            let is_service_error = is_error(&reply);
            HandlerAnswer { reply: encoded.map_err(reply_not_sent), sources, is_service_error }
        }))
    }
}

#[cold]
pub(super) fn reply_not_sent(error: Error) -> Error {
    error.within("the server could not send the reply").with_may_have_run(true)
}
