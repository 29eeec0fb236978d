//! The uploads that the namenode has just sent on to a datanode.
//!
//! Hadoop's `create` and `append` return once they have sent that datanode the head of a request.
//! Their caller may then look at the file, rename it, or set its mode as Spark does for its event log,
//! before the datanode has opened it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use verbline_client::{ErrorKind, FileStatus};

use super::request::Request;

/// How long after the redirect an upload is waited for, by a request that would be lost or break it.
const CHANGE_PATIENCE: Duration = Duration::from_secs(5);
/// The same for any other. The file may have come and gone, so this wait can be in vain.
const QUESTION_PATIENCE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(20);
const MAX_UPLOADS: usize = 1024;

#[derive(Clone)]
struct Upload {
    path: String,
    /// For an append, the file as it was.
    before: Option<FileStatus>,
    announced: Instant,
}

impl Upload {
    fn has_begun(&self, now: verbline_client::Result<FileStatus>) -> bool {
        match (&self.before, now) {
            (None, Err(error)) => error.kind() != ErrorKind::NotFound,
            (Some(before), Ok(now)) => now.is_being_written || now != *before,
            _ => true,
        }
    }
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Announced(Mutex<VecDeque<Upload>>);

impl Announced {
    /// An append has the file's status as `before`.
    pub(super) fn add(&self, path: &str, before: Option<FileStatus>) {
        let mut uploads = self.0.lock();
        if uploads.len() == MAX_UPLOADS {
            uploads.pop_front();
        }
        uploads.push_back(Upload { path: path.to_owned(), before, announced: Instant::now() });
    }

    /// Returns at once unless the request is about a file whose announced upload has yet to begin.
    pub(super) async fn wait_for_upload(&self, request: &Request, operation: &str) {
        let latest = self.0.lock().iter().rfind(|upload| upload.path == request.path).cloned();
        let Some(upload) = latest else { return };
        let patience = if operation.starts_with("SET") || operation == "RENAME" {
            CHANGE_PATIENCE
        } else if operation != "CREATE" && upload.before.is_none() {
            QUESTION_PATIENCE
        } else {
            return;
        };
        while upload.announced.elapsed() < patience {
            if upload.has_begun(request.client.status(&upload.path).await) {
                let is_settled = |other: &Upload| {
                    other.path == upload.path && other.announced <= upload.announced
                };
                return self.0.lock().retain(|other| !is_settled(other));
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
