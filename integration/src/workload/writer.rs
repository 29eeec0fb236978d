//! Changes the files of one directory. Each change is possible, so a refusal would mean that a
//! retry has acted twice, or that an earlier change was lost.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use verbline_client::{Client, CreateOptions, ErrorKind, FileStatus, Result};

use super::model::{Change, Directory, File, Model, SharedFile};
use super::reader;

const MOST_FILES: usize = 5;
/// A file that is longer than so many blocks is not appended to.
const LONGEST_APPENDED: u64 = 4;
pub(super) const POLL: Duration = Duration::from_millis(200);

pub(super) struct Writer {
    pub client: Client,
    pub model: Arc<Model>,
    pub random: Rng,
    directory: String,
}

/// Runs until the model rests, and leaves all its files closed. It fails if it cannot learn the
/// outcome of a change. Another may go on from there, once no call of this one is on its way.
pub async fn run(client: Client, model: Arc<Model>, directory: String, random: Rng) -> Result<()> {
    let mut writer = Writer { client, model, random, directory };
    until_taken(async || writer.client.create_dir_all(&writer.directory).await).await?;
    writer.take_over().await?;
    loop {
        writer.check_listing().await?;
        if writer.model.is_resting() {
            return Ok(());
        }
        writer.change().await?;
        writer.model.think(&mut writer.random).await;
    }
}

/// Repeats a change while the namenode is in safe mode or has a full disk.
pub(super) async fn until_taken<T>(change: impl AsyncFn() -> Result<T>) -> Result<T> {
    loop {
        let error = match change().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::SafeMode | ErrorKind::NoSpace => tokio::time::sleep(POLL).await,
            ErrorKind::Unavailable | ErrorKind::RetryLater | ErrorKind::LeaseLost => {
                return Err(error);
            }
            _ => panic!("a possible change was refused: {error}"),
        }
    }
}

pub(super) fn path_of(file: &SharedFile) -> String {
    file.lock().path.clone()
}

impl Writer {
    fn own<T>(&self, access: impl FnOnce(&mut Directory) -> T) -> T {
        access(self.model.directories.lock().entry(self.directory.clone()).or_default())
    }

    fn files(&self) -> Vec<SharedFile> {
        self.own(|directory| directory.files.clone())
    }

    fn file_at(&self, path: &str) -> Option<SharedFile> {
        self.files().into_iter().find(|file| file.lock().path == path)
    }

    fn new_path(&mut self) -> String {
        format!("{}/{:016x}", self.directory, self.random.u64(..))
    }

