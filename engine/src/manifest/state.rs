use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Change, Lineage};
use crate::base::codec::{Parsed, ensure};
use crate::base::sequence::Sequence;
use crate::keyring::FileKey;
use crate::storage::{FileId, FileKind, FileName};
use crate::table::TableMeta;

/// Level 0 holds flushed tables, which may overlap. Each other level is one sorted run.
pub(crate) const LEVELS: usize = 7;

/// The sum of a manifest's edits.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub lineage: Lineage,
    pub flushed: Sequence,
    pub wals: BTreeMap<FileId, FileKey>,
    /// The last WAL that this manifest ever named.
    pub newest_wal: FileId,
    pub tables: BTreeMap<FileId, (usize, Arc<TableMeta>)>,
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
            Change::AddTable { level, meta } => {
                self.tables.insert(meta.id(), (level, meta)).is_none()
            }
            Change::RemoveTable(id) => self.tables.remove(&id).is_some(),
        };
        ensure(is_consistent, "an edit contradicts the ones before it")
    }

    /// The edit that builds this state from nothing.
    pub(super) fn snapshot(&self) -> Vec<Change> {
        let epochs = self.lineage.epochs().cloned().map(Change::BeginEpoch);
        let wals = self.wals.values().cloned().map(Change::AddWal);
        let tables =
            self.tables.values().cloned().map(|(level, meta)| Change::AddTable { level, meta });
        epochs.chain([Change::Flushed(self.flushed)]).chain(wals).chain(tables).collect()
    }

    pub fn names(&self, file: FileName) -> bool {
        match file.kind {
            FileKind::Wal => self.wals.contains_key(&file.id),
            FileKind::Table => self.tables.contains_key(&file.id),
            FileKind::Manifest => false,
        }
    }
}
