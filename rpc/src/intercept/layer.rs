//! tower's layers as interceptors.

use std::future::poll_fn;
use std::task::{Context, Poll};

use tower_layer::Layer;
use tower_service::Service;

use super::{Call, Interceptor, Next, Reply, Replying, from_fn};
use crate::{Error, ErrorKind};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

impl<End> Service<Call<End>> for Next {
    type Response = Reply;
    type Error = Error;
    type Future = Replying;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<End>) -> Replying {
        self.run(call)
    }
}

/// The layer is applied once, and each call gets a clone of its service.
pub(crate) fn from_layer<End: Send + 'static, S>(
    layer: impl Layer<Next, Service = S>,
) -> Interceptor<End>
where
    S: Service<Call<End>, Response = Reply, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    let service = layer.layer(Next(()));
    from_fn(move |call, _| {
        let mut service = service.clone();
        async move {
            poll_fn(|context| service.poll_ready(context)).await.map_err(into_error)?;
            service.call(call).await.map_err(into_error)
        }
    })
}

fn into_error(error: impl Into<BoxError>) -> Error {
    match error.into().downcast() {
        Ok(ours) => *ours,
        Err(other) => Error::new(ErrorKind::Refused, other),
    }
}
