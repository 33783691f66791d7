//! The commits that were made in the manifest while earlier ones were still only in a WAL.

use std::collections::BTreeMap;

use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;

/// The sequence of each such commit, and the keyspace that it dropped, if it did.
#[derive(Clone, Default)]
pub(crate) struct UnflushedCommits {
    dropped_by_sequence: BTreeMap<Sequence, Option<KeyspaceId>>,
    /// The drops again, since a replay asks about each operation of a dropped keyspace.
    sequence_by_dropped: BTreeMap<KeyspaceId, Sequence>,
}

impl UnflushedCommits {
    pub fn len(&self) -> usize {
        self.dropped_by_sequence.len()
    }

    pub fn is_empty(&self) -> bool {
        self.dropped_by_sequence.is_empty()
    }

    pub fn contains(&self, sequence: Sequence) -> bool {
        self.dropped_by_sequence.contains_key(&sequence)
    }

    /// `last`, moved on over any of these commits that directly follow it.
    pub fn skip_after(&self, mut last: Sequence) -> Sequence {
        while self.contains(last.next()) {
            last = last.next();
        }
        last
    }

    /// Whether one of these commits dropped `keyspace` after `sequence`.
    pub fn drops_after(&self, keyspace: KeyspaceId, sequence: Sequence) -> bool {
        self.sequence_by_dropped.get(&keyspace).is_some_and(|dropped_at| *dropped_at > sequence)
    }

    pub(super) fn last(&self) -> Option<Sequence> {
        self.dropped_by_sequence.keys().next_back().copied()
    }

    /// In order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Sequence, Option<KeyspaceId>)> {
        self.dropped_by_sequence.iter().map(|(sequence, dropped)| (*sequence, *dropped))
    }

    pub(super) fn insert(&mut self, sequence: Sequence, dropped: Option<KeyspaceId>) {
        self.dropped_by_sequence.insert(sequence, dropped);
        self.sequence_by_dropped.extend(dropped.map(|keyspace| (keyspace, sequence)));
    }

    pub(super) fn remove_up_to(&mut self, flushed: Sequence) {
        while let Some(first) = self.dropped_by_sequence.first_entry()
            && *first.key() <= flushed
        {
            if let Some(keyspace) = first.remove() {
                self.sequence_by_dropped.remove(&keyspace);
            }
        }
    }
}
