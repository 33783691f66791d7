//! Opening a store: it takes the storage's lock, recovers, and starts the threads of a writable store.

use std::sync::Arc;

use sealstone_platform::{KeyProvider, LockMode, Result};

use super::read_only::ReadOnly;
use super::shared::{Access, Resources, Store};
use crate::commit::{CommitPipeline, PipelineStart};
use crate::keys::CachingKeyProvider;
use crate::manifest::LoadedManifest;
use crate::options::Options;
use crate::recovery::{self, OpenReport, Recovered, TrustOptions};
use crate::scheduler::{Scheduler, UpkeepThread};
use crate::storage::{Backend, Files};
use crate::sync::Lock;
use crate::table::TableContext;
use crate::time::StoreTime;
use crate::version::LsmTree;

/// The inputs of an open. The storage's lock is held for as long as this lives.
struct Opening<'a> {
    backend: &'a Backend,
    context: Arc<TableContext>,
    time: Arc<StoreTime>,
    provider: &'a dyn KeyProvider,
    options: Options,
    trust: &'a TrustOptions,
}

struct Opened {
    tree: Arc<LsmTree>,
    report: OpenReport,
    access: Access,
    upkeep: Option<UpkeepThread>,
}

impl Store {
    pub fn open(
        backend: Backend,
        provider: &dyn KeyProvider,
        options: Options,
        trust: &TrustOptions,
    ) -> Result<Self> {
        let files = Files::with_budget(backend.storage(), options.budget);
        let mode = if options.read_only { LockMode::Shared } else { LockMode::Exclusive };
        let storage_lock = files.lock(mode)?;

        let opening = Opening {
            backend: &backend,
            context: TableContext::new(files, &options)?,
            // A trusted clock that gives no reading fails the open before it has changed anything.
            time: Arc::new(StoreTime::new(&options.clock)?),
            // A passphrase is stretched only once, however often the manifest is read.
            provider: &CachingKeyProvider::new(provider),
            options,
            trust,
        };
        let Opened { tree, report, access, upkeep } = if opening.options.read_only {
            opening.open_read_only()?
        } else {
            opening.open_writable()?
        };
        if report.created {
            tracing::info!(store = tree.location(), "found no store, and created a new one");
        }
        tracing::info!(store = tree.location(), ?report, "opened");

        let mut store = Self::new(tree, report, access);
        store.secrets.clone_from(&trust.secrets);
        store.resources = Lock::new(Some(Resources { storage_lock, upkeep }));
        #[cfg(feature = "volume")]
        store.volume.clone_from(&backend.volume);
        Ok(store)
    }
}

impl Opening<'_> {
    fn open_read_only(&self) -> Result<Opened> {
        let recovered = self.recover()?;
        self.time.adopt_at_open(recovered.time)?;
        let Recovered {
            key,
            fingerprint,
            state,
            mut version,
            replay_buffer,
            replayed_logs,
            report,
            ..
        } = recovered;
        version.set_keyspaces(&state.keyspaces, &replay_buffer.memtables);
        let last = replay_buffer.last_sequence;
        let tree = LsmTree::new(version, last, self.time.clone(), self.context.clone());
        tree.counters.memtable_bytes.set(replay_buffer.memtables.trusted_bytes() as u64);

        let fingerprint = fingerprint.expect("a read-only open creates no store");
        let manifest =
            LoadedManifest { key, state, torn_bytes: report.torn_manifest_bytes, fingerprint };
        let read_only = ReadOnly {
            manifest: Arc::new(manifest),
            wals: replayed_logs,
            anchor: self.trust.anchor.clone(),
            is_replica: false,
        };
        Ok(Opened {
            tree: Arc::new(tree),
            report,
            access: Access::ReadOnly(read_only),
            upkeep: None,
        })
    }

    /// On a full disk, it deletes what garbage it can and tries once more.
    fn open_writable(&self) -> Result<Opened> {
        let shortage = match self.try_open_writable() {
            Err(error) if error.is_shortage() => error,
            outcome => return outcome,
        };
        let deleted = recovery::delete_garbage(
            &self.context,
            &self.time,
            &self.options,
            self.provider,
            self.trust,
        );
        let Ok(deleted @ 1..) = deleted else { return Err(shortage) };

        let mut opened = self.try_open_writable()?;
        opened.report.deleted_files += deleted;
        Ok(opened)
    }

    fn try_open_writable(&self) -> Result<Opened> {
        let recovered = self.recover()?;
        self.backend.finish_rotation(&recovered.key, self.provider)?;
        let recovery_keys = recovered.key.recovery_holders();
        self.backend.prepare_for_writes(self.trust.recovery_keys.iter().chain(&recovery_keys))?;
        let started = recovered.begin_epoch(
            self.context.clone(),
            self.time.clone(),
            self.options.clone(),
            self.trust,
        )?;

        let versions = started.versions;
        let tree = versions.tree.clone();
        let start = PipelineStart {
            store: versions.keyring.store,
            epoch: versions.epoch().number,
            wal: started.wal,
            memtables: started.memtables,
            claim: started.claim,
        };
        let pipeline = CommitPipeline::new(tree.clone(), self.options.clone(), start);
        let scheduler = Scheduler::new(versions, pipeline);
        let upkeep = UpkeepThread::start(&scheduler)?;

        let mut report = started.report;
        report.background_threads = scheduler.start_threads();
        Ok(Opened { tree, report, access: Access::Writable(scheduler), upkeep })
    }

    fn recover(&self) -> Result<Recovered> {
        recovery::recover(&self.context, &self.time, &self.options, self.provider, self.trust)
    }
}
