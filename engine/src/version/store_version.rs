//! One version of the whole store: the memtables and tables of every keyspace.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, Result};

use super::dead_spans::DeadSpans;
use super::keyspace_map::KeyspaceMap;
use super::keyspace_version::KeyspaceVersion;
use super::levels::PlacedTable;
use crate::manifest::{KeyspaceMeta, Keyspaces};
use crate::memtable::{Memtable, MemtableWriter};
use crate::storage::FileId;
use crate::table::{Table, ValueFile};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::wal::UnwrittenGroup;

/// It is changed only as a copy, before that is installed.
#[derive(Clone, Default)]
pub(crate) struct Version {
    keyspaces: KeyspaceMap,
    /// For each backlog in level 0 above zero, how many keyspaces have it.
    backlogs: BTreeMap<usize, usize>,
    pub frozen: Option<Arc<FrozenMemtables>>,
}

/// The immutable memtables of all keyspaces, which wait to be flushed together.
#[derive(Clone)]
pub(crate) struct FrozenMemtables {
    pub memtables: BTreeMap<KeyspaceId, Arc<Memtable>>,
    pub memory_bytes: usize,
    pub last_sequence: Sequence,
    /// No time that their WALs record is later.
    pub time: Timestamp,
    /// The last WAL that their flush makes obsolete.
    pub wal: FileId,
    /// The commits among them that the change feed needs, and that their WAL has failed to take.
    pub unwritten: Option<Arc<UnwrittenGroup>>,
}

/// One keyspace's part of a flush or a compaction.
#[derive(Default)]
struct TableChanges<'a> {
    removed: Vec<&'a PlacedTable>,
    added: Vec<&'a PlacedTable>,
}

impl Version {
    #[inline]
    pub fn keyspace(&self, id: KeyspaceId) -> Result<&Arc<KeyspaceVersion>> {
        self.keyspaces.get(id).ok_or_else(|| self.keyspace_gone(id))
    }

    /// The error for a keyspace that this version no longer has.
    #[cold]
    pub fn keyspace_gone(&self, id: KeyspaceId) -> Error {
        let mut secrets = self.keyspaces().filter_map(|keyspace| keyspace.meta.secret.as_ref());
        let erased = secrets.find(|secret| secret.was_erased_as(id));
        erased.and_then(|secret| secret.require_key().err()).unwrap_or_else(keyspace_dropped)
    }

    /// In the order of their creation.
    pub fn keyspaces(&self) -> impl Iterator<Item = &Arc<KeyspaceVersion>> {
        self.keyspaces.iter()
    }

    pub fn keyspace_count(&self) -> usize {
        self.keyspaces.len()
    }

    pub fn find_keyspace(&self, name: &str) -> Option<&Arc<KeyspaceVersion>> {
        self.keyspaces().find(|keyspace| *keyspace.meta.name == *name)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.keyspaces().flat_map(|keyspace| keyspace.levels.tables())
    }

    pub fn value_files(&self) -> impl Iterator<Item = &Arc<ValueFile>> {
        let used = self.keyspaces().flat_map(|keyspace| keyspace.levels.value_files.iter());
        used.map(|usage| &usage.file)
    }

    /// The most runs that wait for compaction in any keyspace's level 0.
    pub fn level0_backlog(&self) -> usize {
        self.backlogs.keys().next_back().copied().unwrap_or(0)
    }

    /// Sets each of `keyspaces`, with its memtable among `memtables`.
    pub fn set_keyspaces(&mut self, keyspaces: &Keyspaces, memtables: &MemtableWriter) {
        for (id, meta) in keyspaces {
            self.set_keyspace(meta, &memtables.memtables()[id]);
        }
    }

    /// Replaces a keyspace's record and its active memtable, or adds it as the newest keyspace.
    pub fn set_keyspace(&mut self, meta: &Arc<KeyspaceMeta>, active: &Arc<Memtable>) {
        if self.keyspaces.get(meta.id).is_none() {
            self.keyspaces.push(KeyspaceVersion::new(meta.clone(), active.clone()));
            return;
        }
        self.change_keyspace(meta.id, |keyspace| {
            keyspace.meta = meta.clone();
            keyspace.active = active.clone();
        });
    }

    pub fn set_dead_spans(&mut self, id: KeyspaceId, dead_spans: &Arc<DeadSpans>) {
        self.change_keyspace(id, |keyspace| keyspace.dead_spans = dead_spans.clone());
    }

    pub fn remove_keyspace(&mut self, id: KeyspaceId) {
        if let Some(removed) = self.keyspaces.remove(id) {
            self.move_backlog(removed.level0_backlog(), 0);
        }
    }

    /// Freezes each keyspace's memtable, and gives it a new one from `successors`.
    pub fn freeze(&mut self, frozen: FrozenMemtables, successors: &MemtableWriter) {
        for keyspace in self.keyspaces.iter_mut() {
            let successor = successors.memtables()[&keyspace.meta.id].clone();
            keyspace.frozen = Some(std::mem::replace(&mut keyspace.active, successor));
        }
        self.frozen = Some(Arc::new(frozen));
    }

    pub fn drop_frozen(&mut self) {
        self.frozen = None;
        for keyspace in self.keyspaces.iter_mut() {
            keyspace.frozen = None;
        }
    }

    /// Removes and adds tables. Their keyspaces must be in this version.
    pub fn move_tables(&mut self, removed: &[PlacedTable], added: &[PlacedTable]) {
        let mut changes = BTreeMap::<KeyspaceId, TableChanges>::new();
        for placed @ (position, _) in removed {
            changes.entry(position.keyspace).or_default().removed.push(placed);
        }
        for placed @ (position, _) in added {
            changes.entry(position.keyspace).or_default().added.push(placed);
        }

        for (id, TableChanges { removed, added }) in changes {
            self.change_keyspace(id, |keyspace| keyspace.move_tables(&removed, &added));
        }
    }

    fn change_keyspace(&mut self, id: KeyspaceId, change: impl FnOnce(&mut KeyspaceVersion)) {
        let keyspace = self.keyspaces.get_mut(id).expect("the manifest has it");
        let old_backlog = keyspace.level0_backlog();
        change(keyspace);
        let new_backlog = keyspace.level0_backlog();
        self.move_backlog(old_backlog, new_backlog);
    }

    /// Records that one keyspace's backlog has changed.
    fn move_backlog(&mut self, old: usize, new: usize) {
        if let Some(count @ 2..) = self.backlogs.remove(&old) {
            self.backlogs.insert(old, count - 1);
        }
        if new > 0 {
            *self.backlogs.entry(new).or_default() += 1;
        }
    }
}

#[cold]
fn keyspace_dropped() -> Error {
    let message = "the keyspace was dropped; ask the store for a new one of that name";
    Error::new(ErrorKind::InvalidInput, message)
}
