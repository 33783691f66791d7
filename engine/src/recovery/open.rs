//! The first half of an open, which verifies the files and changes none of them.

use std::sync::Arc;

use sealstone_crypto::{Suite, random};
use sealstone_platform::{KeyProvider, Result};
use sealstone_trust::freshness::open::{
    AnchoredOpen, Checked, Generation, PendingEpoch, Progress, Recoverable,
};
use sealstone_trust::freshness::{Access, Claim, Reference, StoredState};

use super::options::{apply_options, check_and_apply_options, new_store_format};
use super::replay::Replay;
use super::replay_buffer::ReplayBuffer;
use super::report::OpenReport;
use super::retry::retry_while_files_change;
use super::trust_options::TrustOptions;
use super::{admission, data_keys, orphans, secrets, select};
use crate::keys::{DataKeyClient, Keyring, StoreId, StoreKey};
use crate::manifest::{LoadedManifest, ManifestFingerprint, ManifestState};
use crate::options::Options;
use crate::storage::{ConcurrentWriterExplainer, FileId, Listing};
use crate::table::{TableContext, TableFactory};
use crate::time::StoreTime;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::version::{LiveHandles, Version};
use crate::wal::ChangeLog;

/// A store that has been recovered, and has passed every check.
pub(crate) struct Recovered {
    pub key: StoreKey,
    pub keyring: Keyring,
    pub state: ManifestState,
    /// `None` for a store that is yet to be created.
    pub fingerprint: Option<ManifestFingerprint>,
    /// The manifest's tables.
    pub version: Version,
    pub replay_buffer: ReplayBuffer,
    /// The store's time, as the manifest and the WALs have it.
    pub time: Timestamp,
    /// The WALs that were replayed.
    pub replayed_logs: Vec<ChangeLog>,
    pub report: OpenReport,
    /// The files that were there before the recovery.
    pub(super) listing: Listing,
    pub(super) pending_epoch: PendingEpoch,
}

/// The caller holds the storage's lock. `provider` may be asked about one slot several times.
pub(crate) fn recover(
    context: &Arc<TableContext>,
    time: &StoreTime,
    options: &Options,
    provider: &dyn KeyProvider,
    trust: &TrustOptions,
) -> Result<Recovered> {
    // Servers that fail over through the anchor hold only a reader's lock, even on a directory.
    let may_have_writer = context.files.is_shared() || trust.anchor.is_some();
    if options.read_only && may_have_writer {
        ConcurrentWriterExplainer::install(&context.files)?;
    }

    let open = AnchoredOpen {
        location: context.files.location(),
        access: if options.read_only { Access::ReadOnly } else { Access::Writable },
        expectations: trust.expectations(),
    };
    let new_store = StoreId(random()?);
    let Checked { recovered, pending_epoch } =
        open.recover(&StoreFiles { context, time, options, provider, trust, new_store })?;

    let Unchecked { metadata, keyring, version, replay_buffer, replay, listing, report } =
        recovered;
    let Metadata { key, mut state, fingerprint } = metadata;
    if !options.read_only {
        secrets::give_up_unreadable(&mut state, &replay.unreadable)?;
        if !replay.unreadable.is_empty() {
            tracing::warn!(
                store = context.files.location(),
                keyspaces = replay.unreadable.len(),
                "the last commits write to keyspaces whose secrets are gone, so their files are dropped"
            );
        }
    }
    Ok(Recovered {
        time: state.time.max(replay.time),
        replayed_logs: replay.change_logs(&state),
        key,
        keyring,
        state,
        fingerprint,
        version,
        replay_buffer,
        report,
        listing,
        pending_epoch,
    })
}

/// The store's side of the anchored open.
struct StoreFiles<'a> {
    context: &'a Arc<TableContext>,
    time: &'a StoreTime,
    options: &'a Options,
    provider: &'a dyn KeyProvider,
    trust: &'a TrustOptions,
    /// The store's id, if this open creates it.
    new_store: StoreId,
}

/// A listing, and the manifest that was picked from it.
struct Loaded {
    listing: Listing,
    /// `None` if a store is to be created.
    manifest: Option<LoadedManifest>,
    report: OpenReport,
}

/// What the manifest holds, or what a new store's first manifest will.
struct Metadata {
    key: StoreKey,
    state: ManifestState,
    fingerprint: Option<ManifestFingerprint>,
}

