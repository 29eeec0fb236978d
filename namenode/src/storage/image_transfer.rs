//! Sends images to other members, and takes in theirs. Service goes on meanwhile.

use std::pin::pin;

use futures_util::{Stream, StreamExt, stream};
use verbline_disk::{Access, DiskError, DiskFile, STAGED};
use verbline_protocol::{ErrorKind, FsResult};
use verbline_rpc::Bulk;

use super::Storage;
use super::errors::{cannot_save, refusal};
use super::folder::NameFolder;
use super::image::{self, Image};
use crate::log_entry::Applied;
use crate::namespace::Namespace;

const PIECE_SIZE: u64 = if cfg!(test) { 300 } else { 256 << 10 };
/// Syncing as it goes keeps the disk's queue short for the journal's syncs.
const BYTES_PER_SYNC: u64 = 8 << 20;

impl Storage {
    /// The bytes of the image's file, in pieces.
    pub fn stream_image(&self, image: &Image) -> impl Stream<Item = FsResult<Bulk>> + Send + use<> {
        let queue = self.journal.reads.clone();
        let file = image.file.clone();
        stream::try_unfold(0, move |offset| {
            let queue = queue.clone();
            let file = file.clone();
            async move {
                let piece = queue.run(move || read_piece(&file, offset)).await.flatten();
                let piece = piece.map_err(|error| refusal("read its image", &error))?;
                let end = offset + piece.len() as u64;
                Ok((end > offset).then(|| (piece.into(), end)))
            }
        })
    }

    /// Stores another member's image under a name that does not count yet. Only one may be on its
    /// way, and [`Self::discard_received`] must follow, whatever the outcome.
    ///
    /// It fails as [`ErrorKind::Corrupt`] if the sender's file is damaged.
    pub async fn receive(
        &self,
        applied: Applied,
        pieces: impl Stream<Item = FsResult<Bulk>>,
    ) -> FsResult<Image> {
        let create = |folder: &NameFolder| {
            folder.files.remove(&incoming_name(folder))?;
            folder.files.open_file(&incoming_name(folder), Access::Create)
        };
        let (file, _) = self.run_locked(self.lock_folder().await, create).await?;
        let mut pieces = pin!(pieces);
        let mut offset = 0;
        while let Some(piece) = pieces.next().await.transpose()? {
            let file = file.clone();
            let end = offset + piece.len() as u64;
            let write = move || {
                file.write_at(offset, &piece)?;
                if offset / BYTES_PER_SYNC < end / BYTES_PER_SYNC { file.sync() } else { Ok(()) }
            };
            self.queue.run(write).await.flatten().map_err(cannot_save)?;
            offset = end;
        }
        let written = file.clone();
        let check = move || written.sync().and_then(|()| image::check(&written));
        self.queue.run(check).await.flatten().map_err(|error| match error {
            DiskError::Damaged { .. } => ErrorKind::Corrupt.because(error),
            _ => cannot_save(error),
        })?;
        Ok(Image { file, cluster_id: self.owner.cluster_id, applied })
    }

    pub async fn discard_received(&self) {
        let remove = |folder: &NameFolder| folder.files.remove(&incoming_name(folder));
        // The next one, or the next start, tries again.
        let _ = self.run_locked(self.lock_folder().await, remove).await;
    }

    /// Makes the image that was received the start of this member's log, and returns its namespace.
    /// The `old` one is freed first.
    pub async fn install(&self, received: Image, old: Namespace) -> FsResult<Namespace> {
        let last = received.applied.last;
        let read = move |folder: &NameFolder| {
            drop(old);
            let (mut image, namespace) = image::read(received.file)?;
            if image.applied != received.applied || image.cluster_id != received.cluster_id {
                let problem = "it is not the image that was announced";
                return Err(DiskError::damaged(image.file.path(), 0, problem));
            }
            folder.files.rename_open(&mut image.file, &folder.foreign_image(last.index))?;
            folder.files.sync("")?;
            Ok((image, namespace))
        };
        let ((image, namespace), guard) = self.run_locked(self.lock_folder().await, read).await?;
        let guard = self.roll_journal(guard, Some(last)).await?;
        let publish = self.image.clone();
        let adopt = move |folder: &NameFolder| {
            folder.adopt_foreign_images()?;
            publish.send_replace(Some(image));
            Ok(())
        };
        self.run_locked(guard, adopt).await?;
        Ok(namespace)
    }
}

fn incoming_name(folder: &NameFolder) -> String {
    folder.foreign_image(0) + STAGED
}

fn read_piece(file: &DiskFile, offset: u64) -> Result<Vec<u8>, DiskError> {
    let mut piece = vec![0; file.length()?.saturating_sub(offset).min(PIECE_SIZE) as usize];
    file.read_at(offset, &mut piece)?;
    Ok(piece)
}
