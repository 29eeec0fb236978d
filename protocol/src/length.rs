//! The length of a block that is being written, from what its pipeline says. Readers and the
//! recovery of a lease follow this one rule.

use crate::{Block, Replica, ReplicaState};

/// What one member of the pipeline said.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Answer {
    /// It has a replica.
    Has(Replica),
    /// It is sure that the write never came to it.
    HasNone,
    /// It cannot tell whether it had one, as after the failure of a volume.
    Unsure,
    /// It may yet come back.
    Silent,
    /// It is not waited for any more.
    Dead,
}

impl Answer {
    /// Its replica, if that may hold all that was acknowledged of the `committed` block.
    pub fn usable(self, committed: Block) -> Option<Replica> {
        let Self::Has(replica) = self else { return None };
        replica.contains(committed).then_some(replica)
    }
}

/// A length that loses no acknowledged byte of the block that the journal has as `committed`, given
/// an answer for each member of its pipeline. `None` if no length is safe yet.
///
/// The rules are tried in order. `docs/replicas.md` has the argument for each.
pub fn choose_length(committed: Block, answers: &[Answer]) -> Option<u64> {
    let usable: Vec<_> = answers.iter().filter_map(|answer| answer.usable(committed)).collect();
    if let Some(length) = finalized_length(&usable) {
        return Some(length);
    }
    // Each of these has every acknowledged byte, so the shortest length is one that all can take.
    let writing = in_state(&usable, ReplicaState::Writing);
    if let Some(shortest) = writing.map(|block| block.length).min() {
        return Some(shortest);
    }
    // The others may have lost power, and with it bytes that a silent datanode still has.
    if answers.contains(&Answer::Silent) {
        return None;
    }
    let recovered = in_state(&usable, ReplicaState::RecoveredAtStart);
    if let Some(longest) = recovered.map(|block| block.length).max() {
        return Some(longest);
    }
    let has_any_replica = answers.iter().any(|answer| matches!(answer, Answer::Has(_)));
    let was_never_begun =
        committed.length == 0 && !has_any_replica && answers.contains(&Answer::HasNone);
    was_never_begun.then_some(0)
}

fn in_state(replicas: &[Replica], state: ReplicaState) -> impl Iterator<Item = Block> {
    replicas.iter().filter(move |replica| replica.state == state).map(|replica| replica.block)
}

/// The length at which the writer ended the block, if a finalised replica can be trusted for that.
fn finalized_length(usable: &[Replica]) -> Option<u64> {
    // One that was finalised without a sync may have lost its end in a power cut.
    let is_cut_short = |block: &Block| {
        let mut others = usable.iter().map(|other| other.block);
        others.any(|other| other.stamp == block.stamp && other.length > block.length)
    };
    // If a replica that is still being written is shorter, the end was never acknowledged, and
    // keeping it would cost the block its other replicas.
    let is_ahead = |block: &Block| {
        in_state(usable, ReplicaState::Writing)
            .any(|other| other.stamp >= block.stamp && other.length < block.length)
    };
    in_state(usable, ReplicaState::Finalized)
        .filter(|block| !is_cut_short(block) && !is_ahead(block))
        .max_by_key(|block| block.stamp)
        .map(|block| block.length)
}

#[cfg(test)]
mod tests {
    use super::Answer::*;
    use super::*;
    use crate::ReplicaState::*;
    use crate::{BlockId, GenerationStamp};

    #[test]
    fn the_length_never_loses_an_acknowledged_byte() {
        let block = |stamp, length| Block { id: BlockId(1), stamp: GenerationStamp(stamp), length };
        let has = |state, stamp, length| Has(Replica { block: block(stamp, length), state });
        for (journalled, answers, expected) in [
            (0, vec![has(Writing, 5, 10), has(Finalized, 5, 30), Silent], Some(10)),
            (0, vec![has(Writing, 5, 10), has(Finalized, 6, 30), Silent], Some(30)),
            (0, vec![has(RecoveredAtStart, 5, 10), has(Finalized, 5, 30), Silent], Some(30)),
            (0, vec![has(Finalized, 6, 30), has(Finalized, 7, 20)], Some(20)),
            (
                0,
                vec![has(Writing, 5, 20), has(Writing, 6, 10), has(RecoveredAtStart, 5, 3)],
                Some(10),
            ),
            (0, vec![has(Finalized, 4, 5), has(Writing, 5, 20), has(Corrupt, 5, 9)], Some(20)),
            (0, vec![has(RecoveredAtStart, 5, 3), has(RecoveredAtStart, 5, 8), Dead], Some(8)),
            (0, vec![has(RecoveredAtStart, 5, 3), Silent], None),
            (9, vec![has(Writing, 5, 8), has(RecoveredAtStart, 5, 12)], Some(12)),
            (9, vec![has(RecoveredAtStart, 5, 8), HasNone], None),
            (9, vec![HasNone, HasNone], None),
            (0, vec![HasNone, HasNone], Some(0)),
            (0, vec![HasNone, Dead], Some(0)),
            (0, vec![HasNone, Silent], None),
            (0, vec![Dead, Dead], None),
            (0, vec![Silent, Silent], None),
            (0, vec![Unsure, Unsure], None),
            (0, vec![HasNone, Unsure], Some(0)),
            (0, vec![has(RecoveredAtStart, 5, 3), Unsure], Some(3)),
            (0, vec![has(Writing, 5, 20), has(Finalized, 5, 0)], Some(20)),
        ] {
            assert_eq!(
                choose_length(block(5, journalled), &answers),
                expected,
                "{journalled} {answers:?}"
            );
        }
    }
}
