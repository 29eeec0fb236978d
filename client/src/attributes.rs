//! Owners, modes, times and replication.

use std::time::SystemTime;

use verbline_protocol::{Attributes, FsPath};

use crate::{Client, ErrorKind, Result};

impl Client {
    async fn set_attributes(&self, path: &str, new: Attributes) -> Result<()> {
        let new = &new;
        let context = &self.0;
        let path = &FsPath::new(path)?;
        let change = &self.0.new_change();
        context
            .ask_to_change(|leader| async move {
                leader.files.set_attributes(change.clone(), path.clone(), new.clone()).await
            })
            .await
    }

    /// Changes how many replicas a file's blocks should have. The datanodes copy or delete
    /// replicas afterwards, in their own time.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`], [`ErrorKind::IsDirectory`] or [`ErrorKind::InvalidArgument`], among
    /// others.
    pub async fn set_replication(&self, path: &str, replication: u16) -> Result<()> {
        self.set_attributes(
            path,
            Attributes { replication: Some(replication), ..Attributes::default() },
        )
        .await
    }

    /// Sets the permission bits and the sticky bit.
    ///
    /// # Errors
    /// [`ErrorKind::PermissionDenied`] unless the user is the owner or a superuser, among others.
    pub async fn set_mode(&self, path: &str, mode: u16) -> Result<()> {
        self.set_attributes(path, Attributes { mode: Some(mode), ..Attributes::default() }).await
    }

    /// Sets the owner, the group, or both.
    ///
    /// # Errors
    /// [`ErrorKind::PermissionDenied`] unless the user is a superuser, or is the owner and picks
    /// one of their own groups.
    pub async fn set_owner(
        &self,
        path: &str,
        owner: Option<&str>,
        group: Option<&str>,
    ) -> Result<()> {
        self.set_attributes(
            path,
            Attributes {
                owner: owner.map(Into::into),
                group: group.map(Into::into),
                ..Attributes::default()
            },
        )
        .await
    }

    /// Sets the time of the last change, of the last access, or both, to the millisecond.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidArgument`] for a time before 1970, among others.
    pub async fn set_times(
        &self,
        path: &str,
        modified: Option<SystemTime>,
        accessed: Option<SystemTime>,
    ) -> Result<()> {
        let in_ms = |time: SystemTime| {
            let since = time
                .duration_since(SystemTime::UNIX_EPOCH)
                .ok()
                .and_then(|since| since.as_millis().try_into().ok());
            since
                .ok_or_else(|| ErrorKind::InvalidArgument.because("a time must not be before 1970"))
        };
        let modified_ms = modified.map(in_ms).transpose()?;
        let accessed_ms = accessed.map(in_ms).transpose()?;
        self.set_attributes(path, Attributes { modified_ms, accessed_ms, ..Attributes::default() })
            .await
    }

    /// Succeeds if the user has all of `rights`, the sum of 4 to read, 2 to write and 1 to execute.
    ///
    /// # Errors
    /// [`ErrorKind::PermissionDenied`] or [`ErrorKind::NotFound`], among others.
    pub async fn check_access(&self, path: &str, rights: u8) -> Result<()> {
        let context = &self.0;
        let path = &FsPath::new(path)?;
        context
            .ask(|leader| async move {
                leader.files.check_access(context.stated_user.clone(), path.clone(), rights).await
            })
            .await
    }
}
