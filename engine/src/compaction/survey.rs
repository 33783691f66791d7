//! Estimates how much of a store's space is garbage, from a sample of its tables' bytes.
//!
//! Counts cannot tell that: one delete may free nothing or a gigabyte, and an overwrite looks like a
//! new key. So the survey picks entries at even distances among all bytes, and looks up whether each
//! has been overwritten or deleted. It reads files only when it is taken. Later writes and the ends of
//! snapshots are allowed for from memory, until a flush or a compaction changes the tables.

use std::collections::BTreeMap;

use sealstone_platform::Result;

use crate::table::Sampled;
use crate::types::entry_kind::EntryKind;
use crate::types::hash::filter_hash;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::version::{KeyspaceVersion, Version};

/// This many give a standard error of at most 3% of the store.
const SAMPLE_COUNT: u64 = 256;
/// A small store needs fewer.
const MIN_BYTES_PER_SAMPLE: u64 = 256;
/// Space is reclaimed once this part of the store is garbage.
const STORE_GARBAGE_DIVISOR: u64 = 5;
/// It is then reclaimed in each keyspace of which this part is.
const KEYSPACE_GARBAGE_DIVISOR: u64 = 6;

#[derive(Default)]
pub(crate) struct GarbageSurvey {
    samples: BTreeMap<KeyspaceId, Vec<Sample>>,
    bytes_per_sample: u64,
}

/// A sampled entry. Readers need it from the sequence `written` up to `superseded`.
struct Sample {
    /// `None` if later writes make no difference.
    key: Option<Vec<u8>>,
    written: Sequence,
    superseded: Option<Sequence>,
}

/// One keyspace's share of the space.
struct Usage {
    id: KeyspaceId,
    file_bytes: u64,
    garbage_bytes: u64,
}

impl GarbageSurvey {
    pub fn take(version: &Version) -> Result<Self> {
        let data_bytes: u64 = version.tables().map(|table| table.meta.data_bytes()).sum();
        let bytes_per_sample = data_bytes.div_ceil(SAMPLE_COUNT).max(MIN_BYTES_PER_SAMPLE);

        let mut samples = BTreeMap::<_, Vec<_>>::new();
        let mut positions = Positions::new(bytes_per_sample);
        // The garbage of a FIFO keyspace leaves with its oldest tables.
        for keyspace in version.keyspaces().filter(|keyspace| !keyspace.meta.options.is_fifo()) {
            for table in keyspace.levels.tables() {
                for position in positions.within_next(table.meta.data_bytes()) {
                    let sample = match table.sample(position)? {
                        Sampled::Entry { key, sequence, kind } => {
                            Sample::of_entry(keyspace, key, sequence, kind)?
                        }
                        Sampled::RangeTombstones => Sample::of_tombstone(table.meta.counts.newest),
                        Sampled::Overhead => continue,
                    };
                    samples.entry(keyspace.meta.id).or_default().push(sample);
                }
            }
        }
        Ok(Self { samples, bytes_per_sample })
    }

    /// The keyspaces that are worth compacting, if the store has at least `min_bytes` of garbage.
    /// `version` must have the surveyed tables, and `snapshots` must ascend.
    pub fn wasteful_keyspaces(
        &self,
        version: &Version,
        snapshots: &[Sequence],
        min_bytes: u64,
    ) -> Vec<KeyspaceId> {
        let usages: Vec<_> =
            version.keyspaces().map(|keyspace| self.usage(keyspace, snapshots)).collect();
        let file_bytes: u64 = usages.iter().map(|usage| usage.file_bytes).sum();
        let garbage_bytes: u64 = usages.iter().map(|usage| usage.garbage_bytes).sum();
        if garbage_bytes < min_bytes.max(file_bytes / STORE_GARBAGE_DIVISOR) {
            return Vec::new();
        }

        let is_wasteful =
            |usage: &&Usage| usage.garbage_bytes > usage.file_bytes / KEYSPACE_GARBAGE_DIVISOR;
        usages.iter().filter(is_wasteful).map(|usage| usage.id).collect()
    }

    fn usage(&self, keyspace: &KeyspaceVersion, snapshots: &[Sequence]) -> Usage {
        let id = keyspace.meta.id;
        let samples = self.samples.get(&id).into_iter().flatten();
        let dead_count = samples.filter(|sample| sample.is_dead(keyspace, snapshots)).count();
        Usage {
            id,
            file_bytes: keyspace.levels.file_bytes(),
            garbage_bytes: dead_count as u64 * self.bytes_per_sample
                + keyspace.levels.value_files.garbage_bytes(),
        }
    }
}

impl Sample {
    fn of_entry(
        keyspace: &KeyspaceVersion,
        key: Vec<u8>,
        written: Sequence,
        kind: EntryKind,
    ) -> Result<Self> {
        Ok(match kind {
            EntryKind::Put(..) => {
                let superseded = keyspace.last_write(&key)?.filter(|last| *last > written);
                Self { key: superseded.is_none().then_some(key), written, superseded }
            }
            EntryKind::Delete => Self::of_tombstone(written),
        })
    }

    /// A tombstone is needed only while a snapshot sees what it deletes.
    fn of_tombstone(sequence: Sequence) -> Self {
        Self { key: None, written: Sequence::ZERO, superseded: Some(sequence) }
    }

    fn is_dead(&self, keyspace: &KeyspaceVersion, snapshots: &[Sequence]) -> bool {
        let in_memtable = self.key.as_ref().and_then(|key| keyspace.last_unflushed_write(key));
        let Some(superseded) = self.superseded.or(in_memtable) else { return false };
        let first_that_may_see = snapshots.partition_point(|snapshot| *snapshot < self.written);
        snapshots.get(first_that_may_see).is_none_or(|snapshot| *snapshot >= superseded)
    }
}

/// One position in each stretch of `bytes_per_sample` bytes, as if all tables lay end to end.
struct Positions {
    bytes_per_sample: u64,
    taken: u64,
    /// Where the next table begins.
    table_start: u64,
}

impl Positions {
    fn new(bytes_per_sample: u64) -> Self {
        Self { bytes_per_sample, taken: 0, table_start: 0 }
    }

    /// The positions inside the next table, counted from its start.
    fn within_next(&mut self, table_bytes: u64) -> Vec<u64> {
        let table_end = self.table_start + table_bytes;
        let mut positions = Vec::new();
        while self.upcoming() < table_end {
            positions.push(self.upcoming() - self.table_start);
            self.taken += 1;
        }
        self.table_start = table_end;
        positions
    }

    /// The place within each stretch varies, or a regular pattern of deletes could escape notice.
    fn upcoming(&self) -> u64 {
        let place = filter_hash(&self.taken.to_le_bytes()) % self.bytes_per_sample;
        self.taken * self.bytes_per_sample + place
    }
}
