//! One writer's time with an open file, which ends in a close or in a recovery.

use std::io;
use std::sync::atomic::Ordering;

use tokio::io::AsyncWriteExt;
use verbline_client::{Client, ErrorKind, FileWriter, Result};

use super::model::{Model, SharedFile};
use super::writer::{POLL, Writer, path_of};

const MOST_STEPS: usize = 10;
/// One write is up to so many blocks long.
const LONGEST_WRITE: u64 = 2;

impl Writer {
    pub async fn write(&mut self, mut writer: FileWriter, file: &SharedFile) -> Result<()> {
        file.lock().undisturbed = self.model.disturbances.calm();
        let mut outcome = Ok(());
        for _ in 0..self.random.usize(..=MOST_STEPS) {
            if self.random.u8(..12) == 0 {
                self.rename(file).await?;
            }
            outcome = self.step(&mut writer, file).await;
            if outcome.is_err() {
                break;
            }
        }
        let is_closed = match self.random.u8(..8) {
            _ if outcome.is_err() => false,
            0 => {
                drop(writer);
                false
            }
            1 => self.write_while_recovered(writer, file).await,
            _ => {
                outcome = writer.close().await.map_err(Into::into);
                outcome.is_ok()
            }
        };
        if let Err(error) = outcome {
            tracing::info!("a write of {} has failed: {error}", path_of(file));
            self.model.tally.lock().failed_writes += 1;
        }
        if !is_closed {
            return self.recover(file).await;
        }
        let mut file = file.lock();
        let length = file.bytes.len();
        file.close_at(length);
        Ok(())
    }

    async fn step(&mut self, writer: &mut FileWriter, file: &SharedFile) -> io::Result<()> {
        let longest = LONGEST_WRITE * file.lock().block_size;
        let longest = (longest >> self.random.u8(..12)).max(1);
        let mut bytes = vec![0; self.random.u64(..=longest) as usize];
        self.random.fill(&mut bytes);
        file.lock().bytes.extend(&bytes);
        self.model.tally.lock().bytes_written += bytes.len() as u64;
        writer.write_all(&bytes).await?;

        let losses = self.model.losses.calm();
        let disturbances = self.model.disturbances.calm();
        let length = file.lock().bytes.len();
        match self.random.u8(..12) {
            0..5 => {
                writer.hflush().await?;
                file.lock().flushed = (length, losses);
                file.lock().undisturbed = disturbances;
                self.model.tally.lock().flushes += 1;
            }
            5..8 => {
                writer.hsync().await?;
                file.lock().synced = length;
                self.model.tally.lock().syncs += 1;
            }
            _ => {}
        }
        self.model.think(&mut self.random).await;
        Ok(())
    }

    /// Goes on writing while the file is taken away. Returns whether the close has succeeded.
    async fn write_while_recovered(&mut self, mut writer: FileWriter, file: &SharedFile) -> bool {
        let client = self.client.clone();
        let model = self.model.clone();
        let mut random = self.random.fork();
        let take = async {
            model.think(&mut random).await;
            take_file(&client, &model, file, random.u8(..3) == 0).await;
        };
        let write = async {
            for _ in 0..MOST_STEPS / 2 {
                self.step(&mut writer, file).await?;
            }
            io::Result::Ok(writer.close().await?)
        };
        tokio::join!(take, write).1.is_ok()
    }

    /// By command, by force, or by waiting for the lease to run out.
    pub async fn recover(&mut self, file: &SharedFile) -> Result<()> {
        let path = path_of(file);
        let way = self.random.u8(..20);
        if way > 0 {
            take_file(&self.client, &self.model, file, way < 4).await;
        }
        let length = loop {
            let status = self.client.status(&path).await.inspect_err(|error| {
                assert_ne!(error.kind(), ErrorKind::NotFound, "{path} is gone");
            })?;
            if !status.is_being_written {
                break status.length as usize;
            }
            tokio::time::sleep(POLL).await;
        };
        let mut file = file.lock();
        let least = file.promise().least_length(&file, &self.model);
        let most = file.bytes.len();
        assert!(
            (least..=most).contains(&length),
            "{path} was closed at {length} bytes, with {least} promised and {most} written"
        );
        file.close_at(length);
        file.cuts.push(length);
        self.model.tally.lock().recoveries += 1;
        Ok(())
    }
}

/// If this fails, the lease runs out in time.
async fn take_file(client: &Client, model: &Model, file: &SharedFile, by_force: bool) {
    let path = path_of(file);
    let outcome = if by_force && model.may_force.load(Ordering::Relaxed) {
        file.lock().is_forced = true;
        model.tally.lock().forced_recoveries += 1;
        client.force_close(&path).await
    } else {
        client.recover_lease(&path).await
    };
    if let Err(error) = outcome {
        tracing::info!("cannot recover {path}: {error}");
    }
}
