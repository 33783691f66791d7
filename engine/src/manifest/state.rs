//! What a manifest says once all its edits are applied.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use sealstone_crypto::derive;
use sealstone_platform::DataKeyId;
use sealstone_prover::Signer;
use sealstone_trust::freshness::{Anchoring, Lineage};

use super::change::ManifestChange;
use super::feed::Feed;
use super::keyspace::{KeyspaceMeta, Keyspaces, required_format};
use super::position::Position;
use super::sealed_file::SealedFile;
use super::unflushed_commits::UnflushedCommits;
use crate::keys::{BackupKey, ExternalKey, FileKey, FormatVersion, StoreId, StoreKey};
use crate::options::KeyspaceOptions;
use crate::storage::FileId;
use crate::table::{TableMeta, ValueFileMeta};
use crate::types::codec::{Decoder, Parsed, ensure};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::wal::ChangeLog;

/// A backup that is older than this many key rotations can no longer be updated in place.
const MAX_FORMER_BACKUP_KEYS: usize = 64;

/// The sum of a manifest's edits. To go through its files, use `live_files`.
#[derive(Clone)]
pub(crate) struct ManifestState {
    /// The store's recent epochs, against which heartbeats are checked.
    pub lineage: Lineage,
    /// Every commit up to this one is in a table.
    pub flushed: Sequence,
    /// The commits after `flushed` that were made in the manifest. The WALs skip their sequences.
    pub unflushed_commits: UnflushedCommits,
    pub wals: BTreeMap<FileId, FileKey>,
    /// The WALs that were live at a key rotation which did not flush first. Whoever has a removed
    /// key may know the keys of all but the last. Only version 0.1.0 wrote such manifests; see
    /// `recovery::replay`.
    pub inherited_wals: BTreeSet<FileId>,
    /// The last WAL that this manifest has ever named.
    pub newest_wal: FileId,
    /// The last file other than a WAL that this manifest has ever named. New ones are numbered after
    /// it, so that none gets the name of one that a replica or a backup still has.
    pub newest_data_file: FileId,
    /// The default keyspace is always among them.
    pub keyspaces: Keyspaces,
    pub tables: BTreeMap<FileId, (Position, Arc<TableMeta>)>,
    pub value_files: BTreeMap<FileId, (KeyspaceId, Arc<ValueFileMeta>)>,
    /// The tables and value files of erasable keyspaces, until their secrets have been fetched.
    pub sealed_files: BTreeMap<FileId, Arc<SealedFile>>,
    pub feed: Feed,
    /// The store's enrolment with its anchor, if it has one.
    pub anchoring: Option<Anchoring>,
    /// The probe key: an external key that seals nothing and is never retired. A data key source
    /// that lacks it is the wrong source. One that has it, and lacks another key, has retired that
    /// key.
    pub probe_key: Option<ExternalKey>,
    /// The keys of dropped files that the data key source may still have.
    pub keys_to_retire: BTreeSet<DataKeyId>,
    /// The backup keys of the store keys that have been replaced, oldest first.
    pub former_backup_keys: VecDeque<BackupKey>,
    /// An input to the key that signs digests. It is replaced when the store is set back to an
    /// earlier state, so that no digest of the history that was given up still verifies.
    pub signing_salt: [u8; 16],
    /// The store's time, unless a WAL has a later one. It is zero until the store has had a deadline.
    pub time: Timestamp,
    /// How often that time has been set back on request. A replica sets its own back when this changes.
    pub time_resets: u64,
}

impl Default for ManifestState {
    fn default() -> Self {
        let default = KeyspaceMeta::of_default(KeyspaceOptions::new());
        Self {
            lineage: Lineage::default(),
            flushed: Sequence::ZERO,
            unflushed_commits: UnflushedCommits::default(),
            wals: BTreeMap::new(),
            inherited_wals: BTreeSet::new(),
            newest_wal: FileId::default(),
            newest_data_file: FileId::default(),
            keyspaces: [(default.id, default)].into(),
            tables: BTreeMap::new(),
            value_files: BTreeMap::new(),
            sealed_files: BTreeMap::new(),
            feed: Feed::default(),
            anchoring: None,
            probe_key: None,
            keys_to_retire: BTreeSet::new(),
            former_backup_keys: VecDeque::new(),
            signing_salt: [0; 16],
            time: Timestamp::ZERO,
            time_resets: 0,
        }
    }
}

