use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Change, KeyspaceMeta, Keyspaces, Lineage, Position};
use crate::base::codec::{Parsed, ensure};
use crate::base::keyspace::KeyspaceId;
use crate::base::sequence::Sequence;
use crate::keyring::FileKey;
use crate::options::KeyspaceOptions;
use crate::storage::{FileId, FileKind, FileName};
use crate::table::TableMeta;

/// Level 0 holds any number of sorted runs, which may overlap. Each other level is one.
pub(crate) const LEVELS: usize = 7;

/// The sum of a manifest's edits.
#[derive(Clone)]
pub(crate) struct State {
    pub lineage: Lineage,
    pub flushed: Sequence,
    pub wals: BTreeMap<FileId, FileKey>,
    /// The last WAL that this manifest ever named.
    pub newest_wal: FileId,
    /// The default keyspace is always among them.
    pub keyspaces: Keyspaces,
    pub tables: BTreeMap<FileId, (Position, Arc<TableMeta>)>,
}

impl Default for State {
    fn default() -> Self {
        let default = KeyspaceMeta::of_default(KeyspaceOptions::new());
        Self {
            lineage: Lineage::default(),
            flushed: Sequence::ZERO,
            wals: BTreeMap::new(),
            newest_wal: FileId::default(),
            keyspaces: [(default.id, default)].into(),
            tables: BTreeMap::new(),
        }
    }
}

impl State {
    /// Applies an edit that is about to be written. Writing one that does not apply would leave a
    /// store that never opens again.
    pub fn apply_own(&mut self, edit: &[Change]) {
        for change in edit {
            self.apply(change.clone()).expect("the engine's own edits are consistent");
        }
    }

    pub(super) fn apply(&mut self, change: Change) -> Parsed<()> {
        let is_consistent = match change {
            Change::BeginEpoch(epoch) => return self.lineage.push(epoch),
            Change::Flushed(sequence) => std::mem::replace(&mut self.flushed, sequence) <= sequence,
            Change::AddWal(key) => {
                let id = key.name().id;
                self.wals.insert(id, key);
                std::mem::replace(&mut self.newest_wal, id) < id
            }
            Change::RemoveWal(id) => self.wals.remove(&id).is_some(),
            Change::AddTable(position, meta) => {
                self.tables.insert(meta.id(), (position, meta)).is_none()
                    && self.keyspaces.contains_key(&position.keyspace)
            }
            Change::RemoveTable(id) => self.tables.remove(&id).is_some(),
            Change::SetKeyspace(meta) => {
                let name = meta.name.clone();
                self.keyspaces.insert(meta.id, meta).is_none_or(|old| old.name == name)
            }
            Change::RemoveKeyspace(KeyspaceId::DEFAULT) => false,
            Change::RemoveKeyspace(id) => {
                self.tables.retain(|_, (position, _)| position.keyspace != id);
                self.keyspaces.remove(&id).is_some()
            }
        };
        ensure(is_consistent, "an edit contradicts the ones before it")
    }

    /// The edit that builds this state from nothing.
    pub(super) fn snapshot(&self) -> Vec<Change> {
        let epochs = self.lineage.epochs().cloned().map(Change::BeginEpoch);
        let wals = self.wals.values().cloned().map(Change::AddWal);
        let keyspaces = self.keyspaces.values().cloned().map(Change::SetKeyspace);
        let tables = self.tables.values().cloned().map(|(at, meta)| Change::AddTable(at, meta));
        let flushed = [Change::Flushed(self.flushed)];
        epochs.chain(flushed).chain(wals).chain(keyspaces).chain(tables).collect()
    }

    /// The last id among the files that this state knows of.
    pub fn newest_id(&self) -> FileId {
        self.tables.keys().copied().fold(self.newest_wal, FileId::max)
    }

    pub fn names(&self, file: FileName) -> bool {
        match file.kind {
            FileKind::Wal => self.wals.contains_key(&file.id),
            FileKind::Table => self.tables.contains_key(&file.id),
            FileKind::Manifest => false,
        }
    }
}
