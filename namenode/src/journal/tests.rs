use std::convert::Infallible;
use std::fs;

use uuid::Uuid;

use super::*;
use crate::edit::{Action, Delete};

fn edit(index: u64) -> Edit {
    Edit {
        time_ms: index,
        ..Edit::new(None, Action::Delete(Delete { parent: 1, name: format!("name {index}") }))
    }
}

fn read(path: &Path) -> Result<(Replayed, u64), DiskError> {
    let mut count = 0;
    let replayed = replay(path, |position, found| {
        count += 1;
        assert_eq!((position.index, found), (count, &edit(count)));
        Ok::<_, Infallible>(())
    });
    Ok((replayed?, count))
}

/// Appends edits up to `last`, each in a batch of its own, and returns where each batch ends.
async fn extend(path: &Path, last: u64) -> Vec<u64> {
    let (replayed, count) = read(path).unwrap();
    let journal = Journal::resume(replayed, ()).unwrap();
    let mut ends = Vec::new();
    for index in count + 1..=last {
        journal.append(Position { term: 1, index }, &edit(index), || ()).unwrap();
        journal.wait_for(index).await.unwrap();
        let name = format!("name {index}");
        let start = fs::read(path)
            .unwrap()
            .windows(name.len())
            .position(|window| window == name.as_bytes());
        ends.push((start.unwrap() + name.len()) as u64);
    }
    journal.close().await;
    ends
}

async fn journal_of(last: u64) -> (tempfile::TempDir, PathBuf, Vec<u64>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    create(&path, ClusterId(Uuid::nil()), &edit(1)).unwrap();
    let ends = extend(&path, last).await;
    (folder, path, ends)
}

#[tokio::test]
async fn a_journal_cut_at_any_byte_opens_with_all_earlier_edits_and_goes_on() {
    let (folder, path, ends) = journal_of(4).await;
    let whole = fs::read(&path).unwrap();
    for cut in ends[0]..=ends[2] + batch::HEADER as u64 {
        fs::write(&path, &whole[..cut as usize]).unwrap();
        let expected = 1 + ends.iter().filter(|&&end| end <= cut).count() as u64;
        assert_eq!(read(&path).unwrap().1, expected, "cut at {cut}");
    }
    fs::write(&path, &whole[..ends[2] as usize - 3]).unwrap();
    extend(&path, 6).await;
    assert_eq!(read(&path).unwrap().1, 6);
    let kept =
        fs::read_dir(folder.path()).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    assert!(
        kept.into_iter().any(|bytes| bytes.starts_with(b"VRBLTORN") && bytes.ends_with(b"nam"))
    );
}

#[tokio::test]
async fn a_flipped_byte_in_any_acknowledged_edit_is_refused_with_its_offset() {
    let (_folder, path, ends) = journal_of(3).await;
    let mut bytes = fs::read(&path).unwrap();
    bytes.truncate(4096);
    for offset in 0..ends[1] as usize {
        bytes[offset] ^= 0x10;
        fs::write(&path, &bytes).unwrap();
        let error = read(&path).err().unwrap_or_else(|| panic!("a flip at {offset} passed"));
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
        assert!(
            !matches!(error, DiskError::Damaged { offset: named, .. } if named > offset as u64),
            "{error}"
        );
        assert_eq!(fs::read(&path).unwrap(), bytes);
        bytes[offset] ^= 0x10;
    }
}

#[tokio::test]
async fn edits_past_the_first_allocation_survive() {
    let (_folder, path, _) = journal_of(1).await;
    let journal = Journal::resume(read(&path).unwrap().0, ()).unwrap();
    for index in 2..=100_000 {
        journal.append(Position { term: 1, index }, &edit(index), || ()).unwrap();
    }
    journal.close().await;
    assert!(fs::metadata(&path).unwrap().len() > 2 * GROWTH);
    assert_eq!(read(&path).unwrap().1, 100_000);
}

#[tokio::test]
async fn a_full_disk_refuses_an_edit_before_it_is_applied() {
    let (_folder, path, _) = journal_of(1).await;
    let full = File::options().write(true).open("/dev/full").unwrap();
    let journal = Journal::resume(Replayed { file: full, ..read(&path).unwrap().0 }, ()).unwrap();
    let refusal =
        journal.append(Position { term: 1, index: 2 }, &edit(2), || panic!("it was applied"));
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::NoSpace);
}

#[tokio::test]
async fn after_a_failed_write_nothing_is_acknowledged() {
    let (_folder, path, _) = journal_of(2).await;
    let read_only = File::open(&path).unwrap();
    let journal =
        Journal::resume(Replayed { file: read_only, ..read(&path).unwrap().0 }, ()).unwrap();
    journal.append(Position { term: 1, index: 3 }, &edit(3), || ()).unwrap();
    assert!(journal.wait_for(3).await.unwrap_err().to_string().contains("journal has failed"));
    assert!(journal.append(Position { term: 1, index: 4 }, &edit(4), || ()).is_err());
}
