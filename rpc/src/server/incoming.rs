//! A call on its way through a server's interceptors.

use std::sync::Arc;

use super::Context;
use super::request::{Answering, HandlerAnswer, Request};
use crate::intercept::{CallDetails, InterceptorChain};
use crate::{Call, ConnectionInfo, Reply};

/// Marks a [`Call`] as one that a server has received.
#[derive(Debug)]
pub struct Incoming(Context);

impl Call<Incoming> {
    /// The caller's address, and the transport that it uses.
    pub fn peer(&self) -> &ConnectionInfo {
        self.end.0.peer()
    }

    /// Leaves a value, such as the caller's name, for [`Context::extension`]. No peer can set one.
    pub fn set_extension<T: Send + Sync + 'static>(&mut self, value: T) {
        self.end.0.extensions.push(Arc::new(value));
    }

    /// The value of this type that an earlier interceptor has left.
    pub fn extension<T: 'static>(&self) -> Option<&T> {
        self.end.0.extension()
    }
}

/// Runs the interceptors, and inside them the handler that `dispatch` makes.
pub(super) fn intercepted(
    chain: InterceptorChain<Incoming>,
    method: &'static str,
    mut request: Request,
    dispatch: impl FnOnce(Request) -> Answering + Send + 'static,
) -> Answering {
    let context = request.context();
    let details =
        CallDetails { method, deadline: context.deadline, metadata: context.metadata.clone() };
    let finish = move |Incoming(context), metadata| async move {
        let peer = context.peer().peer_addr;
        request.context = Some(Box::new(Context { metadata, ..context }));
        let answer = dispatch(request).0.await;
        let is_service_error = answer.is_service_error;
        match answer.reply {
            Ok(_) => Ok(Reply::new(answer, is_service_error, peer)),
            Err(error) => Err(error),
        }
    };
    Answering(Box::pin(async move {
        let reply = chain.run(details, Incoming(context), finish).await;
        reply.and_then(Reply::into_content).unwrap_or_else(HandlerAnswer::from)
    }))
}
