//! CREATE, at a datanode. One that fails leaves the namespace's files as they were.
//!
//! An upload goes to a hidden file, which takes the real name when it is whole. But a stream to a
//! free name is written in place, as in HDFS: its writer may use that name while the file is open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use tokio::time::sleep;
use verbline_client::{Client, CreateOptions, Error, ErrorKind, FileStatus, FileWriter};

use super::exception::Outcome;
use super::request::Request;
use super::upload::{WRITE, check_whole, is_stream, receive, to_its_end};
use crate::site::Site;

/// Hadoop's flags for a new file. All but the first two are hints.
const FLAGS: &[&str] = &[
    "CREATE",
    "OVERWRITE",
    "SYNC_BLOCK",
    "LAZY_PERSIST",
    "NEW_BLOCK",
    "NO_LOCAL_WRITE",
    "NO_LOCAL_RACK",
    "SHOULD_REPLICATE",
    "IGNORE_CLIENT_LOCALITY",
];
/// A replacement is private until it is whole, since the old file's mode may change meanwhile.
const PRIVATE: u16 = 0o600;
/// How long the removal of a broken upload is tried, in safe mode or with the namenode away.
const CLEAN_UP_TIME: Duration = Duration::from_secs(3600);
const CLEAN_UP_PAUSE: Duration = Duration::from_secs(1);

/// What a request asks for.
pub(super) struct Creation {
    options: CreateOptions,
    mode: u16,
    overwrites: bool,
    /// The file that has the name now.
    old: Option<FileStatus>,
}

impl Creation {
    /// The directory that the file would be made in is checked by making it.
    pub async fn check(request: &Request) -> Outcome<Self> {
        check_whole(request)?;
        let flags = request.flags("createflag", FLAGS)?;
        let has_flag = |name| flags.iter().any(|flag| flag == name);
        let overwrites = request.switch("overwrite", false)? || has_flag("OVERWRITE");
        let must_exist = has_flag("OVERWRITE") && !has_flag("CREATE");
        let mode = request.mode(0o644)?;
        let mut options = CreateOptions::new().parents(request.switch("createparent", true)?);
        if let Some(replicas) = request.number("replication")? {
            options = options.replication(replicas);
        }
        if let Some(bytes) = request.number("blocksize")? {
            options = options.block_size(bytes);
        }

        let Request { client, path, .. } = request;
        let taken = |how| ErrorKind::AlreadyExists.because(format!("{path} already exists{how}"));
        let old = match client.status(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound && !must_exist => None,
            Err(error) => return Err(error.into()),
            Ok(status) if status.is_directory => return Err(taken(" as a directory").into()),
            Ok(_) if !overwrites => return Err(taken("").into()),
            Ok(status) => {
                client.check_access(path, WRITE).await?;
                Some(status)
            }
        };
        Ok(Self { options, mode, overwrites, old })
    }

    async fn write_in_place(&self, site: &Site, request: &Request, body: Body) -> Outcome<()> {
        let options = self.options.clone().mode(self.mode).overwrite(self.overwrites);
        let (writer, inode) = request.client.create_inode(&request.path, options).await?;
        let filled = fill(site, request, body, writer).await;
        if filled.is_err() {
            discard(site, request, Leftover::Anywhere(inode)).await;
        }
        filled
    }

    async fn write_hidden(
        &self,
        site: &Site,
        request: &Request,
        body: Body,
        hidden: &str,
    ) -> Outcome<()> {
        let mode = if self.old.is_some() { PRIVATE } else { self.mode };
        let options = self.options.clone().mode(mode);
        let (writer, inode) = request.client.create_inode(hidden, options).await?;
        if let Err(error) = fill(site, request, body, writer).await {
            discard(site, request, Leftover::Anywhere(inode)).await;
            return Err(error);
        }
        let Err(error) = self.reveal(request, hidden).await else { return Ok(()) };
        if error.kind() == ErrorKind::NotFound {
            discard(site, request, Leftover::Anywhere(inode)).await;
            return Err(error.within("the upload's directory has gone").into());
        }
        // A rename whose answer was lost may have happened, and then the file must stay.
        discard(site, request, Leftover::At(hidden.to_owned())).await;
        Err(error.into())
    }

