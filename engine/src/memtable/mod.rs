//! Recent commits, sorted in memory. One thread writes, and any number read without a lock.

mod arena;
mod cursor;
mod filter;
mod range_deletes;
#[cfg(test)]
mod tests;
mod tree;

use std::sync::Arc;

use bytes::Bytes;

use self::arena::{Arena, ArenaWriter, Place};
pub(crate) use self::cursor::MemtableCursor;
use self::filter::Filter;
use self::range_deletes::RangeDeletes;
use self::tree::{Target, Tree};
use crate::base::cursor::{Entry, Lookup, Probe, filter_hash};
use crate::base::operation::Operation;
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
    range_deletes: RangeDeletes,
}

impl Memtable {
    #[inline]
    pub fn get(&self, probe: Probe) -> Option<Lookup> {
        let deleted_at = self.covering(probe.key, probe.sequence).map(|t| t.sequence);
        let place =
            self.filter.may_contain(probe.hash).then(|| self.find(probe.key, probe.sequence));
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

    pub fn range_tombstones(&self) -> impl Iterator<Item = &Tombstone> {
        self.range_deletes.iter()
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

/// The only way to add to a memtable.
pub(crate) struct MemtableWriter {
    memtable: Arc<Memtable>,
    arena: ArenaWriter,
    memory_bytes: usize,
}

impl MemtableWriter {
    /// `expected_bytes` only sizes the filter.
    pub fn new(expected_bytes: usize) -> Self {
        let arena = ArenaWriter::default();
        let memtable = Arc::new(Memtable {
            arena: arena.arena().clone(),
            tree: Tree::new(),
            filter: Filter::new(expected_bytes),
            range_deletes: RangeDeletes::default(),
        });
        Self { memtable, arena, memory_bytes: 0 }
    }

    pub fn memtable(&self) -> &Arc<Memtable> {
        &self.memtable
    }

    /// What the operations so far take up. It is 0 only if there were none.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// Sequences must rise, and keys and values must be within their limits.
    #[inline]
    pub fn apply(&mut self, sequence: Sequence, operation: Operation) {
        self.memory_bytes += match operation {
            Operation::Put { key, value } => self.insert(sequence, key, value, value.len() as u32),
            Operation::Delete { key } => self.insert(sequence, key, &[], DELETED),
            Operation::DeleteRange(span) => {
                self.memtable.range_deletes.push(Tombstone { span, sequence })
            }
        };
    }

    fn insert(&mut self, sequence: Sequence, key: &[u8], value: &[u8], value_field: u32) -> usize {
        let mut header = [0; ENTRY_HEADER_BYTES];
        header[..8].copy_from_slice(&sequence.0.to_le_bytes());
        header[8..10].copy_from_slice(&(key.len() as u16).to_le_bytes());
        header[10..].copy_from_slice(&value_field.to_le_bytes());
        let memtable = &*self.memtable;
        memtable.filter.add(filter_hash(key));
        let place = self.arena.push([&header, key, value]);
        let tree_bytes = memtable.tree.insert(&memtable.target(key, sequence), place);
        ENTRY_HEADER_BYTES + key.len() + value.len() + tree_bytes
    }
}
