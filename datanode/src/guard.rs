//! What a user who holds only a token may ask of a datanode. `user` is `None` for a holder of the
//! secret, who may ask anything.

use std::sync::Arc;

use verbline_access::{Authority, BlockUse};
use verbline_protocol::{Addressee, BlockId, BlockToken, ErrorKind, FsError, FsResult};

use crate::store::Store;
use crate::turns::Slot;

pub(crate) struct Guard {
    pub store: Arc<Store>,
    /// `None` under `ipc.auth=none`.
    pub authority: Option<Arc<Authority>>,
}

fn denied(user: &str, why: &str) -> FsError {
    ErrorKind::PermissionDenied.because(format_args!("Permission denied: user={user} {why}"))
}

pub(crate) fn check_daemon(user: Option<&str>) -> FsResult<()> {
    user.map_or(Ok(()), |user| Err(denied(user, "holds a token, and only daemons may ask this")))
}

pub(crate) fn check_opener(user: Option<&str>, write: &Slot) -> FsResult<()> {
    match user {
        Some(user) if write.opener.get().is_none_or(|opener| opener != user) => {
            Err(denied(user, "has not opened this write"))
        }
        _ => Ok(()),
    }
}

impl Guard {
    pub fn check_addressee(&self, to: Addressee) -> FsResult<()> {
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

    /// Also checks the addressee.
    pub fn check_use(
        &self,
        user: Option<&str>,
        to: Addressee,
        block: BlockId,
        token: Option<&BlockToken>,
        asked: BlockUse<'_>,
    ) -> FsResult<()> {
        self.check_addressee(to)?;
        match (user, &self.authority) {
            (Some(user), Some(authority)) => {
                authority.check_block(to.cluster, user, block, token, asked)
            }
            _ => check_daemon(user),
        }
    }
}
