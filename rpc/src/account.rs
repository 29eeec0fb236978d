//! Clients that hold a key of their own, and not the server's secret.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::{Error, ErrorKind, Secret};

/// The bytes of an identity, which must fit the smallest `ipc.limits.handshake-size`.
pub(crate) const MAX_IDENTITY: usize = 512;

/// Finds the account of an identity, or says why there is none.
pub(crate) type Accounts = Arc<dyn Fn(&[u8]) -> Result<Account, String> + Send + Sync>;

type AccountEnd = Pin<Box<dyn Future<Output = String> + Send>>;

/// What a server knows of a client that has [a key of its own](crate::EndpointBuilder::client_key);
/// see [`ServerBuilder::accounts`](crate::ServerBuilder::accounts).
pub struct Account {
    pub(crate) name: Arc<str>,
    pub(crate) key: Secret,
    end: Option<AccountEnd>,
}

impl Account {
    /// Whoever proves `key` is known to handlers by [`name`](crate::Context::client_name).
    pub fn new(name: impl Into<Arc<str>>, key: Secret) -> Self {
        Self { name: name.into(), key, end: None }
    }

    /// Ends the connection once `end` completes, as when the key expires or is revoked. If it has
    /// by the time that the client has proved its key, the client is refused.
    ///
    /// Either way, the client gets [`AuthenticationFailed`](ErrorKind::AuthenticationFailed), with
    /// the text that `end` gives.
    #[must_use]
    pub fn until(self, end: impl Future<Output = String> + Send + 'static) -> Self {
        Self { end: Some(Box::pin(end)), ..self }
    }

    /// Why the account has ended. It is ready only once.
    pub(crate) fn poll_end(&mut self, context: &mut Context<'_>) -> Poll<Error> {
        let Some(end) = &mut self.end else { return Poll::Pending };
        let reason = std::task::ready!(end.as_mut().poll(context));
        self.end = None;
        Poll::Ready(Error::new(ErrorKind::AuthenticationFailed, reason))
    }

    pub(crate) fn check_not_ended(&mut self) -> Result<(), Error> {
        match self.poll_end(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(cause) => Err(cause),
            Poll::Pending => Ok(()),
        }
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Account").field("name", &self.name).finish_non_exhaustive()
    }
}

/// What a client presents in the place of the shared secret.
#[derive(Debug, Clone)]
pub(crate) struct ClientKey {
    pub identity: Vec<u8>,
    pub key: Secret,
}
