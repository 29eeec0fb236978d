//! CREATE, at a datanode. One that fails leaves the namespace's files as they were.
//!
//! An upload goes to a hidden file, which takes the real name when it is whole. But a chunked one
//! to a free name is written in place, as in HDFS: its writer may use that name while the file is
//! open.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use verbline_client::{CreateOptions, ErrorKind, FileStatus, FileWriter};
use verbline_protocol::UNFINISHED_SUFFIX;

use super::discard::{Leftover, discard};
use super::exception::Outcome;
use super::request::Request;
use super::upload::{WRITE_RIGHT, check_not_resumed, is_chunked, receive, run_to_completion};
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
const PRIVATE_MODE: u16 = 0o600;

/// A CREATE that has passed its checks.
pub(super) struct Creation {
    options: CreateOptions,
    mode: u16,
    overwrites: bool,
    /// The file that has the name now.
    old: Option<FileStatus>,
}

impl Creation {
    /// Checks the parameters and any old file. The right to write in the directory is checked only
    /// when the file is made.
    pub async fn check(request: &Request) -> Outcome<Self> {
        check_not_resumed(request)?;
        let flags = request.flags("createflag", FLAGS)?;
        let has_flag = |name| flags.iter().any(|flag| flag == name);
        let overwrites = request.boolean("overwrite")?.unwrap_or(false) || has_flag("OVERWRITE");
        let must_exist = has_flag("OVERWRITE") && !has_flag("CREATE");
        let mode = request.mode_or(0o644)?;
        let mut options =
            CreateOptions::new().parents(request.boolean("createparent")?.unwrap_or(true));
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
                client.check_access(path, WRITE_RIGHT).await?;
                Some(status)
            }
        };
        Ok(Self { options, mode, overwrites, old })
    }

    async fn write_in_place(&self, site: &Site, request: &Request, body: Body) -> Outcome<()> {
        let options = self.options.clone().mode(self.mode).overwrite(self.overwrites);
        let (writer, inode) = request.client.create_inode(&request.path, options).await?;
        let written = receive_and_close(site, request, body, writer).await;
        if written.is_err() {
            discard(site, request, Leftover::Anywhere(inode)).await;
        }
        written
    }

    async fn write_hidden(
        &self,
        site: &Site,
        request: &Request,
        body: Body,
        hidden: &str,
    ) -> Outcome<()> {
        let mode = if self.old.is_some() { PRIVATE_MODE } else { self.mode };
        let options = self.options.clone().mode(mode);
        let (writer, inode) = request.client.create_inode(hidden, options).await?;
        if let Err(error) = receive_and_close(site, request, body, writer).await {
            discard(site, request, Leftover::Anywhere(inode)).await;
            return Err(error);
        }
        let Err(error) = self.publish(request, hidden).await else { return Ok(()) };
        if error.kind() == ErrorKind::NotFound {
            discard(site, request, Leftover::Anywhere(inode)).await;
            return Err(error.within("the upload's directory has gone").into());
        }
        // A rename whose answer was lost may have happened, and then the file must stay.
        discard(site, request, Leftover::At(hidden.to_owned())).await;
        Err(error.into())
    }

    /// Gives a whole file its mode and its name.
    async fn publish(&self, request: &Request, hidden: &str) -> verbline_client::Result<()> {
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
        } else if is_chunked(request) {
            // Its writer may have set the very mode that the old file had, which leaves no trace.
            // So the group and others get no right that the old file denies them.
            Ok(self.mode & (present.mode | PRIVATE_MODE))
        } else {
            Ok(self.mode)
        }
    }
}

/// Writes the body, and closes the file even if that fails.
async fn receive_and_close(
    site: &Site,
    request: &Request,
    body: Body,
    mut writer: FileWriter,
) -> Outcome<()> {
    let received = receive(site, request, body, &mut writer).await;
    let closed = writer.close().await;
    received?;
    Ok(closed?)
}

/// A fresh name in the same directory, in the form in which the namenode's errors would show it.
fn hidden_beside(path: &str) -> String {
    let mut names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
    names.pop();
    let directory: String = names.into_iter().flat_map(|name| ["/", name]).collect();
    format!("{directory}/.{:016x}{UNFINISHED_SUFFIX}", fastrand::u64(..))
}

pub(super) async fn create(site: &Arc<Site>, request: Request, body: Body) -> Outcome {
    let creation = Creation::check(&request).await?;
    let namenode = site.config.file_system_name()?;
    let location = format!("hdfs://{namenode}{}", request.encoded_path());
    let own_site = Arc::clone(site);
    run_to_completion(site, async move {
        if is_chunked(&request) && creation.old.is_none() {
            creation.write_in_place(&own_site, &request, body).await?;
        } else {
            let hidden = hidden_beside(&request.path);
            let written = creation.write_hidden(&own_site, &request, body, &hidden).await;
            written.map_err(|error| error.replace_path(&hidden, &request.path))?;
        }
        Ok((StatusCode::CREATED, [(header::LOCATION, location)]).into_response())
    })
    .await
}
