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
use crate::manifest::{ManifestChange, ManifestWriter};
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::FileKind;
use crate::table::{TableContext, TableFactory};
use crate::version::{LsmTree, VersionSet, add_table_changes, add_wal_change};
use crate::wal::WalWriter;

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
        options: Options,
        trust: &TrustOptions,
    ) -> Result<Started> {
        let Self { mut key, keyring, mut state, mut version, mut report, .. } = self;
        let files = &context.files;
        let last_sequence = self.replay_buffer.last_sequence;
        let is_backup =
            self.fingerprint.is_some_and(|fingerprint| fingerprint.header.is_of_backup());

        for holder in &trust.recovery_keys {
            key = key.with_recovery(holder)?.unwrap_or(key);
        }
        data_keys::record_source(&mut state, keyring.data_key_client.as_ref())?;

        let table_factory =
            TableFactory { context: &context, keyring: &keyring, options: &options };
        let replayed = self.replay_buffer.into_tables(table_factory, &version)?;

        // The WAL's id comes after the manifest's, so a record in it proves the manifest finished.
        let header = keyring.next_header(FileKind::Manifest);
        let wal = WalWriter::create(files, &keyring)?;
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
        let tree = Arc::new(LsmTree::new(version, last_sequence, context));
        let versions =
            Arc::new(VersionSet::new(tree, options, keyring, manifest, wal.wal().clone()));
        Ok(Started { versions, wal, memtables, claim, report })
    }
}
