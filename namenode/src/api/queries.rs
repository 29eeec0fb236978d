//! Questions about files and directories.

use verbline_protocol::{
    ErrorKind, FileStatus, FsPath, FsResult, InodeId, Page, ServerDefaults, Summary,
};

use super::{Api, PAGE};
use crate::audit::AuditEvent;
use crate::caller::Caller;
use crate::namespace::Rights;

impl Api {
    pub fn server_defaults(&self) -> ServerDefaults {
        self.core.settings.defaults.clone()
    }

    pub async fn status(&self, caller: &Caller, path: &FsPath) -> FsResult<FileStatus> {
        let status = self.read_as(caller, |state, user| state.namespace.status(user, path)).await;
        let event = AuditEvent::on("getfileinfo", path.as_str());
        // That a name is free is an answer too.
        if status.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            self.write_audit_line(caller, event, true);
        }
        self.audit(caller, event, status)
    }

    pub async fn list(
        &self,
        caller: &Caller,
        path: &FsPath,
        after: &str,
    ) -> FsResult<Page<FileStatus>> {
        let page =
            self.read_as(caller, |state, user| state.namespace.list(user, path, after, PAGE));
        self.audit(caller, AuditEvent::on("listStatus", path.as_str()), page.await)
    }

    pub async fn list_inode(
        &self,
        caller: &Caller,
        directory: InodeId,
        after: &str,
    ) -> FsResult<Page<FileStatus>> {
        let path = self.path_of(directory);
        let page = self.read_as(caller, |state, user| {
            state.namespace.list_inode(user, directory, after, PAGE)
        });
        self.audit(caller, AuditEvent::on("listStatus", &path), page.await)
    }

    pub async fn summarize(&self, caller: &Caller, path: &FsPath) -> FsResult<Summary> {
        let summary = self.count_in_slices(caller, path).await;
        self.audit(caller, AuditEvent::on("contentSummary", path.as_str()), summary)
    }

    async fn count_in_slices(&self, caller: &Caller, path: &FsPath) -> FsResult<Summary> {
        let user = self.subject(caller).await?;
        let mut walk = self.core.read(|state| state.namespace.begin_summary(&user, path)).await?;
        loop {
            let slice = self.core.read(|state| state.namespace.summarize(&mut walk, &user, path));
            if let Some(summary) = slice.await? {
                return Ok(summary);
            }
            tokio::task::yield_now().await;
        }
    }

    pub async fn check_access(&self, caller: &Caller, path: &FsPath, rights: u8) -> FsResult<()> {
        let rights = Rights::new(rights)
            .ok_or_else(|| ErrorKind::InvalidArgument.because("rights are a number from 0 to 7"))?;
        let reached = self.read_as(caller, |state, user| state.namespace.reach(user, path, rights));
        self.audit(caller, AuditEvent::on("checkAccess", path.as_str()), reached.await.map(drop))
    }
}