    /// Gives a whole file its mode and its name.
    async fn reveal(&self, request: &Request, hidden: &str) -> verbline_client::Result<()> {
        let Request { client, path, .. } = request;
        if let Some(old) = &self.old {
            client.set_mode(hidden, self.final_mode(request, old).await?).await?;
        }
        if self.overwrites {
            client.replace(hidden, path).await
        } else {
            client.rename(hidden, path).await
        }
    }

    /// A mode that is set during an upload lands on the old file, but is meant for the new one.
    async fn final_mode(
        &self,
        request: &Request,
        old: &FileStatus,
    ) -> verbline_client::Result<u16> {
        let present = match request.client.status(&request.path).await {
            Ok(status) => status,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(self.mode),
            Err(error) => return Err(error),
        };
        if present.inode == old.inode && present.mode != old.mode {
            Ok(present.mode)
        } else if is_stream(request) {
            // Its writer may have set the mode that the old file had already, which leaves no
            // trace.
            Ok(self.mode & (present.mode | PRIVATE))
        } else {
            Ok(self.mode)
        }
    }
}

/// Writes the body, and closes the file even if that fails.
async fn fill(site: &Site, request: &Request, body: Body, mut writer: FileWriter) -> Outcome<()> {
    let received = receive(site, request, body, &mut writer).await;
    let closed = writer.close().await;
    received?;
    Ok(closed?)
}

/// The file of an upload that has failed.
enum Leftover {
    /// By its inode, since it or its directory may have been moved.
    Anywhere(u64),
    /// Only while it has this path.
    At(String),
}

impl Leftover {
    async fn remove(&self, client: &Client) -> verbline_client::Result<()> {
        match self {
            Self::Anywhere(inode) => client.remove_inode(*inode).await,
            Self::At(path) => client.remove(path).await,
        }
    }
}

/// The first try comes before the client is answered.
async fn discard(site: &Site, request: &Request, leftover: Leftover) {
    let client = request.cleaner.clone();
    let start = Instant::now();
    let stopping = site.stopping.clone();
    let must_wait = |error: &Error| {
        matches!(error.kind(), ErrorKind::SafeMode | ErrorKind::Unavailable | ErrorKind::RetryLater)
    };
    let mut outcome = leftover.remove(&client).await;
    site.tasks.spawn(async move {
        while outcome.as_ref().is_err_and(must_wait)
            && start.elapsed() < CLEAN_UP_TIME
            && stopping.run_until_cancelled(sleep(CLEAN_UP_PAUSE)).await.is_some()
        {
            outcome = leftover.remove(&client).await;
        }
        if let Err(error) = outcome
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("cannot remove a broken upload: {error}");
        }
    });
}

/// A fresh name in the same directory, in the form in which the namenode's errors would show it.
fn hidden_beside(path: &str) -> String {
    let mut names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
    names.pop();
    let directory: String = names.into_iter().flat_map(|name| ["/", name]).collect();
    format!("{directory}/.{:016x}._COPYING_", fastrand::u64(..))
}

pub(super) async fn create(site: &Arc<Site>, request: Request, body: Body) -> Outcome {
    let creation = Creation::check(&request).await?;
    let namenode = site.config.file_system_name()?;
    let location = format!("hdfs://{namenode}{}", request.encoded_path());
    let own_site = Arc::clone(site);
    to_its_end(site, async move {
        if is_stream(&request) && creation.old.is_none() {
            creation.write_in_place(&own_site, &request, body).await?;
        } else {
            let hidden = hidden_beside(&request.path);
            let written = creation.write_hidden(&own_site, &request, body, &hidden).await;
            written.map_err(|error| error.naming(&hidden, &request.path))?;
        }
        Ok((StatusCode::CREATED, [(header::LOCATION, location)]).into_response())
    })
    .await
}