/// A store with its WALs replayed, before its heartbeats are checked.
struct Unchecked {
    metadata: Metadata,
    keyring: Keyring,
    version: Version,
    replay_buffer: ReplayBuffer,
    replay: Replay,
    listing: Listing,
    report: OpenReport,
}

impl Recoverable for StoreFiles<'_> {
    type Loaded = Loaded;
    type Recovered = Unchecked;

    fn load(&self, expected_by: Option<Reference>) -> Result<Loaded> {
        let files = &self.context.files;
        let listing = files.list()?;
        let mut report = OpenReport::default();
        let manifest = select::newest_manifest(files, &listing, &self.provider, &mut report)?;
        if manifest.is_none() {
            select::check_creation(files, &listing, self.options, expected_by)?;
            report.created = true;
        }
        Ok(Loaded { listing, manifest, report })
    }

    fn stored_state(loaded: &Loaded) -> Option<StoredState<'_>> {
        loaded.manifest.as_ref().map(admission::stored_state)
    }

    fn new_store_id(&self) -> Option<StoreId> {
        Some(self.new_store)
    }

    fn discard_if_unused(&self, loaded: &mut Loaded) {
        let Some(manifest) = &loaded.manifest else { return };
        let is_unused = manifest.state.last_recorded_commit() == Sequence::ZERO
            && select::check_creation(&self.context.files, &loaded.listing, self.options, None)
                .is_ok();
        if is_unused {
            loaded.manifest = None;
            loaded.report.created = true;
        }
    }

    /// A wrong option, clock or source of keys must not fence the writer either.
    fn check_before_claim(&self, loaded: Loaded) -> Result<()> {
        let Some(mut manifest) = loaded.manifest else { return Ok(()) };
        // The recovery fetches the secrets again. The writer may destroy one meanwhile, and be fenced
        // before it records the erasure. With a kept secret, we would accept commits that no later open
        // can read.
        secrets::unlock_keyspaces(&self.context.files, &mut manifest, self.trust, None)?;
        let LoadedManifest { key, mut state, .. } = manifest;
        check_and_apply_options(&mut state, self.options)?;

        if !self.options.clock.resets_time {
            self.time.check_recorded(state.time)?;
        }

        let client = data_keys::data_key_client(self.trust, key.store);
        if state.keyspaces.values().any(|keyspace| keyspace.check_unlocked().is_err()) {
            self.check_wals_are_readable(state.clone(), client.as_ref())?;
        }
        if client.is_some() {
            // The probe key identifies the source. The writer may be retiring the files' keys.
            state.clear_live_files();
        }
        data_keys::fetch_keys(&self.context.files, &mut state, client.as_ref())?;
        Ok(())
    }

    fn check_not_overtaken(&self, loaded: &Loaded, claim: &Claim) -> Result<()> {
        // We have written no manifest yet, so one of our generation or later is another writer's.
        match Self::stored_state(loaded) {
            Some(stored) if stored.generation >= claim.record.generation => Err(claim.lost()),
            _ => Ok(()),
        }
    }

    fn recover(&self, loaded: Loaded, generation: Generation) -> Result<Unchecked> {
        let Self { context, options, .. } = *self;
        let Loaded { listing, manifest, mut report } = loaded;
        let mut metadata = self.metadata(manifest)?;

        let client = data_keys::data_key_client(self.trust, metadata.key.store);
        data_keys::fetch_all_keys(&context.files, &mut metadata.state, client.as_ref())?;
        let keyring = self.keyring(&metadata, &listing, generation).with_data_key_client(client);

        let state = &metadata.state;
        let (mut replay_buffer, mut version) = ReplayBuffer::new(state, options);
        open_live_files(&mut version, context, state, &listing)?;

        let table_factory = TableFactory { context, keyring: &keyring, options };
        let mut replay = Replay::default();
        let replayed = replay.run(&context.files, state, |sequence, mutation| {
            replay_buffer.apply(table_factory, &version, sequence, mutation)
        })?;

        // The last commits may be in the manifest.
        replay_buffer.last_sequence = replayed.last_sequence;

        report.epoch = state.lineage.current().map_or(0, |epoch| epoch.number);
        report.sequence = replay_buffer.last_sequence.0;
        report.replayed_operations =
            report.sequence - state.flushed.0 - state.unflushed_commits.len() as u64;
        report.torn_wal_bytes = replayed.torn_bytes;
        Ok(Unchecked { metadata, keyring, version, replay_buffer, replay, listing, report })
    }

    fn progress(recovered: &Unchecked) -> Progress<'_> {
        Progress {
            store: recovered.metadata.key.store,
            lineage: &recovered.metadata.state.lineage,
            last_sequence: recovered.replay_buffer.last_sequence,
        }
    }

    fn check_origin(&self, recovered: &Unchecked) -> Result<()> {
        recovered.replay.check_origin(&self.context.files, &recovered.metadata.state)
    }

    fn is_shared(&self) -> bool {
        self.context.files.is_shared()
    }

    fn fence(&self, above: u64) -> Result<u64> {
        self.context.files.fence(above)
    }

    fn with_retries<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        retry_while_files_change(&self.context.files, attempt)
    }
}

