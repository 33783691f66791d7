use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::arena::ArenaWriter;
use super::filter::Filter;
use super::range_deletes::RangeDeletes;
use super::tree::Tree;
use super::{DELETED, ENTRY_HEADER_BYTES, Memtable};
use crate::base::cursor::filter_hash;
use crate::base::keyspace::KeyspaceId;
use crate::base::operation::{Mutation, Operation};
use crate::base::sequence::Sequence;
use crate::base::tombstones::Tombstone;

/// The only way to add to the memtables that fill together.
pub(crate) struct MemtableWriter {
    memtables: BTreeMap<KeyspaceId, Arc<Memtable>>,
    arena: ArenaWriter,
    filter: Filter,
    memory_bytes: usize,
}

impl MemtableWriter {
    /// `expected_bytes` only sizes the filter.
    pub fn new(expected_bytes: usize, keyspaces: impl IntoIterator<Item = KeyspaceId>) -> Self {
        let mut writer = Self {
            memtables: BTreeMap::new(),
            arena: ArenaWriter::default(),
            filter: Filter::new(expected_bytes),
            memory_bytes: 0,
        };
        for keyspace in keyspaces {
            writer.add_keyspace(keyspace);
        }
        writer
    }

    /// The keyspace's memtable, which is made if there is none.
    pub fn add_keyspace(&mut self, keyspace: KeyspaceId) -> &Arc<Memtable> {
        self.memtables.entry(keyspace).or_insert_with(|| {
            Arc::new(Memtable {
                arena: self.arena.arena().clone(),
                tree: Tree::new(),
                filter: self.filter.clone(),
                has_entries: false.into(),
                range_deletes: RangeDeletes::default(),
            })
        })
    }

    pub fn remove_keyspace(&mut self, keyspace: KeyspaceId) {
        self.memtables.remove(&keyspace);
    }

    #[inline]
    pub fn memtables(&self) -> &BTreeMap<KeyspaceId, Arc<Memtable>> {
        &self.memtables
    }

    /// What the operations so far take up. It is 0 only if there were none.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// The keyspace must be here, sequences must rise, and sizes must be within their limits.
    #[inline]
    pub fn apply(&mut self, sequence: Sequence, Mutation { keyspace, operation }: Mutation) {
        let memtable = &*self.memtables[&keyspace];
        let (key, value, value_field) = match operation {
            Operation::Put { key, value } => (key, value, value.len() as u32),
            Operation::Delete { key } => (key, &[][..], DELETED),
            Operation::DeleteRange(span) => {
                self.memory_bytes += memtable.range_deletes.push(Tombstone { span, sequence });
                return;
            }
        };
        let mut header = [0; ENTRY_HEADER_BYTES];
        header[..8].copy_from_slice(&sequence.0.to_le_bytes());
        header[8..10].copy_from_slice(&(key.len() as u16).to_le_bytes());
        header[10..].copy_from_slice(&value_field.to_le_bytes());
        self.filter.add(filter_hash(key));
        if !memtable.has_entries.load(Relaxed) {
            memtable.has_entries.store(true, Relaxed);
        }
        let place = self.arena.push([&header, key, value]);
        let tree_bytes = memtable.tree.insert(&memtable.target(key, sequence), place);
        self.memory_bytes += ENTRY_HEADER_BYTES + key.len() + value.len() + tree_bytes;
    }
}
