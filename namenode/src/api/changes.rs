//! Changes to names and attributes, and the opening of files. Each takes effect once, however often
//! its request comes.

use verbline_protocol::{
    Attributes, Block, ErrorKind, FileStatus, FsError, FsPath, FsResult, InodeId, Lease, NewFile,
    OpenedFile, RequestId,
};

use super::Api;
use super::arguments::{check_attributes, check_file, check_label, check_mode, check_new_names};
use crate::audit::AuditEvent;
use crate::caller::Caller;
use crate::core::{NamenodeState, between_slices};
use crate::namespace::{DeleteCheck, Plan, Subject};

pub(super) fn had_no_effect() -> FsError {
    ErrorKind::Other.because("the change had no effect")
}

/// HDFS has a call for each kind of attribute.
fn commands_for(new: &Attributes) -> impl Iterator<Item = &'static str> {
    let kinds = [
        ("setOwner", new.owner.is_some() || new.group.is_some()),
        ("setPermission", new.mode.is_some()),
        ("setTimes", new.modified_ms.is_some() || new.accessed_ms.is_some()),
        ("setReplication", new.replication.is_some()),
    ];
    kinds.into_iter().filter_map(|(command, is_set)| is_set.then_some(command))
}

impl Api {
    /// Carries out a change that `path` is the target of, and returns the inode concerned.
    pub(super) async fn change(
        &self,
        caller: &Caller,
        request: RequestId,
        path: &FsPath,
        plan: impl FnOnce(&NamenodeState, &Subject) -> Plan,
    ) -> FsResult<Option<InodeId>> {
        let user = self.subject(caller).await?;
        let plan = |state: &NamenodeState| {
            let action = plan(state, &user).map_err(|error| match error.kind() {
                ErrorKind::AnotherWriter => {
                    self.recover_if_abandoned(state, &user, path).unwrap_or(error)
                }
                _ => error,
            })?;
            check_new_names(caller, action.as_ref()).map(|()| action)
        };
        self.core.write_once(caller.own_request(request), plan).await
    }

    /// As [`Self::audit`], with the owner, group and mode that the change has left.
    pub(super) fn audit_change(
        &self,
        caller: &Caller,
        event: AuditEvent<'_>,
        outcome: FsResult<Option<InodeId>>,
    ) -> FsResult<Option<InodeId>> {
        let status = self.status_after(&outcome);
        self.audit(caller, AuditEvent { status: status.as_ref(), ..event }, outcome)
    }

    fn opened(&self, file: Option<InodeId>) -> FsResult<OpenedFile> {
        let lease_time = self.core.leases.soft_limit();
        Ok(OpenedFile { file: file.ok_or_else(had_no_effect)?, lease_time })
    }

    pub async fn make_directory(
        &self,
        caller: &Caller,
        request: RequestId,
        path: &FsPath,
        mode: u16,
        parents: bool,
    ) -> FsResult<()> {
        check_mode(mode)?;
        let made = self.change(caller, request, path, |state, user| {
            state.namespace.plan_directory(user, path, mode, parents)
        });
        self.audit_change(caller, AuditEvent::on("mkdirs", path.as_str()), made.await).map(drop)
    }

    pub async fn rename(
        &self,
        caller: &Caller,
        request: RequestId,
        from: &FsPath,
        to: &FsPath,
        overwrite: bool,
    ) -> FsResult<()> {
        let moved = self.change(caller, request, to, |state, user| {
            let action = state.namespace.plan_rename(user, from, to, overwrite)?;
            state.namespace.check_unprotected(&self.core.settings.protection, from)?;
            Ok(action)
        });
        let event = AuditEvent {
            destination: Some(to.as_str()),
            ..AuditEvent::on("rename", from.as_str())
        };
        self.audit_change(caller, event, moved.await).map(drop)
    }

