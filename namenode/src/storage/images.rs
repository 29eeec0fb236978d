//! Saves images, sends them, and takes in those of other members. Service goes on meanwhile.

use std::pin::pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::OwnedMutexGuard;
use verbline_disk::{Access, DiskError, DiskFile, STAGED};
use verbline_protocol::{ErrorKind, FsError, FsResult};
use verbline_rpc::Bulk;

use super::folder::{Kind, NameFolder};
use super::image::{self, Image};
use super::journal::{Turn, stopped};
use super::segment::StagedSegment;
use super::{Storage, refusal};
use crate::entry::{Applied, EntryId};
use crate::namespace::{Namespace, Snapshot};

const PIECE_SIZE: u64 = if cfg!(test) { 300 } else { 256 << 10 };
/// Syncing as it goes keeps the disk's queue short for the journal's syncs.
const BYTES_PER_SYNC: u64 = 8 << 20;

/// The sole right to change the folder's names. It goes along with each step, which runs on if its
/// caller leaves.
type Hold = OwnedMutexGuard<Option<Arc<NameFolder>>>;

fn cannot_save(error: DiskError) -> FsError {
    refusal("save an image", &error)
}

impl Storage {
    pub(super) async fn hold_folder(&self) -> Hold {
        Arc::clone(&self.folder).lock_owned().await
    }

    async fn step<T: Send + 'static>(
        &self,
        hold: Hold,
        work: impl FnOnce(&NameFolder) -> Result<T, DiskError> + Send + 'static,
    ) -> FsResult<(T, Hold)> {
        let job = move || {
            let done = work(hold.as_ref().ok_or_else(stopped)?).map_err(cannot_save)?;
            Ok((done, hold))
        };
        self.queue.run(job).await.map_err(cannot_save)?
    }

    async fn turn_journal(&self, hold: Hold, image: Option<EntryId>) -> FsResult<Hold> {
        let (segment, hold) = self.step(hold, StagedSegment::new).await?;
        let turned = self.journal.turn(Turn { segment, image });
        let turning = tokio::spawn(async move { turned.await.map(|()| hold) });
        turning.await.map_err(|_| stopped())?
    }

    /// Starts a new file of the journal, stores what `snapshot` then gives, and deletes what is no
    /// longer needed.
    pub async fn checkpoint(
        &self,
        snapshot: impl Future<Output = FsResult<(Snapshot, Applied)>>,
    ) -> FsResult<Image> {
        // A save that has failed may still have left its image.
        let newest = |folder: &NameFolder| Ok(folder.list(Kind::Image)?.pop().unwrap_or(0));
        let (previous, mut hold) = self.step(self.hold_folder().await, newest).await?;
        // One new file does for any number of tries.
        let is_file_old = || self.journal.first_of_file() <= previous + 1;
        if is_file_old() {
            hold = self.turn_journal(hold, None).await?;
        }
        let (snapshot, applied) = snapshot.await?;
        // The next start tells by this that the journal's last file is not missing.
        if is_file_old() && applied.last.index > previous {
            hold = self.turn_journal(hold, None).await?;
        }
        // Others may have committed what is not synced here yet.
        self.journal.flush().await?;
        let cluster_id = self.owner.cluster_id;
        let publish = self.image.clone();
        let save = move |folder: &NameFolder| {
            let name = folder.name(Kind::Image, applied.last.index);
            folder
                .files
                .replace(&name, |file| image::write(file, cluster_id, &applied, &snapshot))?;
            let file = folder.files.open_file(&name, Access::Read)?;
            let image = Image { file, cluster_id, applied };
            publish.send_replace(Some(image.clone()));
            folder.trim()?;
            tracing::info!("saved {name}");
            Ok(image)
        };
        Ok(self.step(hold, save).await?.0)
    }

    /// The bytes of its file.
    pub fn read_out(&self, image: &Image) -> impl Stream<Item = FsResult<Bulk>> + Send + use<> {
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
        let (file, _) = self.step(self.hold_folder().await, create).await?;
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
        let _ = self.step(self.hold_folder().await, remove).await;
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
        let ((image, namespace), hold) = self.step(self.hold_folder().await, read).await?;
        let hold = self.turn_journal(hold, Some(last)).await?;
        let publish = self.image.clone();
        let adopt = move |folder: &NameFolder| {
            folder.adopt_foreign_images()?;
            publish.send_replace(Some(image));
            Ok(())
        };
        self.step(hold, adopt).await?;
        Ok(namespace)
    }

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
            let entries = self.journal.read(next..last + 1, PIECE_SIZE as usize).await?;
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

fn incoming_name(folder: &NameFolder) -> String {
    folder.foreign_image(0) + STAGED
}

fn read_piece(file: &DiskFile, offset: u64) -> Result<Vec<u8>, DiskError> {
    let mut piece = vec![0; file.length()?.saturating_sub(offset).min(PIECE_SIZE) as usize];
    file.read_at(offset, &mut piece)?;
    Ok(piece)
}
