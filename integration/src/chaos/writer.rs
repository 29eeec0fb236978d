//! Changes the files of one directory. A change of the namespace must succeed, since no fault
//! outlasts a client's patience.

use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use verbline_client::{Client, CreateOptions, ErrorKind, FileWriter};

use super::model::{File, Model, SharedFile};
use super::reader;
use crate::{eventually, until_equal};

const MOST_FILES: usize = 8;
const LONGEST_APPENDED: usize = 1 << 20;

struct Writer {
    client: Client,
    model: Arc<Model>,
    directory: String,
    random: Rng,
    files: Vec<SharedFile>,
}

pub(super) async fn run(client: Client, model: Arc<Model>, directory: String, random: Rng) {
    client.create_dir(&directory).await.unwrap();
    let mut writer = Writer { client, model, directory, random, files: Vec::new() };
    while writer.model.goes_on() {
        writer.change().await;
        let listed = writer.client.list(&writer.directory).unwrap().collect().await.unwrap();
        let found: Vec<_> = listed
            .iter()
            .map(|entry| {
                (format!("{}/{}", writer.directory, entry.name), entry.inode, entry.length as usize)
            })
            .collect();
        let mut expected: Vec<_> = writer
            .files
            .iter()
            .map(|file| file.lock())
            .map(|file| (file.path.clone(), file.created.inode, file.bytes.len()))
            .collect();
        expected.sort();
        assert_eq!(found, expected);
    }
}

/// Safe mode lasts for as long as a restarted namenode misses a block.
async fn outside_safe_mode<T>(change: impl AsyncFn() -> verbline_client::Result<T>) -> T {
    eventually(async || {
        change().await.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::SafeMode, "{error}"))
    })
    .await
}

fn path_of(file: &SharedFile) -> String {
    file.lock().path.clone()
}

impl Writer {
    fn new_path(&mut self) -> String {
        format!("{}/{:x}", self.directory, self.random.u64(..))
    }

    async fn change(&mut self) {
        match (self.random.choice(&self.files).cloned(), self.random.u8(..10)) {
            (Some(file), 0..4) if file.lock().bytes.len() < LONGEST_APPENDED => {
                let writer =
                    outside_safe_mode(async || self.client.append(&path_of(&file)).await).await;
                self.model.tally.lock().appends += 1;
                self.write(writer, &file).await;
            }
            (Some(file), 4) => self.rename(&file).await,
            (Some(file), _) if self.files.len() >= MOST_FILES => {
                // Whatever was lost would go unnoticed once the file is gone.
                until_equal(
                    async || {
                        reader::check(&self.client, &file).await.map_err(|error| error.to_string())
                    },
                    Ok(()),
                )
                .await;
                self.forget(&file);
                outside_safe_mode(async || self.client.remove(&path_of(&file)).await).await;
                self.model.tally.lock().deletes += 1;
            }
            _ => {
                let path = self.new_path();
                let writer = outside_safe_mode(async || {
                    self.client.create(&path, CreateOptions::new()).await
                })
                .await;
                let created = self.client.status(&path).await.unwrap();
                let file = Arc::new(Mutex::new(File {
                    created,
                    path,
                    moves: 0,
                    bytes: Vec::new(),
                    acknowledged: 0,
                    cuts: Vec::new(),
                }));
                self.files.push(Arc::clone(&file));
                self.model.files.lock().push(Arc::clone(&file));
                self.model.tally.lock().creates += 1;
                self.write(writer, &file).await;
            }
        }
    }

    fn forget(&mut self, file: &SharedFile) {
        file.lock().moves += 1;
        self.files.retain(|other| !Arc::ptr_eq(other, file));
        self.model.files.lock().retain(|other| !Arc::ptr_eq(other, file));
    }

    /// To a new name, or over another file.
    async fn rename(&mut self, file: &SharedFile) {
        let replaced = self
            .random
            .choice(&self.files)
            .filter(|other| !Arc::ptr_eq(other, file) && self.random.u8(..4) == 0)
            .cloned();
        let to = replaced
            .inspect(|replaced| self.forget(replaced))
            .map_or_else(|| self.new_path(), |replaced| path_of(&replaced));
        file.lock().moves += 1;
        outside_safe_mode(async || self.client.replace(&path_of(file), &to).await).await;
        let mut file = file.lock();
        (file.path, file.moves) = (to, file.moves + 1);
        self.model.tally.lock().renames += 1;
    }

    async fn write(&mut self, writer: FileWriter, file: &SharedFile) {
        let outcome = self.write_and_maybe_close(writer, file).await;
        if let Err(error) = &outcome {
            eprintln!("a write has failed: {error}");
            self.model.tally.lock().failed_writes += 1;
        }
        if !outcome.unwrap_or(false) {
            self.recover(file).await;
        }
        let mut file = file.lock();
        file.acknowledged = file.bytes.len();
    }

    async fn write_and_maybe_close(
        &mut self,
        mut writer: FileWriter,
        file: &SharedFile,
    ) -> std::io::Result<bool> {
        for _ in 0..self.random.usize(..8) {
            let longest = 1 << self.random.u8(..20);
            let mut bytes = vec![0; self.random.usize(..=longest)];
            self.random.fill(&mut bytes);
            file.lock().bytes.extend(&bytes);
            self.model.tally.lock().bytes_written += bytes.len() as u64;
            writer.write_all(&bytes).await?;
            match self.random.u8(..12) {
                0..4 => writer.hflush().await?,
                4..6 => writer.hsync().await?,
                6 => {
                    self.rename(file).await;
                    continue;
                }
                _ => continue,
            }
            let mut file = file.lock();
            file.acknowledged = file.bytes.len();
            self.model.tally.lock().flushes += 1;
        }
        if self.random.u8(..6) == 0 {
            Ok(false)
        } else {
            Ok(writer.close().await.map(|()| true)?)
        }
    }

    /// By command, or now and then by waiting for the lease to run out.
    async fn recover(&mut self, file: &SharedFile) {
        let path = path_of(file);
        if self.random.u8(..20) > 0 {
            outside_safe_mode(async || self.client.recover_lease(&path).await).await;
        }
        let closed = eventually(async || {
            Some(self.client.status(&path).await.unwrap())
                .filter(|status| !status.is_being_written)
                .ok_or(&path)
        })
        .await;
        let (length, mut file) = (closed.length as usize, file.lock());
        assert!(
            (file.acknowledged..=file.bytes.len()).contains(&length),
            "{path} was closed at {length} bytes, with {} acknowledged",
            file.acknowledged
        );
        file.bytes.truncate(length);
        file.cuts.push(length);
        self.model.tally.lock().recoveries += 1;
    }
}
