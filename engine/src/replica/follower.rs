//! Keeps up with a store that another process writes. It changes nothing there.
//!
//! Each refresh checks the manifest, the WALs, the heartbeats and the anchor as a read-only open does. It
//! reads the manifest again only if that has changed, and only the new part of the WALs. It checks a
//! table only when that is read, since the writer may delete one at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_crypto::SecretKey;
use sealstone_platform::{Error, ErrorKind, KeyProvider, Result};
use sealstone_trust::freshness::{Heartbeat, Record, Reference};

use super::wal_tail::{WalTail, heartbeat_at};
use crate::keys::{FileHeader, KeySlots, ManifestKeySource, StoreKey};
use crate::manifest::LoadedManifest;
use crate::options::Options;
use crate::recovery::{self, TrustOptions, data_keys};
use crate::storage::{FileName, Listing};
use crate::table::TableContext;
use crate::time::StoreTime;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::version::{DeadSpans, LiveHandles, Version};
use crate::wal::ChangeLog;

pub(crate) struct Follower {
    context: Arc<TableContext>,
    options: Options,
    trust: TrustOptions,
    provider: Box<dyn KeyProvider>,
    manifest: Option<Arc<LoadedManifest>>,
    /// The name and size of the newest listed manifest when `manifest` was read. `None` forces a read.
    listed_manifest: Option<(FileName, u64)>,
    /// The tables and value files of `manifest`.
    handles: LiveHandles,
    /// What scans have learnt under `manifest`. The merges of a later one may void it.
    dead_spans: BTreeMap<KeyspaceId, Arc<DeadSpans>>,
    tail: Option<WalTail>,
    time: Arc<StoreTime>,
    /// How often the writer had set the time back, as of the last refresh.
    time_resets: u64,
    /// The last state that readers were given. Every later state must have reached it.
    shown: Option<Heartbeat>,
}

/// One verified state of the store.
pub(crate) struct FollowedState {
    pub manifest: Arc<LoadedManifest>,
    pub version: Version,
    pub visible: Sequence,
    /// The last commit in the WALs. It is after `visible` if the last commits are not anchored yet.
    pub last_seen: Sequence,
    pub time: Arc<StoreTime>,
    /// The WALs, as far as they have been read.
    pub replayed_logs: Vec<ChangeLog>,
}

impl Follower {
    pub fn new(
        context: Arc<TableContext>,
        options: Options,
        trust: TrustOptions,
        provider: Box<dyn KeyProvider>,
    ) -> Result<Self> {
        Ok(Self {
            time: Arc::new(StoreTime::new(&options.clock)?),
            time_resets: 0,
            context,
            options,
            trust,
            provider,
            manifest: None,
            listed_manifest: None,
            handles: LiveHandles::default(),
            dead_spans: BTreeMap::new(),
            tail: None,
            shown: None,
        })
    }

    /// Returns a state that holds every commit that was anchored before the call. Without an anchor,
    /// it holds every commit that was written.
    pub fn advance(&mut self) -> Result<FollowedState> {
        // The first attempt runs alone, because the retries list the files twice more.
        match self.attempt() {
            Err(error) if recovery::may_be_concurrent_change(&error) => {
                let files = self.context.files.clone();
                recovery::retry_while_files_change(&files, || self.attempt())
            }
            outcome => outcome,
        }
    }

