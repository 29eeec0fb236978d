//! Reads any writer's files, whatever is being done to them.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::io::AsyncReadExt;
use verbline_client::{Client, ErrorKind};

use super::model::{Model, SharedFile};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

pub async fn run(client: Client, model: Arc<Model>, mut random: Rng) {
    while !model.is_resting() {
        let mut files = model.files();
        if random.bool() {
            files.retain(|file| file.lock().is_open);
        }
        match random.choice(files) {
            Some(file) if check(&client, &model, &file).await.is_ok() => {
                model.tally.lock().reads += 1;
            }
            file => {
                model.tally.lock().failed_reads += u64::from(file.is_some());
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
        model.think(&mut random).await;
    }
}

/// Panics if the cluster gives a wrong answer, and fails if it gives none.
pub async fn check(client: &Client, model: &Model, shared: &SharedFile) -> std::io::Result<()> {
    let (path, inode, moves, promise) = {
        let file = shared.lock();
        (file.path.clone(), file.inode, file.moves, file.promise())
    };
    let losses = model.losses.calm();
    let has_moved = || moves % 2 == 1 || shared.lock().moves != moves;
    let mut reader = match client.open(&path).await {
        Ok(reader) if reader.status().inode == inode => reader,
        _ if has_moved() => return Ok(()),
        Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::RetryLater) => {
            return Err(error.into());
        }
        other => panic!("{path} has given {other:?}"),
    };
    let length = reader.status().length as usize;
    {
        let mut file = shared.lock();
        let least = promise.least_length(&file, model);
        assert!(length >= least, "{path} has {length} of its {least} promised bytes");
        let is_uncut = promise.cut(&file) == usize::MAX;
        assert!(!is_uncut || length <= file.bytes.len(), "{path} has {length} bytes, too many");
        // No later reader, and no recovery, may now give less.
        if is_uncut && length > file.flushed.0 && model.disturbances.has_lasted(file.undisturbed) {
            file.flushed = (length, losses);
        }
    }
    let mut found = Vec::new();
    let outcome = reader.read_to_end(&mut found).await;
    assert!(
        outcome.is_err() || found.len() == length,
        "{path} gave {} of {length} bytes",
        found.len()
    );
    {
        let file = shared.lock();
        found.truncate(promise.cut(&file));
        assert!(file.bytes.starts_with(&found), "{path} gave wrong bytes");
    }
    outcome.map(drop).or_else(|error| if has_moved() { Ok(()) } else { Err(error) })
}
