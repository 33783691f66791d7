//! One keyspace's memtable, and point reads from it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use sealstone_platform::Result;

use super::arena::{Arena, ArenaOffset};
use super::btree::BTree;
use super::btree_node::SearchKey;
use super::filter::Filter;
use super::host_values::{HostValues, ValueHandle};
use super::merkle_state::MerkleState;
use super::range_tombstones::{PinnedTombstones, RangeTombstones};
use super::record::{Record, ValueLocation};
use crate::types::cursor::{Entry, LookupKey};
use crate::types::entry_kind::EntryKind;
use crate::types::fetch::Fetch;
use crate::types::range_tombstone::RangeTombstone;
use crate::types::sequence::Sequence;
use crate::types::span::Span;

/// The entries and range tombstones that one keyspace has in one write buffer.
pub(crate) struct Memtable {
    arena: Arc<Arena>,
    host_values: Option<Arc<HostValues>>,
    pub(super) tree: BTree,
    filter: Filter,
    /// Lets reads of an idle keyspace skip the shared filter. As for the filter, relaxed access is
    /// enough.
    pub(super) has_entries: AtomicBool,
    /// Whether any entry has a deadline. Relaxed access is enough here too.
    pub(super) has_deadlines: AtomicBool,
    pub(super) range_tombstones: RangeTombstones,
    pub(super) merkle: MerkleState,
}

impl Memtable {
    /// An empty memtable. It shares the arguments with the others of its write buffer.
    pub(super) fn new(
        arena: Arc<Arena>,
        host_values: Option<Arc<HostValues>>,
        filter: Filter,
    ) -> Self {
        Self {
            arena,
            host_values,
            tree: BTree::new(),
            filter,
            has_entries: AtomicBool::new(false),
            has_deadlines: AtomicBool::new(false),
            range_tombstones: RangeTombstones::default(),
            merkle: MerkleState::default(),
        }
    }

    /// The newest visible entry of a key, where a range tombstone counts as a delete. `None` means
    /// that older memtables and tables must be asked.
    #[inline]
    pub fn get<F: Fetch>(&self, lookup: LookupKey<F>) -> Result<Option<EntryKind<Bytes>>> {
        let deleted_at = self.range_deleted_at(lookup.key, lookup.sequence);
        let may_hold = self.has_entries.load(Relaxed) && self.filter.may_contain(lookup.hash);
        let offset = if may_hold { self.find(lookup.key, lookup.sequence) } else { None };
        let Some(offset) = offset else { return Ok(deleted_at.map(|_| EntryKind::Delete)) };

        let record = self.record(offset);
        if deleted_at.is_some_and(|deleted_at| deleted_at >= record.entry.sequence) {
            return Ok(Some(EntryKind::Delete));
        }
        if !F::OPENS_VALUE {
            return Ok(Some(record.entry.kind.map(|()| Bytes::new())));
        }
        record.entry.kind.try_map(|()| self.owned_value(&record)).map(Some)
    }

    /// The newest range tombstone over `key` that a reader at `sequence` sees.
    #[inline]
    pub fn covering_tombstone(&self, key: &[u8], sequence: Sequence) -> Option<RangeTombstone> {
        self.range_tombstones.covering(key, sequence, |fragment| fragment.to_tombstone())
    }

    pub fn has_deadlines(&self) -> bool {
        self.has_deadlines.load(Relaxed)
    }

    pub fn has_range_tombstones(&self) -> bool {
        !self.range_tombstones.is_empty()
    }

    /// Whether a range tombstone that is newer than `since` overlaps one of `spans`, which must come
    /// from [`Span::union`].
    pub fn has_newer_range_tombstone(&self, spans: &[Span], since: Sequence) -> bool {
        self.range_tombstones.any_newer_in(spans, since)
    }

    /// The range tombstones, if there are any. The memtable must take no more writes.
    pub fn final_range_tombstones(&self) -> Option<PinnedTombstones> {
        self.range_tombstones.pin(Sequence::LATEST)
    }

    /// Whether any entry or range tombstone is in `span`, which must not be empty.
    pub fn overlaps(&self, span: &Span) -> bool {
        let first = self.tree.first_after(&self.search_key(&span.start, Sequence::LATEST));
        first.is_some_and(|offset| span.end.is_after(self.entry(offset).key))
            || self.has_newer_range_tombstone(std::slice::from_ref(span), Sequence::ZERO)
    }

    /// The last commit that wrote `key` or deleted a range around it.
    pub fn last_write(&self, key: &[u8]) -> Option<Sequence> {
        let written_at = self.find(key, Sequence::LATEST).map(|offset| self.entry(offset).sequence);
        written_at.max(self.range_deleted_at(key, Sequence::LATEST))
    }

    #[inline]
    pub(super) fn range_deleted_at(&self, key: &[u8], sequence: Sequence) -> Option<Sequence> {
        self.range_tombstones.covering(key, sequence, |fragment| fragment.sequence)
    }

    /// The newest version of `key` at or before `sequence`.
    pub(super) fn find(&self, key: &[u8], sequence: Sequence) -> Option<ArenaOffset> {
        let offset = self.tree.first_after(&self.search_key(key, sequence))?;
        (self.entry(offset).key == key).then_some(offset)
    }

    /// The point just before the versions of `key` that are at or before `sequence`.
    #[inline]
    pub(super) fn search_key(
        &self,
        key: &[u8],
        sequence: Sequence,
    ) -> SearchKey<impl Fn(ArenaOffset) -> bool> {
        SearchKey::new(key, move |offset| {
            let entry = self.entry(offset);
            entry.key.cmp(key).then(sequence.cmp(&entry.sequence)).is_lt()
        })
    }

    #[inline]
    pub(super) fn record(&self, offset: ArenaOffset) -> Record<'_> {
        Record::decode(self.arena.bytes_from(offset))
    }

    #[inline]
    pub(super) fn entry(&self, offset: ArenaOffset) -> Entry<'_> {
        self.record(offset).entry
    }

    /// The value of `record`, which must have one. A value in host memory is opened into `buffer`.
    #[inline]
    pub(super) fn value<'a>(
        &self,
        record: &Record<'a>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        match record.value_location() {
            ValueLocation::Arena(value) => Ok(value),
            ValueLocation::Host { handle, value_bytes } => {
                let handle = ValueHandle::decode(handle);
                self.host_values().open(record.entry.key, &handle, value_bytes, buffer)?;
                Ok(buffer)
            }
        }
    }

    /// Like [`Memtable::value`], but the caller owns the result. The value is copied only once.
    #[inline]
    fn owned_value(&self, record: &Record) -> Result<Bytes> {
        if let ValueLocation::Arena(value) = record.value_location() {
            return Ok(Bytes::copy_from_slice(value));
        }
        let mut buffer = Vec::new();
        self.value(record, &mut buffer)?;
        Ok(buffer.into())
    }

    fn host_values(&self) -> &HostValues {
        self.host_values.as_ref().expect("a record has a handle only if there is host memory")
    }
}
