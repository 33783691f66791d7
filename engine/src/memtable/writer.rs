//! Applies operations to the memtables of one write buffer, and tracks how full it is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::arena::ArenaWriter;
use super::filter::Filter;
use super::host_values::{HANDLE_BYTES, HostValueWriter};
use super::reader::Memtable;
use super::record::{EncodedRecord, ValueLocation};
use crate::options::Options;
use crate::types::deadlines::DeadlineSampler;
use crate::types::entry_kind::EntryKind;
use crate::types::hash::filter_hash;
use crate::types::keyspace::KeyspaceId;
use crate::types::operation::{Mutation, Operation};
use crate::types::range_tombstone::RangeTombstone;
use crate::types::sequence::Sequence;

/// About what a tick takes in the WAL.
const TICK_BYTES: usize = 48;

/// The only way to add to the memtables that fill together.
pub(crate) struct MemtableWriter {
    memtables: BTreeMap<KeyspaceId, Arc<Memtable>>,
    arena: ArenaWriter,
    filter: Filter,
    host_values: Option<HostValueWriter>,
    trusted_bytes: usize,
    /// A byte of trusted memory counts as this many bytes of the write buffer. So the buffer is
    /// also full once it has used its share of the trusted memory budget.
    trusted_weight: usize,
    pub deadlines: DeadlineSampler,
}

impl MemtableWriter {
    /// Memtables that keep everything in trusted memory. `expected_bytes` only sizes the filter.
    pub fn new(expected_bytes: usize, keyspaces: impl IntoIterator<Item = KeyspaceId>) -> Self {
        Self::from_parts(expected_bytes, None, 1, keyspaces)
    }

    /// One of a store's write buffers. Under a memory budget it keeps values in host memory. If
    /// that or the source of randomness fails, they stay in trusted memory, and the buffer is full
    /// sooner.
    pub fn for_store(options: &Options, keyspaces: impl IntoIterator<Item = KeyspaceId>) -> Self {
        let host_values = match options.budget.bytes {
            Some(_) => HostValueWriter::new(&options.host_memory.0).ok(),
            None => None,
        };
        let trusted_weight = options.write_buffer_bytes.div_ceil(options.budget.memtable_bytes());
        let expected_bytes = options.write_buffer_bytes / trusted_weight.div_ceil(2);
        Self::from_parts(expected_bytes, host_values, trusted_weight, keyspaces)
    }

    fn from_parts(
        expected_bytes: usize,
        host_values: Option<HostValueWriter>,
        trusted_weight: usize,
        keyspaces: impl IntoIterator<Item = KeyspaceId>,
    ) -> Self {
        let mut writer = Self {
            memtables: BTreeMap::new(),
            arena: ArenaWriter::default(),
            filter: Filter::new(expected_bytes),
            host_values,
            trusted_bytes: 0,
            trusted_weight,
            deadlines: DeadlineSampler::default(),
        };
        for keyspace in keyspaces {
            writer.add_keyspace(keyspace);
        }
        writer
    }

    /// The keyspace's memtable, which is made if there is none.
    pub fn add_keyspace(&mut self, keyspace: KeyspaceId) -> &Arc<Memtable> {
        self.memtables.entry(keyspace).or_insert_with(|| {
            let host_values = self.host_values.as_ref().map(|writer| writer.values.clone());
            Arc::new(Memtable::new(self.arena.arena().clone(), host_values, self.filter.clone()))
        })
    }

    pub fn remove_keyspace(&mut self, keyspace: KeyspaceId) {
        self.memtables.remove(&keyspace);
    }

    #[inline]
    pub fn memtables(&self) -> &BTreeMap<KeyspaceId, Arc<Memtable>> {
        &self.memtables
    }

    /// How much of the write buffer is used up. It is 0 only if there were no operations.
    #[inline]
    pub fn used_bytes(&self) -> usize {
        let host_bytes = self.host_values.as_ref().map_or(0, |writer| writer.allocated_bytes);
        (self.trusted_bytes + host_bytes).max(self.trusted_bytes * self.trusted_weight)
    }

    #[inline]
    pub fn trusted_bytes(&self) -> usize {
        self.trusted_bytes
    }

    /// Counts a commit that changes no key, so that a WAL of those is flushed too.
    pub fn count_tick(&mut self) {
        self.trusted_bytes += TICK_BYTES;
    }

    /// The keyspace must have been added, sequences must rise, and sizes must be within their
    /// limits.
    #[inline]
    pub fn apply(&mut self, sequence: Sequence, Mutation { keyspace, operation }: Mutation) {
        let memtable = &*self.memtables[&keyspace];
        let data_bytes = operation.data_bytes();
        let (key, kind) = match operation {
            Operation::Point { key, kind } => (key, kind),
            Operation::DeleteRange(span) => {
                let tombstone = RangeTombstone { span, sequence };
                self.trusted_bytes += memtable.range_tombstones.push(tombstone);
                return;
            }
        };

        let handle = match kind {
            EntryKind::Put(value, _) => move_to_host(&mut self.host_values, key, value),
            EntryKind::Delete => None,
        };
        let located = kind.map(|value| match &handle {
            Some(handle) => ValueLocation::Host { handle, value_bytes: value.len() },
            None => ValueLocation::Arena(value),
        });
        let record = EncodedRecord::new(key, sequence, located);

        self.filter.add(filter_hash(key));
        // Writing only on a change keeps the cache line shared with readers.
        if !memtable.has_entries.load(Relaxed) {
            memtable.has_entries.store(true, Relaxed);
        }

        if !kind.deadline().is_never() && !memtable.has_deadlines() {
            memtable.has_deadlines.store(true, Relaxed);
        }
        self.deadlines.add(data_bytes, kind.deadline());
        let offset = record.push_to(&mut self.arena);
        memtable.merkle.record_write(offset);
        let tree_bytes =
            memtable.tree.insert(&memtable.search_key(key, sequence), offset, sequence);
        self.trusted_bytes += record.encoded_bytes() + tree_bytes;
    }
}

/// The encoded handle of `value`, or `None` if the value stays in the arena: there is no host
/// memory, the handle would save nothing, or the host memory failed.
#[inline]
fn move_to_host(
    writer: &mut Option<HostValueWriter>,
    key: &[u8],
    value: &[u8],
) -> Option<[u8; HANDLE_BYTES]> {
    let writer = writer.as_mut()?;
    if value.len() <= HANDLE_BYTES {
        return None;
    }
    Some(writer.put(key, value).ok()?.encode())
}
