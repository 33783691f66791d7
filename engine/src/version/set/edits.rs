//! Installs the outcome of a flush or a compaction.

use std::sync::Arc;

use sealstone_platform::Result;

use super::manifest_log::add_table_changes;
use super::version_set::VersionSet;
use crate::manifest::ManifestChange;
use crate::storage::{FileGuard, FileId};
use crate::table::ValueFile;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::version::levels::PlacedTable;
use crate::version::store_version::Version;
use crate::wal::{ChangeLog, Wal};

/// The outcome of a flush or a compaction. A table that moves is both removed and added.
#[derive(Default)]
pub(crate) struct VersionEdit {
    pub removed: Vec<PlacedTable>,
    pub added: Vec<PlacedTable>,
    /// For a flush: its last sequence, and the last WAL that is no longer needed.
    pub flushed: Option<(Sequence, FileId)>,
    /// The store's time, at least as far as the new tables rest on it.
    pub time: Timestamp,
    /// For a flush: a new log of the commits that its WAL has failed to take.
    pub change_log: Option<(ChangeLog, FileGuard)>,
}

impl VersionSet {
    /// Makes `edit` durable, and only then visible. A file that it drops goes with its last reader.
    pub fn install(&self, mut edit: VersionEdit) -> Result<()> {
        let flushed = edit.flushed;
        let is_flushed =
            |wal: &Wal| flushed.is_some_and(|(_, last_wal)| wal.key.name().id <= last_wal);

        // Dropping a file may delete it, which is done once the manifest's lock is released.
        let _dropped_files = self.change_manifest(|log| {
            // Its tables and keyspaces change only under the manifest's lock.
            let current = self.tree.version()?;
            let unwanted = edit.fit_to(&current);
            if edit.removed.is_empty() && flushed.is_none() {
                // The keyspace was dropped during its compaction.
                return Ok((unwanted, Vec::new(), current));
            }
            let unused_value_files = edit.unused_value_files(&current)?;

            let mut changes = Vec::new();
            for wal in log.wals.iter().filter(|wal| is_flushed(wal)) {
                changes.push(ManifestChange::RemoveWal(wal.key.name().id));
            }
            if let Some((sequence, _)) = flushed {
                changes.push(ManifestChange::Flushed(sequence));
                if log.state().feed.is_on() {
                    let wals = log.wals.iter().filter(|wal| is_flushed(wal));
                    let mut logs: Vec<_> = wals.filter_map(|wal| wal.as_change_log()).collect();
                    if let Some((log, guard)) = &edit.change_log {
                        guard.set_recorded();
                        logs.push(log.clone());
                    }
                    changes.extend(log.state().changes_to_retain(logs));
                }
            }
            for (_, table) in &edit.removed {
                changes.push(ManifestChange::RemoveTable(table.meta.id()));
            }
            for file in &unused_value_files {
                changes.push(ManifestChange::RemoveValueFile(file.meta.id()));
            }
            changes.extend(add_table_changes(&edit.added, log.state()));
            changes.extend(log.state().change_for_time(edit.time));
            self.append_edit(log, &changes)?;

            let flushed_wals: Vec<_> = log.wals.extract_if(.., |wal| is_flushed(wal)).collect();
            self.tree.install_version(|version| {
                version.move_tables(&edit.removed, &edit.added);
                if flushed.is_some() {
                    version.drop_frozen();
                }
            })?;
            let tables = edit.removed.iter().chain(&edit.added);
            self.note_changed(tables.map(|(position, _)| position.keyspace));

            for (_, table) in &edit.removed {
                let has_only_moved = log.state().is_live(table.meta.key.name());
                if !has_only_moved {
                    table.guard.set_obsolete();
                }
            }
            for file in &unused_value_files {
                file.guard.set_obsolete();
            }
            for wal in flushed_wals.iter().filter(|wal| !log.state().is_live(wal.key.name())) {
                wal.guard.set_obsolete();
            }
            if let Some((copy, guard)) = &edit.change_log
                && !log.state().is_live(copy.key.name())
            {
                guard.set_obsolete();
            }
            Ok((unwanted, flushed_wals, current))
        })?;
        Ok(())
    }
}

impl VersionEdit {
    /// Allows for the commits that were made in the manifest while the tables were being written.
    /// Returns the tables of keyspaces that have been dropped, which it takes out of the edit.
    fn fit_to(&mut self, current: &Version) -> Vec<PlacedTable> {
        let is_dropped =
            |(position, _): &mut PlacedTable| current.keyspace(position.keyspace).is_err();
        let mut unwanted: Vec<_> = self.removed.extract_if(.., is_dropped).collect();
        unwanted.extend(self.added.extract_if(.., is_dropped));
        if self.flushed.is_some() {
            rank_as_newest(&mut self.added, current);
        }
        unwanted
    }

    /// The value files that no table points into after this edit.
    fn unused_value_files(&self, current: &Version) -> Result<Vec<Arc<ValueFile>>> {
        // Only a compaction removes tables, and it has one keyspace.
        let Some((position, _)) = self.removed.first() else { return Ok(Vec::new()) };
        let before = &current.keyspace(position.keyspace)?.levels.value_files;
        let removed = self.removed.iter().map(|(_, table)| &**table);
        let added = self.added.iter().map(|(_, table)| &**table);
        let after = before.with(removed, added);

        let files = before.iter().map(|usage| &usage.file);
        Ok(files.filter(|file| after.get(file.meta.id()).is_none()).cloned().collect())
    }
}

/// Puts new runs of level 0 above all that their keyspaces have.
///
/// A flush may hold commits from before a bulk load, with which it then has no key in common. It
/// must still go above the load, because that may have been merged with older data by now. So a rank
/// only orders runs. It need not be the sequence of any commit, and does not tell a run's age.
pub(super) fn rank_as_newest(tables: &mut [PlacedTable], current: &Version) {
    for (position, _) in tables {
        if let Ok(keyspace) = current.keyspace(position.keyspace) {
            position.rank = position.rank.max(keyspace.levels.top_rank().next());
        }
    }
}
