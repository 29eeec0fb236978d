//! The namenode's operations, whichever door a call has come by. Permissions, leases, retries and
//! the audit log are all behind this.
//!
//! Each does what the method of its name in [`Files`](verbline_protocol::Files) or
//! [`Admin`](verbline_protocol::Admin) says.

mod admin;
mod arguments;
mod changes;
mod datanodes;
mod hadoop;
mod lease_recovery;
mod locations;
mod queries;
mod writing;

use std::sync::Arc;

use verbline_protocol::{Attributes, ErrorKind, FileStatus, FsResult, InodeId};

use self::arguments::check_label;
use crate::audit::AuditEvent;
use crate::caller::Caller;
use crate::core::{Core, NamenodeState};
use crate::namespace::Subject;

/// Entries or blocks in one reply.
const PAGE: usize = 1000;

#[derive(Clone)]
pub(crate) struct Api {
    core: Arc<Core>,
}

impl Api {
    pub fn new(core: &Arc<Core>) -> Self {
        Self { core: Arc::clone(core) }
    }

    async fn subject(&self, caller: &Caller) -> FsResult<Subject> {
        check_label("a user's name", &caller.user)?;
        self.core.users.identify(caller.user.clone()).await
    }

    /// Owners, groups and modes must still hold when permissions are turned on again, so a change
    /// to them is always checked, as in HDFS.
    async fn subject_to_set(&self, caller: &Caller, new: &Attributes) -> FsResult<Subject> {
        if new.owner.is_none() && new.group.is_none() && new.mode.is_none() {
            return self.subject(caller).await;
        }
        check_label("a user's name", &caller.user)?;
        self.core.users.identify_strictly(caller.user.clone()).await
    }

    async fn read_as<T>(
        &self,
        caller: &Caller,
        query: impl FnOnce(&NamenodeState, &Subject) -> FsResult<T>,
    ) -> FsResult<T> {
        let subject = self.subject(caller).await?;
        self.core.read(|state| query(state, &subject)).await
    }

    /// Writes `outcome` to the audit log, and passes it on. As in HDFS, only a success or a lack of
    /// permission makes a line.
    fn audit<T>(
        &self,
        caller: &Caller,
        event: AuditEvent<'_>,
        outcome: FsResult<T>,
    ) -> FsResult<T> {
        match &outcome {
            Err(error) if error.kind() != ErrorKind::PermissionDenied => {}
            _ => self.write_audit_line(caller, event, outcome.is_ok()),
        }
        outcome
    }

    fn write_audit_line(&self, caller: &Caller, event: AuditEvent<'_>, is_allowed: bool) {
        self.core.audit(Some(&caller.user), caller.origin, event, is_allowed);
    }

    /// For the audit log.
    fn path_of(&self, inode: InodeId) -> String {
        let path = self.core.peek(|state| state.namespace.path_of(inode));
        if path.is_empty() { "/".into() } else { path }
    }

    /// For the audit log.
    fn status_after(&self, change: &FsResult<Option<InodeId>>) -> Option<FileStatus> {
        let inode = (*change.as_ref().ok()?)?;
        self.core.peek(|state| state.namespace.describe(inode)).ok()
    }
}
