//! The one list of a store's live files, and everything that follows from it.
//!
//! A file is live while the manifest names it. The manifest itself is not in the list. Code that
//! treats all files alike walks [`ManifestState::live_files`]. Code that treats the kinds differently
//! matches on [`FileRecord`] or [`FileKind`] with no wildcard arm, so that a new kind does not
//! compile until each such place handles it.

use std::collections::BTreeSet;
use std::sync::Arc;

use sealstone_platform::DataKeyId;

use super::position::Position;
use super::sealed_file::SealedFile;
use super::state::ManifestState;
use crate::keys::FileKey;
use crate::storage::{FileId, FileKind, FileName};
use crate::table::{TableMeta, ValueFileMeta};
use crate::types::sequence::Sequence;
use crate::wal::ChangeLog;

/// What the manifest records of one live file.
#[derive(Clone, Copy)]
pub(crate) enum FileRecord<'a> {
    Wal(&'a FileKey),
    Table(Position, &'a Arc<TableMeta>),
    Values(&'a Arc<ValueFileMeta>),
    /// A table or a value file of a locked keyspace, which cannot be read.
    Sealed(&'a SealedFile),
    /// A log that only the change feed needs.
    Changes(&'a ChangeLog),
}

/// A [`FileRecord`] whose key can be changed.
pub(crate) enum FileRecordMut<'a> {
    Log(&'a mut FileKey),
    Table(&'a mut Arc<TableMeta>),
    Values(&'a mut Arc<ValueFileMeta>),
}

impl<'a> FileRecord<'a> {
    pub fn key(self) -> &'a FileKey {
        match self {
            Self::Sealed(file) => &file.key,
            Self::Changes(log) => &log.key,
            Self::Wal(key) => key,
            Self::Table(_, meta) => &meta.key,
            Self::Values(meta) => &meta.key,
        }
    }

    pub fn name(self) -> FileName {
        self.key().name()
    }
}

impl<'a> FileRecordMut<'a> {
    pub fn key(&self) -> &FileKey {
        match self {
            Self::Log(key) => key,
            Self::Table(meta) => &meta.key,
            Self::Values(meta) => &meta.key,
        }
    }

    /// This copies a table's record if it is shared, so look at [`Self::key`] first.
    pub fn into_key(self) -> &'a mut FileKey {
        match self {
            Self::Log(key) => key,
            Self::Table(meta) => &mut Arc::make_mut(meta).key,
            Self::Values(meta) => &mut Arc::make_mut(meta).key,
        }
    }
}

impl ManifestState {
    /// Every live file: the WALs, the value files, the tables and then the others, each oldest first.
    pub fn live_files(&self) -> impl Iterator<Item = FileRecord<'_>> {
        // There is no `..`, so whoever adds a field must say here whether it holds files.
        let Self {
            sealed_files,
            feed,
            wals,
            value_files,
            unflushed_commits: _,
            tables,
            lineage: _,
            flushed: _,
            inherited_wals: _,
            newest_wal: _,
            newest_data_file: _,
            keyspaces: _,
            anchoring: _,
            probe_key: _,
            keys_to_retire: _,
            former_backup_keys: _,
            signing_salt: _,
            time_resets: _,
            time: _,
        } = self;
        let wals = wals.values().map(FileRecord::Wal);
        let value_files = value_files.values().map(|(_, meta)| FileRecord::Values(meta));
        let tables = tables.values().map(|(position, meta)| FileRecord::Table(*position, meta));
        let sealed = sealed_files.values().map(|file| FileRecord::Sealed(file));
        let change_logs = feed.logs().map(FileRecord::Changes);
        wals.chain(value_files).chain(tables).chain(sealed).chain(change_logs)
    }

    /// The files of [`Self::live_files`] whose keys are not sealed, in the same order.
    pub fn live_files_mut(&mut self) -> impl Iterator<Item = FileRecordMut<'_>> {
        let Self {
            sealed_files: _,
            feed,
            wals,
            value_files,
            unflushed_commits: _,
            tables,
            lineage: _,
            flushed: _,
            inherited_wals: _,
            newest_wal: _,
            newest_data_file: _,
            keyspaces: _,
            anchoring: _,
            probe_key: _,
            keys_to_retire: _,
            former_backup_keys: _,
            signing_salt: _,
            time_resets: _,
            time: _,
        } = self;
        let wals = wals.values_mut().map(FileRecordMut::Log);
        let value_files = value_files.values_mut().map(|(_, meta)| FileRecordMut::Values(meta));
        let tables = tables.values_mut().map(|(_, meta)| FileRecordMut::Table(meta));
        let change_logs = feed.logs_mut().map(|log| FileRecordMut::Log(&mut log.key));
        wals.chain(value_files).chain(tables).chain(change_logs)
    }

    /// Looks up one of [`Self::live_files`] without walking them.
    pub fn live_file(&self, name: FileName) -> Option<FileRecord<'_>> {
        let id = name.id;
        let change_log = || self.feed.log(id).map(FileRecord::Changes);
        let sealed = || self.sealed_files.get(&id).map(|file| FileRecord::Sealed(file));
        let found = match name.kind {
            FileKind::Manifest => None,
            FileKind::Wal => self.wals.get(&id).map(FileRecord::Wal).or_else(change_log),
            FileKind::Changes => change_log(),
            FileKind::Table => {
                let table = self.tables.get(&id);
                table.map(|(position, meta)| FileRecord::Table(*position, meta)).or_else(sealed)
            }
            FileKind::Values => {
                self.value_files.get(&id).map(|(_, meta)| FileRecord::Values(meta)).or_else(sealed)
            }
        };
        found.filter(|file| file.name() == name)
    }

    /// The live file that was created first, among those whose keys can be replaced. Ids give that order,
    /// whatever the host's clock said.
    pub fn oldest_file(&self) -> Option<&FileKey> {
        let oldest_of_each_list = [
            self.wals.values().next(),
            self.tables.values().next().map(|(_, meta)| &meta.key),
            self.value_files.values().next().map(|(_, meta)| &meta.key),
            self.feed.logs().next().map(|log| &log.key),
        ];
        oldest_of_each_list.into_iter().flatten().min_by_key(|key| key.name().id)
    }

    /// Whether the file is one of [`Self::live_files`].
    pub fn is_live(&self, name: FileName) -> bool {
        self.live_file(name).is_some()
    }

    /// Drops the record of every live file, and retires no key. The result is only for checking the
    /// rest of the state, and must never be written.
    pub fn clear_live_files(&mut self) {
        for kind in FileKind::ALL {
            match kind {
                FileKind::Manifest => {}
                FileKind::Wal => self.wals.clear(),
                FileKind::Table => self.tables.clear(),
                FileKind::Values => self.value_files.clear(),
                FileKind::Changes => drop(self.feed.start_after(Sequence::LATEST)),
            }
        }
        self.sealed_files.clear();
    }

    /// The highest id of any file that this state has named, even one that has been dropped since.
    pub fn newest_file_id(&self) -> FileId {
        let newest_of_kind = |kind| match kind {
            FileKind::Manifest => FileId::default(),
            FileKind::Wal => self.newest_wal,
            FileKind::Table | FileKind::Values | FileKind::Changes => self.newest_data_file,
        };
        FileKind::ALL.into_iter().map(newest_of_kind).max().unwrap_or_default()
    }

    /// The key of every live file.
    pub fn file_keys(&self) -> impl Iterator<Item = &FileKey> {
        self.live_files().map(FileRecord::key)
    }

    /// The keys of the live files whose DEKs are in the data key source.
    pub fn external_keys_mut(&mut self) -> impl Iterator<Item = &mut FileKey> {
        self.live_files_mut()
            .filter(|file| file.key().external_key().is_some())
            .map(FileRecordMut::into_key)
    }

    /// Copies the DEKs that `earlier` has fetched already, so that they need no second fetch.
    pub fn copy_fetched_keys_from(&mut self, earlier: &Self) {
        for key in self.external_keys_mut() {
            let earlier_key = earlier.live_file(key.name()).map(FileRecord::key);
            let same_key = earlier_key.filter(|earlier_key| earlier_key.header == key.header);
            key.set_fetched_dek(same_key.and_then(FileKey::secret).cloned());
        }
    }

    /// The id of every key that the data key source must have, or may still have.
    pub fn known_data_keys(&self) -> BTreeSet<DataKeyId> {
        let mut ids: BTreeSet<_> = self.file_keys().filter_map(FileKey::external_key_id).collect();
        ids.extend(self.probe_key.map(|probe_key| probe_key.id));
        ids.extend(&self.keys_to_retire);
        ids
    }

    /// Moves every fetched DEK into the state, and forgets the data key source. A backup needs
    /// this, because its original goes on retiring keys there.
    pub fn embed_external_keys(&mut self) {
        for key in self.external_keys_mut() {
            key.embed_dek();
        }
        self.probe_key = None;
        self.keys_to_retire.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use sealstone_platform::KeyProvider;

    use crate::manifest::reader::load;
    use crate::storage::{FileKind, Files};
    use crate::{Db, MemoryStorage, RootKey};

    #[test]
    fn the_live_files_are_all_the_files_of_a_store_but_its_manifest() {
        let storage = MemoryStorage::new();
        let provider: &dyn KeyProvider = &RootKey::from_bytes([7; 32]);
        let builder = Db::builder().background_threads(0).retain_changes(1 << 20);
        let db = builder.open_storage(storage.clone(), provider).unwrap();
        db.put("key", [0; 5000]).unwrap();
        db.reencrypt().unwrap();
        db.put("key", "later").unwrap();
        db.flush().unwrap();

        let files = Files::new(Box::new(storage));
        let listing = files.list().unwrap();
        let (manifest, _) = listing.newest_manifest().unwrap();
        let mut state = load(&files, manifest, &provider).unwrap().unwrap().state;
        let stored: BTreeSet<_> =
            listing.sizes.into_keys().filter(|name| *name != manifest).collect();
        for kind in FileKind::ALL {
            let is_stored = stored.iter().any(|name| name.kind == kind);
            assert_eq!(
                is_stored,
                kind != FileKind::Manifest,
                "the store needs a file of each kind"
            );
        }

        let live: Vec<_> = state.live_files().map(|file| file.name()).collect();
        let live_mut: Vec<_> = state.live_files_mut().map(|file| file.key().name()).collect();
        assert_eq!(live, live_mut);
        assert_eq!(BTreeSet::from_iter(live), stored);
        assert!(stored.iter().all(|name| state.is_live(*name)));
        assert!(!state.is_live(manifest));

        state.clear_live_files();
        assert!(state.live_files().next().is_none());
    }
}
