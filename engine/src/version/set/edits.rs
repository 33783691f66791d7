//! The changes that install a new version: flushes, compactions, and commits in the manifest.

use std::sync::Arc;

use sealstone_platform::Result;

use super::manifest_log::add_table_changes;
use super::version_set::VersionSet;
use crate::keys::FormatVersion;
use crate::manifest::{KeyspaceMeta, ManifestChange, Position};
use crate::memtable::MemtableWriter;
use crate::storage::FileId;
use crate::table::{Table, ValueFile};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::version::levels::PlacedTable;
use crate::version::store_version::Version;
use crate::wal::Wal;

/// The manifest remembers one unflushed commit for this many bytes of the write buffer, at most.
const BUFFER_BYTES_PER_UNFLUSHED_COMMIT: usize = 4 << 10;
/// It may remember this many however small the write buffer is.
const MIN_UNFLUSHED_COMMITS: usize = 256;

/// The outcome of a flush or a compaction. A table that moves is both removed and added.
#[derive(Default)]
pub(crate) struct VersionEdit {
    pub removed: Vec<PlacedTable>,
    pub added: Vec<PlacedTable>,
    /// For a flush: its last sequence, and the last WAL that is no longer needed.
    pub flushed: Option<(Sequence, FileId)>,
}

/// A commit that is made in the manifest and not in the WAL.
pub(crate) enum ManifestCommit {
    SetKeyspace(KeyspaceMeta),
    RemoveKeyspace(KeyspaceId),
    /// A sorted run of new tables.
    Load(KeyspaceId, Vec<Arc<Table>>),
}

/// The steps of a [`ManifestCommit`] that belong to the commit pipeline.
pub(crate) struct ManifestCommitHooks<'a> {
    /// Called once the commit is durable, and before it is in the version.
    pub anchor: &'a dyn Fn() -> Result<()>,
    /// Called once it is in the version, to make it visible.
    pub publish: &'a dyn Fn(),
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
            }
            for (_, table) in &edit.removed {
                changes.push(ManifestChange::RemoveTable(table.meta.id()));
            }
            for file in &unused_value_files {
                changes.push(ManifestChange::RemoveValueFile(file.meta.id()));
            }
            changes.extend(add_table_changes(&edit.added, log.state()));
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
            for wal in &flushed_wals {
                wal.guard.set_obsolete();
            }
            Ok((unwanted, flushed_wals, current))
        })?;
        Ok(())
    }

    /// Whether every earlier commit must be flushed before `commit` is made. The caller holds the
    /// writer's lock.
    pub fn needs_flush_before(&self, commit: &ManifestCommit) -> Result<bool> {
        // The WALs of format 1 cannot skip a sequence.
        if self.keyring.format() == FormatVersion::V1 {
            return Ok(true);
        }
        let max_unflushed = self.options.write_buffer_bytes / BUFFER_BYTES_PER_UNFLUSHED_COMMIT;
        let unflushed = self.read_manifest(|log| log.state().unflushed_commits.len())?;
        if unflushed >= max_unflushed.max(MIN_UNFLUSHED_COMMITS) {
            return Ok(true);
        }
        let ManifestCommit::Load(id, tables) = commit else { return Ok(false) };

        let keyspace = self.tree.keyspace(*id)?;
        let overlaps_memtable =
            |span: &Span| keyspace.memtables().any(|memtable| memtable.overlaps(span));
        if keyspace.meta.options.is_fifo() {
            // Its runs expire in order, so earlier writes must not be flushed above the load.
            return Ok(overlaps_memtable(&Span::ALL));
        }
        // Reads ask the memtables first, so those must hold nothing that the load replaces.
        Ok(tables.iter().any(|table| overlaps_memtable(&table.meta.span)))
    }

    /// Makes `commit` durable and visible as `sequence`. Every earlier commit must be durable and
    /// visible, and flushed if [`VersionSet::needs_flush_before`] says so.
    pub fn commit_in_manifest(
        &self,
        sequence: Sequence,
        commit: ManifestCommit,
        memtables: &mut MemtableWriter,
        hooks: ManifestCommitHooks,
    ) -> Result<()> {
        let id = commit.keyspace();
        let mut changes = Vec::new();
        let mut dropped = None;
        let mut loaded = Vec::new();
        match commit {
            ManifestCommit::SetKeyspace(meta) => {
                changes.push(ManifestChange::SetKeyspace(meta.into()))
            }
            ManifestCommit::RemoveKeyspace(id) => {
                changes.push(ManifestChange::RemoveKeyspace(id));
                dropped = Some(id);
            }
            ManifestCommit::Load(_, tables) => {
                let position = Position::new(id, 0, sequence);
                for table in tables {
                    loaded.push((position, table.with_load_sequence(sequence)));
                }
            }
        }

        // Dropping a keyspace may delete its tables, which is done once the manifest's lock is released.
        let _removed = self.change_manifest(|log| {
            let current = self.tree.version()?;
            rank_as_newest(&mut loaded, &current);
            changes.push(match self.keyring.format() {
                FormatVersion::V1 => ManifestChange::Flushed(sequence),
                _ => ManifestChange::Committed { sequence, dropped },
            });
            changes.extend(add_table_changes(&loaded, log.state()));
            self.append_edit(log, &changes)?;
            (hooks.anchor)()?;

            let meta = log.state().keyspaces.get(&id);
            // A merge may drop what a load overwrites only once every new reader sees the load.
            let snapshots_paused = self.tree.snapshots.pause();
            self.tree.install_version(|version| {
                match meta {
                    Some(meta) => version.set_keyspace(meta, memtables.add_keyspace(id)),
                    None => version.remove_keyspace(id),
                }
                version.move_tables(&[], &loaded);
            })?;
            (hooks.publish)();
            drop(snapshots_paused);
            self.note_changed([id]);

            if dropped.is_some() {
                memtables.remove_keyspace(id);
                let levels = &current.keyspace(id)?.levels;
                for table in levels.tables() {
                    table.guard.set_obsolete();
                }
                for usage in levels.value_files.iter() {
                    usage.file.guard.set_obsolete();
                }
            }
            Ok(current)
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
fn rank_as_newest(tables: &mut [PlacedTable], current: &Version) {
    for (position, _) in tables {
        if let Ok(keyspace) = current.keyspace(position.keyspace) {
            position.rank = position.rank.max(keyspace.levels.top_rank().next());
        }
    }
}

impl ManifestCommit {
    fn keyspace(&self) -> KeyspaceId {
        match self {
            Self::SetKeyspace(meta) => meta.id,
            Self::RemoveKeyspace(id) | Self::Load(id, _) => *id,
        }
    }
}
