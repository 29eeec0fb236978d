//! Changes to names and attributes. Like HDFS's, some answer `false` instead of failing.

use verbline_hadoop::Outcome;
use verbline_hadoop::messages::{
    Concat, Delete, Flag, Mkdirs, Rename, SetOwner, SetPermission, SetReplication, SetTimes,
};
use verbline_protocol::ErrorKind::{self, AlreadyExists, IsDirectory, NotFound, OwnSubtree};
use verbline_protocol::{Attributes, FsPath, FsResult};

use super::HadoopCall;
use super::retry::with_retries;

/// A success as `true`, and errors of the kinds in `mean_false` as `false`.
pub(super) fn flag(result: FsResult<()>, mean_false: &[ErrorKind]) -> Outcome<Flag> {
    match result {
        Err(error) if !mean_false.contains(&error.kind()) => Err(error.into()),
        result => Ok(Flag { value: result.is_ok() }),
    }
}

/// Reports a directory in the way of a file as a name that is taken. Java would otherwise throw
/// `FileNotFoundException`.
pub(super) fn as_taken<T>(result: FsResult<T>) -> FsResult<T> {
    result.map_err(|error| match error.kind() {
        IsDirectory => AlreadyExists.because(error),
        _ => error,
    })
}

/// Java's -1 leaves a time as it is.
fn time_ms(given: u64) -> Option<u64> {
    (given != u64::MAX).then_some(given)
}

impl HadoopCall<'_> {
    pub(super) async fn make_directory(&self, asked: Mkdirs) -> Outcome<Flag> {
        let Self { api, caller, request, .. } = self;
        let path = FsPath::new(&asked.path)?;
        let mode = asked.permission.to_own();
        match with_retries(|| api.make_directory(caller, *request, &path, mode, asked.parents))
            .await
        {
            Err(error) if error.kind() == AlreadyExists && !asked.parents => {
                let is_directory = self.own_status(&asked.path).await?.is_directory;
                flag(if is_directory { Ok(()) } else { Err(error) }, &[])
            }
            made => flag(made, &[]),
        }
    }

    pub(super) async fn rename_or_move_into(&self, asked: Rename) -> Outcome<Flag> {
        let from = FsPath::new(&asked.from)?;
        let to = FsPath::new(&asked.to)?;
        let moved =
            with_retries(|| self.api.rename_or_move_into(&self.caller, self.request, &from, &to));
        flag(moved.await, &[NotFound, AlreadyExists, OwnSubtree])
    }

    pub(super) async fn rename(&self, asked: Rename) -> Outcome<()> {
        let from = FsPath::new(&asked.from)?;
        let to = FsPath::new(&asked.to)?;
        let rename = || self.api.rename(&self.caller, self.request, &from, &to, asked.overwrite);
        Ok(as_taken(with_retries(rename).await)?)
    }

    pub(super) async fn delete(&self, asked: Delete) -> Outcome<Flag> {
        let path = FsPath::new(&asked.path)?;
        if path.names().next().is_none() {
            if asked.recursive || self.own_status("/").await?.entries == 0 {
                return Ok(Flag { value: false });
            }
            return Err(ErrorKind::NotEmpty.because("/ is not empty").into());
        }
        let delete = || self.api.delete(&self.caller, self.request, &path, asked.recursive);
        flag(with_retries(delete).await, &[NotFound])
    }

    pub(super) async fn concat(&self, asked: Concat) -> Outcome<()> {
        let target = FsPath::new(&asked.target)?;
        let sources = asked.sources.into_iter().map(FsPath::try_from);
        let sources: Vec<_> = sources.collect::<FsResult<_>>()?;
        Ok(with_retries(|| self.api.concat(&self.caller, self.request, &target, &sources)).await?)
    }

    async fn set(&self, path: &str, new: Attributes) -> FsResult<()> {
        let path = FsPath::new(path)?;
        with_retries(|| self.api.set_attributes(&self.caller, self.request, &path, &new)).await
    }

    pub(super) async fn set_mode(&self, asked: SetPermission) -> Outcome<()> {
        let mode = Some(asked.permission.to_own());
        Ok(self.set(&asked.path, Attributes { mode, ..Attributes::default() }).await?)
    }

    pub(super) async fn set_owner(&self, asked: SetOwner) -> Outcome<()> {
        // Go's client sends an empty name for one that is to stay.
        let owner = asked.owner.filter(|name| !name.is_empty());
        let group = asked.group.filter(|name| !name.is_empty());
        Ok(self.set(&asked.path, Attributes { owner, group, ..Attributes::default() }).await?)
    }

    pub(super) async fn set_times(&self, asked: SetTimes) -> Outcome<()> {
        let modified_ms = time_ms(asked.modified_ms);
        let accessed_ms = time_ms(asked.accessed_ms);
        let new = Attributes { modified_ms, accessed_ms, ..Attributes::default() };
        Ok(self.set(&asked.path, new).await?)
    }

    pub(super) async fn set_replication(&self, asked: SetReplication) -> Outcome<Flag> {
        let replication = Some(asked.replication.try_into().unwrap_or(u16::MAX));
        let new = Attributes { replication, ..Attributes::default() };
        flag(self.set(&asked.path, new).await, &[NotFound, IsDirectory])
    }
}
