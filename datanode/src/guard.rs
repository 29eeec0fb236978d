//! What a user who holds only a token may ask of a datanode.

use std::sync::Arc;

use verbline_access::{Authority, BlockUse};
use verbline_protocol::{Addressee, BlockId, BlockToken, ErrorKind, FsResult};

use crate::store::Store;

/// Who is calling, and what they have brought.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    /// `None` for a holder of the secret, who may ask anything.
    pub user: Option<&'a str>,
    pub to: Addressee,
    pub token: Option<&'a BlockToken>,
}

pub(crate) struct Guard {
    pub store: Arc<Store>,
    /// `None` under `ipc.auth=none`.
    pub authority: Option<Arc<Authority>>,
}

/// Refuses any `user` but a holder of the secret, for whom it is `None`.
pub(crate) fn check_daemon(user: Option<&str>) -> FsResult<()> {
    let Some(user) = user else { return Ok(()) };
    Err(ErrorKind::PermissionDenied.because(format_args!(
        "Permission denied: user={user} holds a token, and only daemons may ask this"
    )))
}

impl Guard {
    fn check_addressee(&self, to: Addressee) -> FsResult<()> {
        let store = &self.store;
        match store.cluster() {
            Some(cluster) if to == (Addressee { cluster, datanode: store.id }) => Ok(()),
            Some(cluster) => Err(ErrorKind::WrongDatanode.because(format_args!(
                "it is datanode {} of cluster {cluster}, not {} of cluster {}",
                store.id, to.datanode, to.cluster
            ))),
            None => Err(ErrorKind::WrongDatanode.because("it has not joined a cluster yet")),
        }
    }

    pub fn check_recovery(&self, caller: Caller<'_>) -> FsResult<()> {
        check_daemon(caller.user)?;
        self.check_addressee(caller.to)
    }

    pub fn check_use(
        &self,
        caller: Caller<'_>,
        block: BlockId,
        asked: BlockUse<'_>,
    ) -> FsResult<()> {
        let Caller { user, to, token } = caller;
        self.check_addressee(to)?;
        match (user, &self.authority) {
            (Some(user), Some(authority)) => {
                authority.check_block(to.cluster, user, block, token, asked)
            }
            _ => check_daemon(user),
        }
    }
}
