//! The second half of a writable open, which begins an epoch.

use std::sync::Arc;

use sealstone_platform::Result;
use sealstone_trust::freshness::Claim;
use sealstone_trust::freshness::open::{Anchored, Durable};

use super::data_keys;
use super::open::Recovered;
use super::orphans::{delete_orphans, orphans};
use super::report::OpenReport;
use super::trust_options::TrustOptions;
use crate::keys::Keyring;
use crate::manifest::{ManifestChange, ManifestState, ManifestWriter};
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::{FileGuard, FileKind, Files};
use crate::table::{TableContext, TableFactory};
use crate::time::StoreTime;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::version::{LsmTree, VersionSet, add_table_changes, add_wal_change};
use crate::wal::{ChangeLog, WalWriter};

/// A store that is ready for its first commit.
pub(crate) struct Started {
    pub versions: Arc<VersionSet>,
    pub wal: WalWriter,
    pub memtables: MemtableWriter,
    pub claim: Option<Claim>,
    pub report: OpenReport,
}

impl Recovered {
    /// Flushes what was replayed, and starts a new epoch with a new manifest and WAL. No old log
    /// is appended to, so no key seals two different byte strings.
    pub fn begin_epoch(
        self,
        context: Arc<TableContext>,
        time: Arc<StoreTime>,
        options: Options,
        trust: &TrustOptions,
    ) -> Result<Started> {
        let Self { mut key, keyring, mut state, mut version, mut report, .. } = self;
        let files = &context.files;
        let last_sequence = self.replay_buffer.last_sequence;
        let is_backup =
            self.fingerprint.is_some_and(|fingerprint| fingerprint.header.is_of_backup());

        state.time = opening_time(&time, self.time, &state, &options)?;
        if options.clock.resets_time && state.time > Timestamp::ZERO {
            state.time_resets = state.time_resets.wrapping_add(1);
        }
        for holder in &trust.recovery_keys {
            key = key.with_recovery(holder)?.unwrap_or(key);
        }
        data_keys::record_source(&mut state, keyring.data_key_client.as_ref())?;

        let table_factory =
            TableFactory { context: &context, keyring: &keyring, options: &options };
        let replayed = self.replay_buffer.into_tables(table_factory, &version)?;

        let log_guards =
            retain_replayed(files, &keyring, &mut state, &self.replayed_logs, last_sequence)?;

        // The WAL's id comes after the manifest's, so a record in it proves the manifest finished.
        let header = keyring.next_header(FileKind::Manifest);
        let wal = WalWriter::create(files, &keyring)?.for_feed(state.feed.is_on());
        let written = self.pending_epoch.write(|new| {
            report.epoch = new.epoch.number;
            state.anchoring = new.anchoring;

            let mut edit: Vec<_> =
                state.wals.keys().copied().map(ManifestChange::RemoveWal).collect();
            edit.push(ManifestChange::Flushed(last_sequence));
            edit.push(ManifestChange::BeginEpoch(new.epoch));
            edit.push(add_wal_change(wal.wal()));
            edit.extend(add_table_changes(&replayed, &state));
            if is_backup || trust.expectations().overrules_anchor() {
                // This copy may repeat sequence numbers, so it must sign under a key of its own.
                edit.push(ManifestChange::SigningSalt(sealstone_crypto::random()?));
            }
            state.apply_edit(&edit);
            for guard in &log_guards {
                guard.set_recorded();
            }

            let manifest = ManifestWriter::create(files, header, key, state)?;
            Ok(Durable { output: manifest, sequence: last_sequence })
        })?;
        let Anchored { output: manifest, claim } = written.anchor()?;

        // From here on, a dropped file waits for the anchor and for the replicas.
        let waits_for_replicas = !options.replica_lag.is_zero();
        if claim.is_some() || waits_for_replicas {
            files.defer_deletions();
        }
        // A creation that was cut short had another store id, and its files must go too.
        let only_of_store = (!report.created).then_some(keyring.store);
        if waits_for_replicas {
            for name in orphans(files, &self.listing, manifest.state(), only_of_store) {
                files.delete_obsolete(name);
            }
        } else {
            report.deleted_files =
                delete_orphans(files, &self.listing, manifest.state(), only_of_store);
        }

        let keyspaces = &manifest.state().keyspaces;
        let memtables = MemtableWriter::for_store(&options, keyspaces.keys().copied());
        version.set_keyspaces(keyspaces, &memtables);
        version.move_tables(&[], &replayed);
        let tree = Arc::new(LsmTree::new(version, last_sequence, time, context));
        let versions =
            Arc::new(VersionSet::new(tree, options, keyring, manifest, wal.wal().clone()));
        Ok(Started { versions, wal, memtables, claim, report })
    }
}

/// Starts `time` from the `recorded` one, and returns what the new manifest records.
fn opening_time(
    time: &StoreTime,
    recorded: Timestamp,
    state: &ManifestState,
    options: &Options,
) -> Result<Timestamp> {
    let has_default_ttl = state.keyspaces.values().any(|meta| meta.options.default_ttl.is_some());
    let start = match recorded {
        Timestamp::ZERO if has_default_ttl => time.now()?,
        Timestamp::ZERO => Timestamp::ZERO,
        _ if options.clock.resets_time => time.now()?,
        recorded => recorded,
    };
    time.adopt_at_open(start)?;
    let now = time.time_to_record();
    time.adopt(now);
    Ok(now)
}

/// Gives the change feed, if it is on, the commits of the `replayed` WALs. Returns the guards of new files.
///
/// They are copied, because the end of such a WAL may be only in the page cache, and no handle is left
/// through which to sync it.
fn retain_replayed(
    files: &Arc<Files>,
    keyring: &Keyring,
    state: &mut ManifestState,
    replayed: &[ChangeLog],
    last_sequence: Sequence,
) -> Result<Vec<FileGuard>> {
    if !state.feed.is_on() {
        return Ok(Vec::new());
    }
    // A feed that is just being turned on begins here.
    state.feed.start = state.feed.start.min(last_sequence);

    let mut copies = Vec::new();
    let mut guards = Vec::new();
    for log in replayed.iter().filter(|log| log.last > state.feed.start) {
        let (copy, guard) = log.copy(files, keyring)?;
        guards.push((copy.key.name(), guard));
        copies.push(copy);
    }
    state.apply_edit(&state.changes_to_retain(copies));
    let kept = guards.into_iter().filter(|(name, _)| state.is_live(*name));
    Ok(kept.map(|(_, guard)| guard).collect())
}
