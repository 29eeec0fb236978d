//! The handle to a cluster: how it connects, and whom it acts as.

use std::fmt;
use std::sync::Arc;

use verbline_access::client_endpoint;
use verbline_conf::Config;
use verbline_protocol::{Failure, Origin, StatedUser};
use verbline_rpc::{ConnectionInfo, Endpoint};

#[cfg(doc)]
use crate::ErrorKind;
use crate::Result;
use crate::context::ClientContext;

/// A connection to a cluster. Clones share it.
///
/// Paths are absolute. A change is on the disks of most namenodes when its method returns. While
/// none is active, methods keep trying for `dfs.client.retry.time`, and a change still takes
/// effect only once. If a method's future is dropped, its change may or may not have been made.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<ClientContext>);

impl Client {
    /// Connects to the namenode that `config` names.
    ///
    /// A token in `HADOOP_TOKEN`, `HADOOP_TOKEN_FILE_LOCATION` or `ipc.token.file` decides the
    /// user. With none, it needs the secret, and acts as `HADOOP_USER_NAME` or else as the login
    /// name.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidArgument`] for a bad setting, [`ErrorKind::PermissionDenied`] for a
    /// wrong secret or token, or [`ErrorKind::Unavailable`] if the namenode stays out of reach for
    /// `dfs.client.retry.time`.
    pub async fn from_config(config: &Config) -> Result<Self> {
        Self::with_endpoint(config, client_endpoint(config)?).await
    }

    /// As [`Self::from_config`], but on an endpoint that the program has already, and so with
    /// the secret or the token of that.
    ///
    /// # Errors
    /// As [`Self::from_config`].
    pub async fn with_endpoint(config: &Config, endpoint: Endpoint) -> Result<Self> {
        let client = Self::unconnected(config, endpoint)?;
        client.await_namenode().await?;
        Ok(client)
    }

    async fn await_namenode(&self) -> Result<()> {
        let mut retries = self.0.retry_budget();
        let mut has_warned = self.0.retry_time.is_zero();
        while let Err(Failure { verdict, cause }) = self.0.namenodes.leader().await {
            if !verdict.is_transient() {
                return Err(cause);
            }
            if !has_warned {
                has_warned = true;
                tracing::warn!(
                    "waiting for the namenode, for up to {:?} (dfs.client.retry.time): {cause}",
                    self.0.retry_time
                );
            }
            retries.pause_or(cause).await?;
        }
        Ok(())
    }

    /// A client that connects at its first call. It must be made within a runtime.
    #[doc(hidden)]
    pub fn unconnected(config: &Config, endpoint: Endpoint) -> Result<Self> {
        Ok(Self(Arc::new(ClientContext::new(config, endpoint)?)))
    }

    /// The same connections, acting as another user. The cluster takes any name from a holder of
    /// the secret, and refuses the calls of a token's holder who gives another than the token's.
    #[must_use]
    pub fn as_user(&self, user: &str) -> Self {
        self.with_stated_user(StatedUser { user: user.to_owned(), ..self.0.stated_user })
    }

    /// For a door that has authenticated `user` itself.
    #[doc(hidden)]
    #[must_use]
    pub fn relaying(&self, user: &str, origin: Origin) -> Self {
        self.with_stated_user(StatedUser { user: user.to_owned(), relayed: Some(origin) })
    }

    fn with_stated_user(&self, stated_user: StatedUser) -> Self {
        Self(Arc::new(ClientContext { stated_user, ..ClientContext::clone(&self.0) }))
    }

    /// The same connections, with this in the place of the process's id and host.
    #[doc(hidden)]
    #[must_use]
    pub fn with_writer_name(&self, name: &str) -> Self {
        Self(Arc::new(ClientContext {
            writer_name: name.to_owned(),
            ..ClientContext::clone(&self.0)
        }))
    }

    /// The same connections, for readers that take damaged bytes where no replica has sound ones.
    #[doc(hidden)]
    #[must_use]
    pub fn taking_damaged_bytes(&self) -> Self {
        Self(Arc::new(ClientContext { takes_damaged_bytes: true, ..ClientContext::clone(&self.0) }))
    }

    /// The user who owns what this client makes.
    pub fn user(&self) -> &str {
        &self.0.stated_user.user
    }

    /// The connection to the active namenode, with its transport.
    ///
    /// # Errors
    /// If the namenode cannot be reached.
    pub async fn connection_info(&self) -> Result<ConnectionInfo> {
        let leader = self.0.namenodes.leader().await.map_err(|failure| failure.cause)?;
        Ok(leader.connection().info().await?)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Client")
            .field("namenodes", &self.0.namenodes.addresses())
            .finish_non_exhaustive()
    }
}
