//! Reads any writer's files, whatever is being done to them.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::io::AsyncReadExt;
use verbline_client::{Client, ErrorKind};

use super::model::{Model, SharedFile};

pub(super) async fn run(client: Client, model: Arc<Model>, mut random: Rng) {
    while model.goes_on() {
        let file = random.choice(model.files.lock().iter()).cloned();
        match file {
            Some(file) if check(&client, &file).await.is_ok() => model.tally.lock().reads += 1,
            file => {
                model.tally.lock().failed_reads += u64::from(file.is_some());
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

/// Panics if the cluster gives a wrong answer, and fails if it gives none.
pub(super) async fn check(client: &Client, shared: &SharedFile) -> std::io::Result<()> {
    let (path, inode, moves, acknowledged, cuts) = {
        let file = shared.lock();
        (file.path.clone(), file.created.inode, file.moves, file.acknowledged, file.cuts.len())
    };
    let has_moved = || moves % 2 == 1 || shared.lock().moves != moves;
    let mut reader = match client.open(&path).await {
        Ok(reader) if reader.status().inode == inode => reader,
        _ if has_moved() => return Ok(()),
        Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error.into()),
        other => panic!("{path} has given {other:?}"),
    };
    let (length, mut found) = (reader.status().length as usize, Vec::new());
    assert!(length >= acknowledged, "{path} has {length} of its {acknowledged} acknowledged bytes");
    let outcome = reader.read_to_end(&mut found).await;
    assert!(
        outcome.is_err() || found.len() == length,
        "{path} gave {} of {length} bytes",
        found.len()
    );
    {
        let file = shared.lock();
        found.truncate(file.cuts.get(cuts).copied().unwrap_or(usize::MAX));
        assert!(file.bytes.starts_with(&found), "{path} gave wrong bytes");
    }
    outcome.map(drop).or_else(|error| if has_moved() { Ok(()) } else { Err(error) })
}
