//! A path in a cluster, as the user typed it and as the namenode knows it.

use std::borrow::Borrow;
use std::fmt;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use verbline_client::{Client, ErrorKind, FileReader, FileStatus};

use super::errors::{EXISTS, IS_DIRECTORY, NOT_FOUND, about};

#[derive(Debug, Clone)]
pub(super) struct Location {
    pub client: Client,
    /// Such as `hdfs://node1:8020`.
    pub cluster: Rc<str>,
    /// As typed, but in normal form.
    pub shown: String,
    /// Absolute, and in normal form.
    pub path: String,
}

/// A path that may or may not exist.
pub(super) struct Lookup {
    pub location: Location,
    pub status: Option<FileStatus>,
}

/// A file or a directory that exists.
#[derive(Debug, Clone)]
pub(super) struct Item {
    pub location: Location,
    pub status: FileStatus,
}

/// `base` and one more name, with `.` and `..` resolved.
fn extend(base: &str, name: &str) -> String {
    let (parent, last) = base.rsplit_once('/').unwrap_or((".", base));
    match name {
        "" | "." => base.to_owned(),
        ".." if last.is_empty() => base.to_owned(),
        ".." if ![".", ".."].contains(&last) => {
            let is_top = parent.is_empty()
                || parent.strip_prefix("hdfs://").is_some_and(|rest| !rest.contains('/'));
            if is_top { format!("{parent}/") } else { parent.to_owned() }
        }
        _ if base == "." => name.to_owned(),
        _ => format!("{}/{name}", base.strip_suffix('/').unwrap_or(base)),
    }
}

impl Location {
    pub fn join(&self, name: &str) -> Self {
        Self {
            client: self.client.clone(),
            cluster: Rc::clone(&self.cluster),
            shown: extend(&self.shown, name),
            path: extend(&self.path, name),
        }
    }

    /// As [`Self::join`] for each name, but in linear time. Any `..` must come before the others.
    pub fn join_all(&self, names: &[impl Borrow<str>]) -> Self {
        let ups = names.iter().take_while(|name| (*name).borrow() == "..").count();
        let above = (0..ups).fold(self.clone(), |location, _| location.join(".."));
        above.join(&names[ups..].join("/"))
    }

    pub fn url(&self) -> String {
        format!("{}{}", self.cluster, self.path)
    }

    /// Whether this is `top`, or somewhere below it.
    pub fn is_within(&self, top: &Self) -> bool {
        self.cluster == top.cluster
            && format!("{}/", self.path)
                .starts_with(&format!("{}/", top.path.trim_end_matches('/')))
    }

    /// An error of the file system about this path, in Hadoop's words where it has some.
    pub fn error(&self, error: verbline_client::Error) -> anyhow::Error {
        match error.kind() {
            ErrorKind::NotFound => about(self, NOT_FOUND),
            ErrorKind::AlreadyExists => about(self, EXISTS),
            ErrorKind::IsDirectory => about(self, IS_DIRECTORY),
            ErrorKind::NotEmpty => about(self, "Directory is not empty"),
            ErrorKind::PermissionDenied | ErrorKind::NotDirectory => error.into(),
            _ => about(self, error),
        }
    }

    /// As [`Self::error`], for a path that is to be made: what is not found is then its parent.
    pub fn creation_error(&self, error: verbline_client::Error) -> anyhow::Error {
        if error.kind() == ErrorKind::NotFound {
            about(self, format_args!("{NOT_FOUND}: `{}'", self.url()))
        } else {
            self.error(error)
        }
    }

    /// `None` if there is no such path.
    pub async fn look_up(&self) -> Result<Option<FileStatus>> {
        match self.client.status(&self.path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            status => status.map(Some).map_err(|error| self.error(error)),
        }
    }

    pub async fn open(&self) -> Result<FileReader> {
        self.client.open(&self.path).await.map_err(|error| self.error(error))
    }

    pub async fn entries(&self) -> Result<Vec<Item>> {
        let entries = async { self.client.list(&self.path)?.collect().await }
            .await
            .map_err(|error| self.error(error))?;
        Ok(entries
            .into_iter()
            .map(|status| Item { location: self.join(&status.name), status })
            .collect())
    }
}

/// The error for a directory that is to be copied or moved into itself.
pub(super) fn into_itself(source: &Location, target: &Location) -> anyhow::Error {
    anyhow!("`{source}' to `{target}': is a subdirectory of itself")
}

/// One cluster may go by several names.
pub(super) async fn is_same_cluster(one: &Location, other: &Location) -> Result<bool> {
    Ok(one.cluster == other.cluster
        || one.client.cluster_report().await?.cluster_id
            == other.client.cluster_report().await?.cluster_id)
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.shown)
    }
}

#[test]
fn paths_are_shown_in_normal_form() {
    for (base, rest, expected) in [
        ("/", "s//d/../d/./sub/", "/s/d/sub"),
        ("/", "../a/..", "/"),
        (".", "./a/../../b", "../b"),
        (".", "a/..", "."),
        ("hdfs://h/", "a/../../b", "hdfs://h/b"),
    ] {
        assert_eq!(
            rest.split('/').fold(base.to_owned(), |path, name| extend(&path, name)),
            expected
        );
    }
}
