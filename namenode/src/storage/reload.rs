//! Loads the committed namespace again, for a deposed leader that must take edits back.

use verbline_protocol::{ErrorKind, FsResult};

use super::errors::refusal;
use super::{Storage, image};
use crate::namespace::Namespace;

/// The bytes of entries that are replayed before other tasks get a turn.
const READ_SIZE: usize = if cfg!(test) { 300 } else { 256 << 10 };

impl Storage {
    /// The namespace after the committed entry `last`, from the newest image and the journal. The
    /// `old` one is freed first.
    pub async fn reload(&self, last: u64, old: Namespace) -> FsResult<Namespace> {
        let failed = |error| refusal("load its namespace", &error);
        let image = self.image.borrow().clone();
        let mut next = image.as_ref().map_or(0, |image| image.applied.last.index) + 1;
        let read = move || {
            drop(old);
            image.map_or_else(|| Ok(Namespace::default()), |image| Ok(image::read(image.file)?.1))
        };
        let mut namespace = self.queue.run(read).await.flatten().map_err(failed)?;
        while next <= last {
            let entries = self.journal.read(next..last + 1, READ_SIZE).await?;
            if entries.first().is_none_or(|first| first.id.index != next) {
                return Err(
                    ErrorKind::Other.because(format_args!("the journal lacks entry {next}"))
                );
            }
            next += entries.len() as u64;
            for edits in entries.iter().filter_map(|entry| entry.edits()) {
                namespace.replay(edits).map_err(|problem| ErrorKind::Other.because(problem))?;
            }
            tokio::task::yield_now().await;
        }
        Ok(namespace)
    }
}