impl ManifestState {
    /// Applies an edit that the engine has made and is about to write.
    ///
    /// # Panics
    /// If the edit contradicts the state. Writing it would leave a store that never opens again.
    pub fn apply_edit(&mut self, edit: &[ManifestChange]) {
        for change in edit {
            self.apply(change.clone()).expect("the engine's own edits are consistent");
        }
    }

    /// Applies an edit that was read from a manifest of `store` in the version `format`.
    pub(super) fn apply_record(
        &mut self,
        record: &[u8],
        store: StoreId,
        format: FormatVersion,
    ) -> Parsed<()> {
        let mut input = Decoder::new(record);
        while !input.is_empty() {
            self.apply(ManifestChange::decode(&mut input, store, format)?)?;
        }
        Ok(())
    }

    /// Fails if the change contradicts the state. Even then it takes effect as far as it can, which
    /// a salvage relies on.
    pub(super) fn apply(&mut self, change: ManifestChange) -> Parsed<()> {
        match change {
            ManifestChange::BeginEpoch(epoch) => self.lineage.push(epoch, self.anchoring),
            ManifestChange::Flushed(sequence) => {
                let previous = self.flushed;
                self.set_flushed(sequence);
                ensure_consistent(previous <= sequence)
            }
            ManifestChange::Committed { sequence, dropped } => {
                let previous = self.last_recorded_commit();
                self.unflushed_commits.insert(sequence, dropped);
                self.set_flushed(self.flushed);
                ensure_consistent(previous < sequence)
            }
            ManifestChange::AddWal(key) => self.add_wal(key),
            ManifestChange::RemoveWal(id) => self.remove_wal(id),
            ManifestChange::AddTable(position, meta) => self.add_table(position, meta),
            ManifestChange::RemoveTable(id) => self.remove_table(id),
            ManifestChange::AddValueFile(keyspace, meta) => self.add_value_file(keyspace, meta),
            ManifestChange::RemoveValueFile(id) => self.remove_value_file(id),
            ManifestChange::AddSealedFile(file) => self.add_sealed_file(file),
            ManifestChange::RetainChanges(bytes) => {
                self.feed.retained_bytes = bytes;
                Ok(())
            }
            ManifestChange::FeedStart(sequence) => {
                for log in self.feed.start_after(sequence) {
                    self.queue_for_retirement(&log.key);
                }
                Ok(())
            }
            ManifestChange::AddChangeLog(log) => self.add_change_log(log),
            ManifestChange::AddEvent(sequence, event) => {
                self.feed.add_event(sequence, event);
                Ok(())
            }
            ManifestChange::SetKeyspace(meta) => self.set_keyspace(meta),
            ManifestChange::RemoveKeyspace(id) => self.remove_keyspace(id),
            ManifestChange::Enrol(anchoring) => {
                self.anchoring = Some(anchoring);
                Ok(())
            }
            ManifestChange::KeySource(probe_key) => {
                let previous = self.probe_key.replace(probe_key);
                ensure_consistent(previous.is_none())
            }
            ManifestChange::Retiring(id) => {
                let is_new = self.keys_to_retire.insert(id);
                ensure_consistent(is_new)
            }
            ManifestChange::Retired(id) => {
                let was_due = self.keys_to_retire.remove(&id);
                ensure_consistent(was_due)
            }
            ManifestChange::FormerBackupKey(key) => {
                self.former_backup_keys.push_back(key);
                if self.former_backup_keys.len() > MAX_FORMER_BACKUP_KEYS {
                    self.former_backup_keys.pop_front();
                }
                Ok(())
            }
            ManifestChange::Time(time) => {
                self.time = self.time.max(time);
                Ok(())
            }
            ManifestChange::TimeResets(count) => {
                self.time_resets = count;
                Ok(())
            }
            ManifestChange::SigningSalt(salt) => {
                self.signing_salt = salt;
                Ok(())
            }
        }
    }

    /// A commit in the manifest counts as flushed once all before it are.
    fn set_flushed(&mut self, sequence: Sequence) {
        self.flushed = self.unflushed_commits.skip_after(sequence);
        self.unflushed_commits.remove_up_to(self.flushed);
    }

    fn add_wal(&mut self, key: FileKey) -> Parsed<()> {
        let id = key.name().id;
        self.wals.insert(id, key);
        let previous = std::mem::replace(&mut self.newest_wal, id);
        ensure_consistent(previous < id)
    }

    fn remove_wal(&mut self, id: FileId) -> Parsed<()> {
        // One flush drops all the WALs from before a key change, so no inherited one is left.
        self.inherited_wals.clear();

        let removed = self.wals.remove(&id);
        if let Some(key) = &removed {
            self.queue_for_retirement(key);
        }
        ensure_consistent(removed.is_some())
    }