    pub async fn concat(
        &self,
        caller: &Caller,
        request: RequestId,
        target: &FsPath,
        sources: &[FsPath],
    ) -> FsResult<()> {
        let joined = self.change(caller, request, target, |state, user| {
            state.namespace.plan_concat(user, target, sources)
        });
        let named = sources.iter().map(FsPath::as_str).collect::<Vec<_>>().join(", ");
        let named = format!("[{named}]");
        let event =
            AuditEvent { destination: Some(target.as_str()), ..AuditEvent::on("concat", &named) };
        self.audit_change(caller, event, joined.await).map(drop)
    }

    pub async fn delete(
        &self,
        caller: &Caller,
        request: RequestId,
        path: &FsPath,
        recursive: bool,
    ) -> FsResult<()> {
        let user = self.subject(caller).await?;
        let request = caller.own_request(request);
        let mut check = DeleteCheck::default();
        loop {
            let mut is_unfinished = false;
            let plan = |NamenodeState { namespace, recent, .. }: &NamenodeState| {
                let action = namespace.plan_delete(&user, path, recursive)?;
                namespace.check_unprotected(&self.core.settings.protection, path)?;
                is_unfinished = !check.advance(namespace, recent, &user, path)?;
                if is_unfinished {
                    return Err(ErrorKind::RetryLater.because("the tree is still being checked"));
                }
                Ok(action)
            };
            match self.core.write_once(request, plan).await.map(drop) {
                Err(error) if is_unfinished && error.kind() == ErrorKind::RetryLater => {}
                outcome => {
                    return self.audit(caller, AuditEvent::on("delete", path.as_str()), outcome);
                }
            }
            between_slices().await;
        }
    }

    pub async fn delete_inode(
        &self,
        caller: &Caller,
        request: RequestId,
        file: InodeId,
    ) -> FsResult<()> {
        let user = self.subject(caller).await?;
        let path = self.path_of(file);
        let plan = |state: &NamenodeState| state.namespace.plan_delete_inode(&user, file);
        let deleted = self.core.write_once(caller.own_request(request), plan).await;
        self.audit(caller, AuditEvent::on("delete", &path), deleted.map(drop))
    }

    pub async fn set_attributes(
        &self,
        caller: &Caller,
        request: RequestId,
        path: &FsPath,
        new: &Attributes,
    ) -> FsResult<()> {
        check_attributes(&self.core.settings, new)?;
        let user = self.subject_to_set(caller, new).await?;
        let plan = |state: &NamenodeState| state.namespace.plan_attributes(&user, path, new);
        let mut outcome = self.core.write_once(caller.own_request(request), plan).await;
        for command in commands_for(new) {
            outcome = self.audit_change(caller, AuditEvent::on(command, path.as_str()), outcome);
        }
        outcome.map(drop)
    }

    pub async fn create(
        &self,
        caller: &Caller,
        request: RequestId,
        path: &FsPath,
        file: NewFile,
    ) -> FsResult<OpenedFile> {
        check_file(&self.core.settings, &file)?;
        let file = NewFile { holder: caller.own_holder(&file.holder), ..file };
        let made = self.change(caller, request, path, |state, user| {
            state.namespace.plan_file(user, path, &file)
        });
        self.opened(self.audit_change(
            caller,
            AuditEvent::on("create", path.as_str()),
            made.await,
        )?)
    }

    pub async fn append(
        &self,
        caller: &Caller,
        request: RequestId,
        path: &FsPath,
        holder: &str,
    ) -> FsResult<(OpenedFile, FileStatus, Option<Block>)> {
        check_label("a lease's holder", holder)?;
        let holder = caller.own_holder(holder);
        let reopened = self.change(caller, request, path, |state, user| {
            let action = state.namespace.plan_append(user, path, &holder)?;
            self.core.leases.forget(InodeId(state.namespace.status(user, path)?.inode));
            Ok(action)
        });
        let file = self.audit(caller, AuditEvent::on("append", path.as_str()), reopened.await)?;
        let opened = self.opened(file)?;
        let describe = |NamenodeState { namespace, .. }: &NamenodeState| {
            let (file, _) = namespace.leased(&Lease { file: opened.file, holder })?;
            Ok((opened, namespace.describe(opened.file)?, file.blocks.last().copied()))
        };
        self.core.read(describe).await
    }
}
