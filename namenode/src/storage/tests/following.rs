//! What only a member of a larger group does: vote, take back entries, and go on from another's
//! image.

use super::*;

const VOTE: Vote = Vote { term: 5, candidate: 9, has_won: false };

impl Running {
    /// The terms of all the entries that its journal can give.
    fn terms(&self) -> Vec<u64> {
        let journal = &self.storage.journal;
        let LogBounds { purged, last } = journal.bounds();
        let mut terms = Vec::new();
        let mut next = purged.index + 1;
        while next <= last.index {
            let entries = self.runtime.block_on(journal.read(next..u64::MAX, 1)).unwrap();
            assert_eq!(entries[0].id.index, next);
            next += entries.len() as u64;
            terms.extend(entries.iter().map(|entry| entry.id.term));
        }
        terms
    }

    /// One entry with no edits for each of `terms`. None is committed.
    fn append_blanks(&self, terms: &[u64]) -> FsResult<()> {
        let journal = &self.storage.journal;
        let blank = |(index, &term)| LogEntry { id: EntryId { term, index }, content: None };
        journal.append((journal.bounds().last.index + 1..).zip(terms).map(blank), Box::new(drop));
        self.runtime.block_on(journal.flush())
    }

    fn install_from(&mut self, other: &Running) -> FsResult<()> {
        let image = other.storage.image.borrow().clone().unwrap();
        let applied = image.applied.clone();
        let pieces: Vec<_> = other.runtime.block_on(other.storage.stream_image(&image).collect());
        self.runtime.block_on(async {
            let received = self.storage.receive(applied.clone(), stream::iter(pieces)).await?;
            self.namespace = self.storage.install(received, Namespace::default()).await?;
            self.applied = applied;
            Ok(())
        })
    }
}

type Step<'a> = &'a dyn Fn(&mut Running) -> FsResult<()>;

#[test]
fn no_fault_at_any_step_forgets_a_vote_or_brings_back_an_entry_that_was_overridden() {
    let work = |disk: &SimulatedDisk| {
        let Ok(mut running) = Running::start(disk) else { return 0 };
        let kept = running.storage.journal.bounds().last;
        let journal = running.storage.journal.clone();
        let steps: [Step<'_>; 6] = [
            &|running| running.append_blanks(&[2, 2, 2]),
            &|running| running.runtime.block_on(journal.save_vote(VOTE)),
            &|running| running.save_image(),
            &|running| running.runtime.block_on(journal.truncate_after(kept)),
            &|running| running.append_blanks(&[5]),
            &|running| running.save_image(),
        ];
        let done = steps.iter().take_while(|step| step(&mut running).is_ok()).count();
        running.stop();
        done
    };
    let steps = disk_after("1").at_every_step(work, |&done, left| {
        let running = Running::start(left).unwrap();
        let uncommitted: Vec<_> = running.terms().into_iter().filter(|&term| term > 1).collect();
        let possible: &[&[u64]] = match done {
            0 => &[&[], &[2, 2, 2]],
            1 | 2 => &[&[2, 2, 2]],
            3 => &[&[2, 2, 2], &[]],
            4 => &[&[], &[5]],
            _ => &[&[5]],
        };
        assert!(possible.contains(&&uncommitted[..]), "{uncommitted:?} after {done} steps");
        assert!(done < 2 || running.storage.journal.vote() == Some(VOTE));
        assert_eq!(running.stop(), 2);
    });
    assert!(steps > 30, "{steps}");
}

#[test]
fn entries_that_have_left_memory_are_read_from_the_files_as_they_were_overridden() {
    let disk = disk_after("");
    let mut running = Running::start(&disk).unwrap();
    let mut expected = running.terms();
    for term in (2..40).step_by(2) {
        let kept = running.storage.journal.bounds().last;
        running.append_blanks(&[term; 3]).unwrap();
        running.runtime.block_on(running.storage.journal.truncate_after(kept)).unwrap();
        running.term = term + 1;
        for _ in 0..term % 5 + 1 {
            running.edit(1).unwrap();
            expected.push(term + 1);
        }
        assert_eq!(running.terms(), expected);
    }
    let last = running.applied.last.index;
    let reloaded = running.runtime.block_on(running.storage.reload(last, Namespace::default()));
    assert!(reloaded.unwrap() == running.namespace);
    running.stop();
    assert_eq!(Running::start(&disk).unwrap().terms(), expected);
}

#[test]
fn another_members_image_takes_effect_wholly_or_not_at_all() {
    let behind = disk_after("1c1");
    let mut leader = Running::start(&behind.after_restart()).unwrap();
    leader.term = 7;
    for _ in 0..3 {
        leader.edit(2).unwrap();
    }
    leader.save_image().unwrap();
    let old = last_index(&behind).unwrap();
    let work = |disk: &SimulatedDisk| {
        let mut running = Running::start(disk).ok()?;
        let voted = running.runtime.block_on(running.storage.journal.save_vote(VOTE));
        let installed = voted.and_then(|()| running.install_from(&leader));
        running.stop();
        installed.ok()
    };
    behind.at_every_step(work, |installed, left| {
        let running = Running::start(left).unwrap();
        let is_new = running.acknowledged == leader.acknowledged;
        assert!(is_new || installed.is_none() && running.acknowledged == old);
        assert!(!is_new || running.storage.journal.vote() == Some(VOTE));
        running.stop();
        assert_eq!(run(left, "1c").map(|(_, failures)| failures), Some(0));
    });
}

#[test]
fn an_image_that_is_damaged_on_its_senders_disk_is_refused_before_it_counts() {
    let mut leader = Running::start(&disk_after("3")).unwrap();
    leader.save_image().unwrap();
    let image = leader.storage.image.borrow().clone().unwrap();
    let mut bytes = vec![0; image.file.length().unwrap() as usize];
    image.file.read_at(0, &mut bytes).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    let pieces = stream::iter([Ok(bytes.into())]);
    let received = leader.runtime.block_on(leader.storage.receive(image.applied, pieces));
    assert_eq!(received.err().unwrap().kind(), ErrorKind::Corrupt);
}

#[test]
fn a_new_group_is_founded_wholly_or_not_at_all_with_what_was_not_known_to_be_committed() {
    let survivor = disk_after("2c1");
    let mut running = Running::start(&survivor).unwrap();
    let old_id = running.storage.owner.member_id;
    Rc::clone(&running.runtime).block_on(running.append(1)).unwrap();
    let last = running.stop() + 1;
    let work = |disk: &SimulatedDisk| {
        let (cluster_id, namespace) = read_backup(&disk.disk(), Path::new(FOLDER)).ok()?;
        let folder = NewFolder::open(&disk.disk(), Path::new(FOLDER), true).ok()?;
        folder.found(cluster_id, member(old_id + 1), &namespace.snapshot().unwrap()).ok()
    };
    survivor.at_every_step(work, |founded, left| {
        let running = Running::start(left).unwrap();
        let is_new = running.storage.owner.member_id != old_id;
        assert!(is_new || founded.is_none());
        assert_eq!(running.stop(), last);
    });
}
