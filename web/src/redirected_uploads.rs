//! The WebHDFS uploads that the namenode has just redirected to a datanode.
//!
//! Hadoop's `create` and `append` return once they have sent that datanode the head of a request.
//! Their caller may then look at the file, rename it, or set its mode as Spark does for its event
//! log, before the datanode has opened it. So such a request waits until the upload has begun.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use verbline_client::{Client, ErrorKind, FileStatus};

/// Until how long after the redirect a rename or a change of attributes waits. If it ran before the
/// upload, it would be lost or would break the upload.
const CHANGE_WAIT_TIME: Duration = Duration::from_secs(5);
/// The same for any other operation. The file may have come and gone, so this wait can be in vain.
const QUERY_WAIT_TIME: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_UPLOADS: usize = 1024;

#[derive(Clone)]
pub(crate) enum UploadKind {
    Create,
    Append { before: FileStatus },
}

#[derive(Clone)]
struct Upload {
    path: String,
    kind: UploadKind,
    redirected_at: Instant,
}

impl Upload {
    /// Until how long after the redirect this WebHDFS `operation` waits, if at all.
    fn wait_time_for(&self, operation: &str) -> Option<Duration> {
        if operation.starts_with("SET") || operation == "RENAME" {
            Some(CHANGE_WAIT_TIME)
        } else if operation != "CREATE" && matches!(self.kind, UploadKind::Create) {
            Some(QUERY_WAIT_TIME)
        } else {
            None
        }
    }

    /// Judges by the file's `status`. An unexpected error ends the wait too.
    fn has_begun(&self, status: verbline_client::Result<FileStatus>) -> bool {
        match (&self.kind, status) {
            (UploadKind::Create, Err(error)) => error.kind() != ErrorKind::NotFound,
            (UploadKind::Append { before }, Ok(now)) => now.is_being_written || now != *before,
            _ => true,
        }
    }
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct RedirectedUploads(Mutex<VecDeque<Upload>>);

impl RedirectedUploads {
    pub fn add(&self, path: &str, kind: UploadKind) {
        let mut uploads = self.0.lock();
        if uploads.len() == MAX_UPLOADS {
            uploads.pop_front();
        }
        uploads.push_back(Upload { path: path.to_owned(), kind, redirected_at: Instant::now() });
    }

    /// Returns at once unless an upload to `path` has yet to begin, and `operation` depends on it.
    pub async fn wait_until_begun(&self, client: &Client, path: &str, operation: &str) {
        let latest = self.0.lock().iter().rfind(|upload| upload.path == path).cloned();
        let Some(upload) = latest else { return };
        let Some(wait_time) = upload.wait_time_for(operation) else { return };
        while upload.redirected_at.elapsed() < wait_time {
            if upload.has_begun(client.status(path).await) {
                self.forget_up_to(&upload);
                return;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Forgets an upload that has `begun`, and any earlier one to its path.
    fn forget_up_to(&self, begun: &Upload) {
        let is_settled =
            |other: &Upload| other.path == begun.path && other.redirected_at <= begun.redirected_at;
        self.0.lock().retain(|other| !is_settled(other));
    }
}
