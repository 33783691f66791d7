//! Recent commits, sorted in memory. One thread writes, and any number read without a lock.
//!
//! Each keyspace has its own memtable. They share one arena, one filter and one budget, and are all
//! flushed together, so a keyspace that is rarely written holds no WAL back.

mod arena;
mod cursor;
mod filter;
mod range_deletes;
#[cfg(test)]
mod tests;
mod tree;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;

use self::arena::{Arena, Place};
pub(crate) use self::cursor::MemtableCursor;
use self::filter::Filter;
use self::range_deletes::RangeDeletes;
use self::tree::{Target, Tree};
pub(crate) use self::writer::MemtableWriter;
use crate::base::cursor::{Entry, Lookup, Probe};
use crate::base::sequence::Sequence;
use crate::base::tombstones::Tombstone;

/// In the arena, an entry is its sequence (8 bytes), key length (2), value length (4), key and
/// value.
const ENTRY_HEADER_BYTES: usize = 14;
/// The value length of a delete.
const DELETED: u32 = u32::MAX;

pub(crate) struct Memtable {
    arena: Arc<Arena>,
    tree: Tree,
    filter: Filter,
    /// Spares the readers of an idle keyspace the filter. It is published as the filter's bits are.
    has_entries: AtomicBool,
    range_deletes: RangeDeletes,
}

impl Memtable {
    #[inline]
    pub fn get(&self, probe: Probe) -> Option<Lookup> {
        let deleted_at = self.covering(probe.key, probe.sequence).map(|t| t.sequence);
        let may_hold = self.has_entries.load(Relaxed) && self.filter.may_contain(probe.hash);
        let place = may_hold.then(|| self.find(probe.key, probe.sequence));
        match place.flatten().map(|place| self.read(place)) {
            Some((entry, value)) if !entry.is_delete && Some(entry.sequence) > deleted_at => {
                Some(Lookup::Value(Bytes::copy_from_slice(value)))
            }
            None if deleted_at.is_none() => None,
            _ => Some(Lookup::Deleted),
        }
    }

    /// The newest range tombstone over `key` that a reader at `sequence` sees.
    #[inline]
    pub fn covering(&self, key: &[u8], sequence: Sequence) -> Option<Tombstone> {
        self.range_deletes.covering(key, sequence)
    }

    pub fn has_range_tombstones(&self) -> bool {
        !self.range_deletes.is_empty()
    }

    pub fn range_tombstones_after(&self, sequence: Sequence) -> impl Iterator<Item = &Tombstone> {
        self.range_deletes.after(sequence)
    }

    /// The newest version of `key` at or before `sequence`.
    fn find(&self, key: &[u8], sequence: Sequence) -> Option<Place> {
        let place = self.tree.first_from(&self.target(key, sequence))?;
        (self.read(place).0.key == key).then_some(place)
    }

    /// The point just before the versions of `key` that are at or before `sequence`.
    #[inline]
    fn target(&self, key: &[u8], sequence: Sequence) -> Target<impl Fn(Place) -> bool> {
        Target::new(key, move |place| {
            let entry = self.read(place).0;
            entry.key.cmp(key).then(sequence.cmp(&entry.sequence)).is_lt()
        })
    }

    #[inline]
    fn read(&self, place: Place) -> (Entry<'_>, &[u8]) {
        let (header, rest) = self.arena.from(place).split_at(ENTRY_HEADER_BYTES);
        let sequence = Sequence(u64::from_le_bytes(std::array::from_fn(|i| header[i])));
        let key_bytes = u16::from_le_bytes([header[8], header[9]]);
        let value_bytes = u32::from_le_bytes(std::array::from_fn(|i| header[10 + i]));
        let (key, rest) = rest.split_at(key_bytes.into());
        let is_delete = value_bytes == DELETED;
        let value = if is_delete { &[] } else { &rest[..value_bytes as usize] };
        (Entry { key, sequence, is_delete }, value)
    }
}