impl StoreFiles<'_> {
    /// Fails if the WALs write to a keyspace whose secret is not at hand.
    fn check_wals_are_readable(
        &self,
        mut state: ManifestState,
        client: Option<&DataKeyClient>,
    ) -> Result<()> {
        let files = &self.context.files;
        let mut replay = Replay::default();
        // The writer may be changing the files. Any real fault is found again after the claim.
        let _ = data_keys::fetch_all_keys(files, &mut state, client)
            .and_then(|_| replay.run(files, &state, |_, _| Ok(())));
        secrets::give_up_unreadable(&mut state, &replay.unreadable)
    }

    /// The manifest's contents, or those of a new store, with the options applied.
    fn metadata(&self, manifest: Option<LoadedManifest>) -> Result<Metadata> {
        if let Some(mut manifest) = manifest {
            secrets::unlock_keyspaces(&self.context.files, &mut manifest, self.trust, None)?;
            let LoadedManifest { key, mut state, fingerprint, .. } = manifest;
            check_and_apply_options(&mut state, self.options)?;
            return Ok(Metadata { key, state, fingerprint: Some(fingerprint) });
        }

        let key = StoreKey::generate(self.new_store, &[self.provider], &[])?;
        let mut state = ManifestState::default();
        apply_options(&mut state, self.options)?;
        Ok(Metadata { key, state, fingerprint: None })
    }

    /// A keyring whose new files are numbered after every existing one.
    fn keyring(&self, metadata: &Metadata, listing: &Listing, generation: Generation) -> Keyring {
        let Metadata { key, state, fingerprint } = metadata;
        let known = fingerprint
            .iter()
            .map(|fingerprint| fingerprint.name().id)
            .fold(state.newest_file_id(), FileId::max);
        let mut newest = orphans::last_used_file_id(known, listing);
        newest.generation = generation.after(newest.generation);

        let stored_suite =
            fingerprint.as_ref().map_or(Suite::default(), |fingerprint| fingerprint.header.suite);
        let format = match fingerprint {
            Some(fingerprint) => fingerprint.header.format,
            None => new_store_format(self.options),
        };
        // The options of this open may need a newer format. Its manifest then raises the store.
        let format = format.max(state.required_format());
        Keyring::new(key.store, format, self.options.suite.unwrap_or(stored_suite), newest)
    }
}

/// Checks that each table, value file and retained log is there, and adds the tables to `version`. A file's
/// size is checked now, and its bytes when they are read. The replay finds a WAL that is missing.
fn open_live_files(
    version: &mut Version,
    context: &Arc<TableContext>,
    state: &ManifestState,
    listing: &Listing,
) -> Result<()> {
    let listed_size =
        |name| listing.sizes.get(&name).copied().ok_or_else(|| context.files.label(name).missing());
    let handles = LiveHandles::new(state, context);
    for (_, table) in handles.tables.values() {
        table.check_size(listed_size(table.meta.key.name())?)?;
    }
    for file in handles.value_files.values() {
        file.check_size(listed_size(file.meta.key.name())?)?;
    }
    for log in state.feed.logs() {
        // What a failed write has left may follow its last record.
        let found_bytes = listed_size(log.key.name())?.min(log.file_bytes);
        context.files.label(log.key.name()).check_size(found_bytes, log.file_bytes)?;
    }
    version.move_tables(&[], &handles.checked_tables()?);

    let mut runs = version.keyspaces().flat_map(|keyspace| keyspace.levels.runs());
    if let Some(run) = runs.find(|run| !run.is_disjoint()) {
        let label = context.files.label(run.tables[0].meta.key.name());
        return Err(label.tampered("the tables of its level overlap"));
    }
    Ok(())
}