    fn add_table(&mut self, position: Position, meta: Arc<TableMeta>) -> Parsed<()> {
        self.newest_data_file = self.newest_data_file.max(meta.id());
        // A table moves to another level by being removed and added again. Its key must stay.
        self.keys_to_retire.remove(&meta.key.header.dek_id);

        let previous = self.tables.insert(meta.id(), (position, meta));
        ensure_consistent(previous.is_none() && self.keyspaces.contains_key(&position.keyspace))
    }

    fn remove_table(&mut self, id: FileId) -> Parsed<()> {
        let removed = self.tables.remove(&id);
        if let Some((_, meta)) = &removed {
            self.queue_for_retirement(&meta.key);
        }
        ensure_consistent(removed.is_some() || self.sealed_files.remove(&id).is_some())
    }

    fn add_value_file(&mut self, keyspace: KeyspaceId, meta: Arc<ValueFileMeta>) -> Parsed<()> {
        self.newest_data_file = self.newest_data_file.max(meta.id());
        let previous = self.value_files.insert(meta.id(), (keyspace, meta));
        ensure_consistent(previous.is_none() && self.keyspaces.contains_key(&keyspace))
    }

    fn remove_value_file(&mut self, id: FileId) -> Parsed<()> {
        let removed = self.value_files.remove(&id);
        if let Some((_, meta)) = &removed {
            self.queue_for_retirement(&meta.key);
        }
        ensure_consistent(removed.is_some() || self.sealed_files.remove(&id).is_some())
    }

    fn add_sealed_file(&mut self, file: Arc<SealedFile>) -> Parsed<()> {
        let id = file.key.name().id;
        self.newest_data_file = self.newest_data_file.max(id);
        let keyspace = self.keyspaces.get(&file.keyspace);
        let is_erasable = keyspace.is_some_and(|meta| meta.options.erasable);
        let previous = self.sealed_files.insert(id, file);
        ensure_consistent(previous.is_none() && is_erasable)
    }

    fn add_change_log(&mut self, log: ChangeLog) -> Parsed<()> {
        self.newest_data_file = self.newest_data_file.max(log.key.name().id);
        // A WAL is retained by being removed and added again. Its key must stay.
        self.keys_to_retire.remove(&log.key.header.dek_id);
        if let Some(replaced) = self.feed.add_log(log)? {
            self.queue_for_retirement(&replaced.key);
        }
        Ok(())
    }

    fn set_keyspace(&mut self, meta: Arc<KeyspaceMeta>) -> Parsed<()> {
        let name = meta.name.clone();
        let previous = self.keyspaces.insert(meta.id, meta);
        ensure_consistent(previous.is_none_or(|previous| previous.name == name))
    }

    fn remove_keyspace(&mut self, id: KeyspaceId) -> Parsed<()> {
        ensure_consistent(id != KeyspaceId::DEFAULT)?;

        let tables = self.tables.values().filter(|(position, _)| position.keyspace == id);
        let table_ids: Vec<_> = tables.map(|(_, meta)| meta.id()).collect();
        for table_id in table_ids {
            self.remove_table(table_id)?;
        }

        let value_files = self.value_files.values().filter(|(keyspace, _)| *keyspace == id);
        let value_file_ids: Vec<_> = value_files.map(|(_, meta)| meta.id()).collect();
        for file_id in value_file_ids {
            self.remove_value_file(file_id)?;
        }

        self.sealed_files.retain(|_, file| file.keyspace != id);
        let removed = self.keyspaces.remove(&id);
        ensure_consistent(removed.is_some())
    }

    /// Only an external key needs retiring. An embedded one goes away with its record.
    fn queue_for_retirement(&mut self, key: &FileKey) {
        if let Some(id) = key.external_key_id() {
            self.keys_to_retire.insert(id);
        }
    }

    /// Call this after a manifest's first record. If that record names several WALs, it may come
    /// from a rotation that had not flushed the commits before it.
    pub(super) fn note_inherited_wals(&mut self) {
        let has_rotated = !self.former_backup_keys.is_empty();
        if has_rotated && self.wals.len() > 1 && self.flushed <= self.epoch_began_after() {
            self.inherited_wals = self.wals.keys().copied().collect();
        }
    }

    /// The last commit that the manifest itself shows to have been made. The WALs must reach it.
    pub fn last_recorded_commit(&self) -> Sequence {
        self.unflushed_commits.last().unwrap_or(self.flushed)
    }

