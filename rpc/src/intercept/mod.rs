//! Code of the application's own around every call, at a client or at a server.

mod layer;
mod refusal;

use std::any::Any;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

pub(crate) use self::layer::from_layer;
use crate::metadata::Metadata;
use crate::{Error, ErrorKind};

type Replying = BoxFuture<'static, Result<Reply, Error>>;
pub(crate) type Interceptor<End> = Arc<dyn Fn(Call<End>) -> Replying + Send + Sync>;
/// What follows the last interceptor.
type Finish<End> = Box<dyn FnOnce(End, Metadata) -> Replying + Send>;

/// A call as an interceptor sees it: a `Call<`[`Incoming`](crate::Incoming)`>` at a server, and a
/// `Call<`[`Outgoing`](crate::Outgoing)`>` at a client.
///
/// An interceptor is an async function of the call and [`Next`]. It passes the call on with
/// [`Next::run`], or returns [`Error::refused`] instead.
///
/// ```
/// use verbline_rpc::{Call, Error, Next, Reply};
///
/// /// Fits either end.
/// async fn timed<End>(call: Call<End>, next: Next) -> Result<Reply, Error> {
///     let method = call.method();
///     let start = std::time::Instant::now();
///     let reply = next.run(call).await;
///     println!("{method} took {:?}", start.elapsed());
///     reply
/// }
///
/// # fn main() -> Result<(), Error> {
/// let endpoint = verbline_rpc::Endpoint::builder().build()?;
/// let server = endpoint.server().intercept(timed);
/// let connection = endpoint.connect_lazy("node1:9000").with_interceptor(timed);
/// # Ok(())
/// # }
/// ```
pub struct Call<End> {
    details: CallDetails,
    pub(crate) end: End,
    chain: InterceptorChain<End>,
    /// How many of its interceptors have had the call.
    passed: usize,
    /// The lock only makes the call `Sync`.
    finish: Mutex<Finish<End>>,
}

/// What both ends know of a call.
pub(crate) struct CallDetails {
    pub method: &'static str,
    pub deadline: Instant,
    pub metadata: Metadata,
}

impl<End> Call<End> {
    /// Such as `store.get`.
    pub fn method(&self) -> &'static str {
        self.details.method
    }

    /// When the caller stops waiting.
    pub fn deadline(&self) -> Instant {
        self.details.deadline
    }

    /// The value of a key of the call's metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.details.metadata.get(key)
    }

    /// Sets a key, for later interceptors and the handler.
    pub fn set_metadata(&mut self, key: &str, value: &str) {
        self.details.metadata = self.details.metadata.with(key, value);
    }
}

impl<End> fmt::Debug for Call<End> {
    /// Without the metadata, which may hold a token.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Call").field("method", &self.method()).finish_non_exhaustive()
    }
}

/// The interceptors after this one, and then the network or the handler. It is also the
/// `tower::Service` that a layer wraps.
#[derive(Debug, Clone, Copy)]
pub struct Next(());

impl Next {
    /// Passes the call on. Dropping the future cancels the call, and at a server drops its handler.
    ///
    /// # Errors
    /// As the call.
    pub fn run<End>(self, mut call: Call<End>) -> BoxFuture<'static, Result<Reply, Error>> {
        let chain = call.chain.clone();
        let Some(interceptor) = chain.0.get(call.passed) else {
            return call.finish.into_inner()(call.end, call.details.metadata);
        };
        call.passed += 1;
        interceptor(call)
    }
}

/// A call's reply, which an interceptor returns to pass it on.
pub struct Reply {
    /// The value at a client, and its encoding at a server.
    content: Box<dyn Any + Send>,
    is_service_error: bool,
    peer_addr: SocketAddr,
}

impl Reply {
    pub(crate) fn new(content: impl Any + Send, is_service_error: bool, peer: SocketAddr) -> Self {
        Self { content: Box::new(content), is_service_error, peer_addr: peer }
    }

    /// Whether the handler has returned an `Err` of the service's own.
    pub fn is_service_error(&self) -> bool {
        self.is_service_error
    }

    /// The other end. At a client with several servers, it is the one that has answered.
    pub fn peer_addr(&self) -> SocketAddr {
        self.peer_addr
    }

    pub(crate) fn into_content<T: Any>(self) -> Result<T, Error> {
        let content = self.content.downcast().map_err(|_| {
            Error::new(ErrorKind::Other, "an interceptor returned the reply of another call")
                .with_may_have_run(true)
        })?;
        Ok(*content)
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Reply")
            .field("is_service_error", &self.is_service_error)
            .finish_non_exhaustive()
    }
}

pub(crate) fn from_fn<End, F>(
    interceptor: impl Fn(Call<End>, Next) -> F + Send + Sync + 'static,
) -> Interceptor<End>
where
    F: Future<Output = Result<Reply, Error>> + Send + 'static,
{
    Arc::new(move |call| Box::pin(interceptor(call, Next(()))))
}

/// One or more interceptors, the outermost first.
pub(crate) struct InterceptorChain<End>(Arc<[Interceptor<End>]>);

impl<End> Clone for InterceptorChain<End> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<End: 'static> InterceptorChain<End> {
    pub fn extended(chain: Option<&Self>, innermost: Interceptor<End>) -> Self {
        let outer = chain.iter().flat_map(|chain| chain.0.iter().cloned());
        Self(outer.chain([innermost]).collect())
    }

    /// A clone with a reference count of its own.
    pub fn share(&self) -> Self {
        Self(self.0.to_vec().into())
    }

    /// Whatever error an interceptor returns, it says truly whether the call may have run.
    pub async fn run<F>(
        self,
        details: CallDetails,
        end: End,
        finish: impl FnOnce(End, Metadata) -> F + Send + 'static,
    ) -> Result<Reply, Error>
    where
        F: Future<Output = Result<Reply, Error>> + Send + 'static,
    {
        let may_have_run = Arc::new(AtomicBool::new(false));
        let inner_may_have_run = Arc::clone(&may_have_run);
        let finish: Finish<End> = Box::new(move |end, metadata| {
            inner_may_have_run.store(true, Ordering::SeqCst);
            let replying = finish(end, metadata);
            let note = move |error: &Error| {
                inner_may_have_run.store(error.may_have_run(), Ordering::SeqCst)
            };
            Box::pin(async move { replying.await.inspect_err(note) })
        });
        let call = Call { details, end, chain: self, passed: 0, finish: Mutex::new(finish) };
        let reply = Next(()).run(call).await;
        reply.map_err(|error| error.with_may_have_run(may_have_run.load(Ordering::SeqCst)))
    }
}