    /// After any failure but an outage, the next attempt reads the manifest and the WALs anew.
    fn attempt(&mut self) -> Result<FollowedState> {
        let outcome = self.refresh();
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unavailable) {
            self.tail = None;
            self.listed_manifest = None;
            if let Some(manifest) = &self.manifest {
                self.context.files.drop_cached(manifest.fingerprint.name());
            }
        }
        outcome
    }

    fn refresh(&mut self) -> Result<FollowedState> {
        let record = self.trust.read_record()?;
        let listing = self.context.files.list()?;
        let manifest = self.load_manifest(&listing, record.as_ref())?;
        let LoadedManifest { key, state, .. } = &*manifest;
        let files = &self.context.files;
        let location = files.location();
        recovery::admit_reader(location, &self.trust, record.as_ref(), &manifest)?;

        self.tail.take_if(|tail| !tail.continues(&manifest));
        let tail = self.tail.get_or_insert_with(|| WalTail::new(&manifest, &self.options));
        tail.catch_up(files, state, &listing)?;
        let last_seen = tail.last_sequence;

        let check = |reference: Reference, heartbeat: &Heartbeat| {
            reference.check(heartbeat, key.store, &state.lineage, last_seen, location)
        };
        let anchored = record.and_then(|record| record.heartbeat);
        for (reference, heartbeat) in self.trust.heartbeats(anchored.as_ref()) {
            check(reference, heartbeat)?;
            tail.replay.check_origin(files, state)?;
        }

        let visible = match &anchored {
            Some(heartbeat) => Sequence(heartbeat.sequence()).max(state.last_recorded_commit()),
            None => last_seen,
        };
        if let Some(shown) = &self.shown
            && (visible.0 < shown.sequence() || check(Reference::Heartbeat, shown).is_err())
        {
            return Err(lost_commits(location));
        }
        let recorded_time = state.time.max(tail.replay.time);
        if self.shown.is_none() {
            self.time.adopt_at_open(recorded_time)?;
        } else if state.time_resets != self.time_resets {
            self.time = Arc::new(StoreTime::new(&self.options.clock)?);
        }
        self.time_resets = state.time_resets;
        self.time.adopt(recorded_time);
        // A reading that cannot be renewed fails the reads that need it.
        let _ = self.time.renew_early();

        // The anchor's heartbeat is preferred. The current epoch, if it is not anchored, may belong to
        // an open that loses to another.
        let anchored = anchored.filter(|heartbeat| heartbeat.sequence() == visible.0);
        self.shown = Some(anchored.unwrap_or_else(|| heartbeat_at(&manifest, visible)));

        let mut version = Version::default();
        version.set_keyspaces(&state.keyspaces, &tail.memtables);
        version.move_tables(&[], &self.handles.checked_tables()?);
        for id in state.keyspaces.keys() {
            version.set_dead_spans(*id, self.dead_spans.entry(*id).or_default());
        }
        let replayed_logs = tail.replay.change_logs(state);
        let time = self.time.clone();
        Ok(FollowedState { manifest, version, visible, last_seen, time, replayed_logs })
    }

    /// Reads the manifest again only if it has changed.
    fn load_manifest(
        &mut self,
        listing: &Listing,
        record: Option<&Record>,
    ) -> Result<Arc<LoadedManifest>> {
        let newest = listing.newest_manifest();
        if let Some(manifest) = &self.manifest
            && newest.is_some()
            && newest == self.listed_manifest
        {
            return Ok(manifest.clone());
        }

        let files = &self.context.files;
        let Some(mut found) = recovery::newest_confirmed_manifest(files, listing, &*self)? else {
            return Err(self.no_store(record));
        };
        let earlier = self.manifest.as_ref().map(|manifest| &manifest.state);
        recovery::unlock_keyspaces(files, &mut found, &self.trust, earlier)?;
        recovery::check_and_apply_options(&mut found.state, &self.options)?;
        if let Some(previous) = &self.manifest {
            found.state.copy_fetched_keys_from(&previous.state);
        }
        let client = data_keys::data_key_client(&self.trust, found.key.store);
        data_keys::fetch_all_keys(files, &mut found.state, client.as_ref())?;

        self.handles = self.handles.updated(&found.state, &self.context);
        self.dead_spans.clear();
        self.listed_manifest = newest;
        Ok(self.manifest.insert(Arc::new(found)).clone())
    }

    fn no_store(&self, record: Option<&Record>) -> Error {
        let location = self.context.files.location();
        match self.trust.expectations().store_expected_by(record) {
            Some(reference) => reference.no_store(location),
            None if self.shown.is_some() => Reference::Heartbeat.no_store(location),
            None => recovery::not_a_store(location),
        }
    }
}

/// The provider is asked again only after a key change.
impl ManifestKeySource for Follower {
    fn manifest_keys(
        &self,
        header: &FileHeader,
        slots: KeySlots,
    ) -> Result<Option<(StoreKey, SecretKey)>> {
        match self.manifest.as_ref().map(|manifest| &manifest.key) {
            Some(key) if key.store == header.store && key.slots.all() == slots.all() => {
                Ok(Some((key.clone(), header.manifest_secret(key))))
            }
            _ => (&*self.provider).manifest_keys(header, slots),
        }
    }
}

fn lost_commits(location: &str) -> Error {
    let message = format!(
        "{location} has lost commits that this replica has shown; find out why, and then open the \
         replica anew"
    );
    Error::new(ErrorKind::Rollback, message)
}