    /// The oldest format that can hold the keyspaces' options and the change feed.
    pub fn required_format(&self) -> FormatVersion {
        if self.feed.is_on() {
            return FormatVersion::V2;
        }
        let formats = self.keyspaces.values().map(|keyspace| required_format(&keyspace.options));
        formats.max().unwrap_or(FormatVersion::V1)
    }

    /// The changes that retain `logs`, and drop what the feed then no longer needs. The feed must be on.
    pub fn changes_to_retain(&self, logs: Vec<ChangeLog>) -> Vec<ManifestChange> {
        let start = self.feed.start_after_adding(&logs);
        let added = logs.into_iter().map(ManifestChange::AddChangeLog);
        added.chain(start.map(ManifestChange::FeedStart)).collect()
    }

    /// The change that records `time`, unless the state has reached that.
    pub fn change_for_time(&self, time: Timestamp) -> Option<ManifestChange> {
        (time > self.time).then_some(ManifestChange::Time(time))
    }

    /// The last commit before the current epoch.
    pub fn epoch_began_after(&self) -> Sequence {
        self.lineage.current().map_or(Sequence::ZERO, |epoch| epoch.began_after)
    }

    /// The one or two edits that build this state from nothing.
    ///
    /// A reader could mistake the WALs of the first edit for inherited ones. So that edit names only the
    /// inherited WALs, or else only the oldest. A second edit names any others.
    pub(super) fn snapshot(&self) -> Vec<Vec<ManifestChange>> {
        // There is no `..`, so that a new field cannot be left out of the snapshot by mistake.
        let Self {
            lineage,
            flushed,
            unflushed_commits,
            value_files,
            wals,
            inherited_wals,
            newest_wal: _,
            newest_data_file: _,
            keyspaces,
            tables,
            anchoring,
            probe_key,
            keys_to_retire,
            former_backup_keys,
            signing_salt,
            time,
            time_resets,
            sealed_files,
            feed,
        } = self;
        let mut add_wals = wals.values().cloned().map(ManifestChange::AddWal);

        let mut first = Vec::new();
        // The enrolment comes before the epochs, because it says which of them to keep.
        first.extend(anchoring.map(ManifestChange::Enrol));
        first.extend(lineage.epochs().cloned().map(ManifestChange::BeginEpoch));
        first.push(ManifestChange::Flushed(*flushed));
        for (sequence, dropped) in unflushed_commits.iter() {
            first.push(ManifestChange::Committed { sequence, dropped });
        }
        first.extend(add_wals.by_ref().take(inherited_wals.len().max(1)));
        first.extend(keyspaces.values().cloned().map(ManifestChange::SetKeyspace));
        for (keyspace, meta) in value_files.values() {
            first.push(ManifestChange::AddValueFile(*keyspace, meta.clone()));
        }
        for (position, meta) in tables.values() {
            first.push(ManifestChange::AddTable(*position, meta.clone()));
        }
        first.extend(sealed_files.values().cloned().map(ManifestChange::AddSealedFile));
        if feed.is_on() {
            first.push(ManifestChange::RetainChanges(feed.retained_bytes));
            first.push(ManifestChange::FeedStart(feed.start));
            first.extend(feed.logs().cloned().map(ManifestChange::AddChangeLog));
            for (sequence, event) in feed.events_from(Sequence::ZERO) {
                first.push(ManifestChange::AddEvent(sequence, event.clone()));
            }
        }
        first.extend(probe_key.map(ManifestChange::KeySource));
        first.extend(keys_to_retire.iter().copied().map(ManifestChange::Retiring));
        first.extend(former_backup_keys.iter().cloned().map(ManifestChange::FormerBackupKey));
        first.push(ManifestChange::SigningSalt(*signing_salt));
        first.extend((*time > Timestamp::ZERO).then_some(ManifestChange::Time(*time)));
        first.extend((*time_resets > 0).then_some(ManifestChange::TimeResets(*time_resets)));

        let second: Vec<_> = add_wals.collect();
        if second.is_empty() { vec![first] } else { vec![first, second] }
    }

    /// The signer of digests. Its key is derived from the store key, so a rotation replaces it.
    pub fn signer(&self, key: &StoreKey) -> Signer {
        let purpose = "sealstone 1 digest signing key";
        Signer::new(&derive(purpose, &key.secret, &[&key.store.0, &self.signing_salt]))
    }
}

fn ensure_consistent(is_consistent: bool) -> Parsed<()> {
    ensure(is_consistent, "an edit contradicts the ones before it")
}