    async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        match self.client.status(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// Finds out what an earlier writer has left.
    async fn take_over(&mut self) -> Result<()> {
        if let Some(change) = self.own(|directory| directory.unsettled.clone()) {
            let was_made = match &change {
                Change::Create { path, .. } => self.status(path).await?.is_some(),
                Change::Rename { file, .. } | Change::Delete(file) => {
                    self.status(&path_of(file)).await?.is_none()
                }
            };
            self.settle(change, was_made).await?;
        }
        for file in self.files().iter().filter(|file| file.lock().is_open) {
            self.recover(file).await?;
        }
        Ok(())
    }

    async fn check_listing(&self) -> Result<()> {
        let listed = self.client.list(&self.directory)?.collect().await?;
        let describe = |entry: &FileStatus| {
            assert!(!entry.is_being_written, "{entry:?} is still open");
            (format!("{}/{}", self.directory, entry.name), entry.inode, entry.length as usize)
        };
        let found: Vec<_> = listed.iter().map(describe).collect();
        let expect = |file: &SharedFile| {
            let file = file.lock();
            (file.path.clone(), file.inode, file.bytes.len())
        };
        let mut expected: Vec<_> = self.files().iter().map(expect).collect();
        expected.sort();
        assert_eq!(found, expected, "the listing is not the model's");
        Ok(())
    }

    async fn change(&mut self) -> Result<()> {
        let files = self.files();
        let is_short = |file: &SharedFile| {
            let file = file.lock();
            (file.bytes.len() as u64) < LONGEST_APPENDED * file.block_size
        };
        match (self.random.choice(&files), self.random.u8(..10)) {
            (Some(file), 0..5) if is_short(file) => self.append(file).await,
            (Some(file), 5) => self.rename(file).await,
            (Some(file), _) if files.len() >= MOST_FILES => self.delete(file).await,
            _ => self.create().await,
        }
    }

    /// The files whose paths a change puts in doubt.
    fn moved_by(&self, change: &Change) -> Vec<SharedFile> {
        match change {
            Change::Create { .. } => Vec::new(),
            Change::Rename { file, to } => {
                [file.clone()].into_iter().chain(self.file_at(to)).collect()
            }
            Change::Delete(file) => vec![file.clone()],
        }
    }

    async fn make<T>(&self, change: Change, call: impl AsyncFn() -> Result<T>) -> Result<T> {
        self.moved_by(&change).iter().for_each(|file| file.lock().moves += 1);
        self.own(|directory| directory.unsettled = Some(change.clone()));
        let outcome = until_taken(call).await?;
        self.settle(change, true).await?;
        Ok(outcome)
    }

    async fn settle(&self, change: Change, was_made: bool) -> Result<()> {
        let forget = |gone: &SharedFile| {
            self.own(|directory| directory.files.retain(|file| !Arc::ptr_eq(file, gone)));
        };
        match change {
            _ if !was_made => self.moved_by(&change).iter().for_each(|file| file.lock().moves += 1),
            Change::Create { path, block_size, replication } => {
                let status = self.status(&path).await?;
                let inode = status.unwrap_or_else(|| panic!("{path} was made, and is gone")).inode;
                let file =
                    File { inode, path, block_size, replication, is_open: true, ..File::default() };
                self.own(|directory| directory.files.push(Arc::new(Mutex::new(file))));
                self.model.tally.lock().creates += 1;
            }
            Change::Rename { file, to } => {
                self.file_at(&to).iter().for_each(forget);
                let mut file = file.lock();
                file.path = to;
                file.moves += 1;
                self.model.tally.lock().renames += 1;
            }
            Change::Delete(file) => {
                forget(&file);
                self.model.tally.lock().deletes += 1;
            }
        }
        self.own(|directory| directory.unsettled = None);
        Ok(())
    }

    async fn create(&mut self) -> Result<()> {
        let path = self.new_path();
        let block_size = *self.random.choice(&self.model.workload.block_sizes).unwrap();
        let replication = self.random.u16(self.model.workload.replication.clone());
        let options = CreateOptions::new().block_size(block_size).replication(replication);
        let change = Change::Create { path: path.clone(), block_size, replication };
        let writer = self.make(change, async || self.client.create(&path, options.clone()).await);
        let writer = writer.await?;
        self.write(writer, &self.file_at(&path).unwrap()).await
    }

    async fn append(&mut self, file: &SharedFile) -> Result<()> {
        file.lock().is_open = true;
        let writer = until_taken(async || self.client.append(&path_of(file)).await).await?;
        self.model.tally.lock().appends += 1;
        self.write(writer, file).await
    }

    /// To a new name, or over another file.
    pub async fn rename(&mut self, file: &SharedFile) -> Result<()> {
        let other = self.random.choice(self.files()).filter(|other| !Arc::ptr_eq(other, file));
        let to = match other.filter(|_| self.random.u8(..4) == 0) {
            Some(replaced) if self.is_readable(&replaced).await => path_of(&replaced),
            _ => self.new_path(),
        };
        let from = path_of(file);
        let change = Change::Rename { file: file.clone(), to: to.clone() };
        self.make(change, async || self.client.replace(&from, &to).await).await
    }

    /// Whatever was lost would go unnoticed once the file is gone.
    async fn is_readable(&self, file: &SharedFile) -> bool {
        reader::check(&self.client, &self.model, file).await.is_ok()
    }

    async fn delete(&mut self, file: &SharedFile) -> Result<()> {
        if !self.is_readable(file).await {
            tokio::time::sleep(POLL).await;
            return Ok(());
        }
        let path = path_of(file);
        self.make(Change::Delete(file.clone()), async || self.client.remove(&path).await).await
    }
}
