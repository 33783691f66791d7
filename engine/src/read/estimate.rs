//! Estimates the number of keys in a span, and their size, without reading them.

use sealstone_platform::Result;

use super::view::{ReadView, TombstonePages};
use crate::types::span::{KeyBound, Span};
use crate::types::tally::Tally;

/// How many adjoining range tombstones are followed from the start of a table or a memtable.
const MAX_TOMBSTONES_FOLLOWED: usize = 16;

/// About how much a range of keys holds. See [`Keyspace::estimate_range`](crate::Keyspace::estimate_range).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Estimate {
    /// How many keys have a value.
    pub keys: u64,
    /// What the entries take up in tables and value files, plus the size of the unflushed keys and values.
    pub bytes: u64,
}

impl ReadView {
    pub fn estimate(&self, span: &Span) -> Result<Estimate> {
        if span.is_empty() {
            return Ok(Estimate::default());
        }
        let mut keys = 0.0_f64;
        let mut bytes = 0.0;
        // Each delete is taken to cancel one key of an older source, if there are any.
        for tally in self.tallies(span)?.iter().rev() {
            keys = (keys - tally.deletes).max(0.0) + tally.puts;
            bytes += tally.bytes;
        }
        Ok(Estimate { keys: keys.round() as u64, bytes: bytes.round() as u64 })
    }

    /// One for each source, newest first.
    fn tallies(&self, span: &Span) -> Result<Vec<Tally>> {
        let mut pages = TombstonePages::default();
        let mut tallies = Vec::new();
        for (memtable, visible) in self.memtables() {
            let rest = self.without_deleted_start(span.clone(), tallies.len(), &mut pages)?;
            tallies.push(rest.map(|rest| memtable.estimate(&rest, visible)).unwrap_or_default());
        }
        for run in self.runs() {
            let mut tally = Tally::default();
            for table in &run.tables[run.overlapping(span)] {
                let part = span.intersect(&table.meta.span);
                if let Some(rest) = self.without_deleted_start(part, tallies.len(), &mut pages)? {
                    tally += table.estimate(&rest)?;
                }
            }
            tallies.push(tally);
        }
        Ok(tallies)
    }

    /// What is left of `span` after the range tombstones over its start that are newer than `source`.
    fn without_deleted_start(
        &self,
        mut span: Span,
        source: usize,
        pages: &mut TombstonePages,
    ) -> Result<Option<Span>> {
        let Some(last_newer) = source.checked_sub(1) else { return Ok(Some(span)) };
        for _ in 0..MAX_TOMBSTONES_FOLLOWED {
            let Some(found) = self.covering_tombstone(&span.start, last_newer, pages)? else {
                break;
            };
            match found.tombstone.span.end {
                KeyBound::Before(end) if span.end.is_after(&end) => span.start = end,
                _ => return Ok(None),
            }
        }
        Ok(Some(span))
    }
}
