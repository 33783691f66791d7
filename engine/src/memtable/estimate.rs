//! Estimates what a memtable holds in a span of keys, from a sample of its tree's leaves.

use super::arena::ArenaOffset;
use super::reader::Memtable;
use super::record::ValueLocation;
use crate::types::entry_kind::EntryKind;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::tally::Tally;

/// A span with no more leaves than this is counted exactly.
const SAMPLED_LEAVES: usize = 64;

impl Memtable {
    /// Counts each key in `span` once, as a reader at `sequence` sees it.
    pub fn estimate(&self, span: &Span, sequence: Sequence) -> Tally {
        let start = self.search_key(&span.start, Sequence::LATEST);
        let end = span.end.key().map(|key| self.search_key(key, Sequence::LATEST));
        let leaves = self.tree.leaves_between(&start, end.as_ref());
        let sample_count = leaves.len().min(SAMPLED_LEAVES);

        let mut tally = Tally::default();
        for sample in 0..sample_count {
            let middle_of_stride = (2 * sample + 1) * leaves.len() / (2 * sample_count);
            for offset in self.tree.entries_of_leaf(leaves[middle_of_stride]) {
                tally += self.tally_of(offset, span, sequence);
            }
        }
        tally * (leaves.len() as f64 / sample_count.max(1) as f64)
    }

    fn tally_of(&self, offset: ArenaOffset, span: &Span, sequence: Sequence) -> Tally {
        let record = self.record(offset);
        let key = record.entry.key;
        let is_current = span.contains(key)
            && self.find(key, sequence).is_some_and(|newest| newest.0 == offset.0)
            && self.range_deleted_at(key, sequence) < Some(record.entry.sequence);
        if !is_current {
            return Tally::default();
        }
        match record.entry.kind {
            EntryKind::Put(..) => {
                let value_bytes = match record.value_location() {
                    ValueLocation::Arena(value) => value.len(),
                    ValueLocation::Host { value_bytes, .. } => value_bytes,
                };
                Tally { puts: 1.0, deletes: 0.0, bytes: (key.len() + value_bytes) as f64 }
            }
            EntryKind::Delete => Tally { deletes: 1.0, ..Tally::default() },
        }
    }
}
