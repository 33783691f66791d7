//! What all handles to an open store share. Dropping it closes the store.

use std::sync::Arc;

use sealstone_platform::{
    Error, ErrorKind, HostMemory, KeyProvider, LockMode, Result, Storage, StorageLock,
};

use super::background::Background;
use crate::backup::{Original, Purpose};
use crate::base::lock::Lock;
use crate::base::sequence::Sequence;
use crate::flush::flush;
use crate::freshness::Heartbeat;
use crate::keyring::{FileKey, StoreKey};
use crate::manifest::{Epoch, Seal, State};
use crate::options::{Durability, Options};
use crate::recovery::{self, OpenReport, Recovered};
use crate::storage::{FileKind, Files};
use crate::table::TableContext;
use crate::version::{Restructuring, Tree, View};
use crate::write::{Committer, Request, Scheduler};

pub(super) struct Store {
    pub tree: Arc<Tree>,
    pub report: OpenReport,
    access: Access,
    /// `None` once closed. Held while closing, so that a second call waits for the first.
    storage_lock: Lock<Option<StorageLock>>,
}

enum Access {
    Writable { background: Arc<Background>, epoch: Epoch },
    ReadOnly(Box<OpenedLogs>),
}

/// What a read-only handle needs in order to verify its logs again, and to be copied.
struct OpenedLogs {
    key: StoreKey,
    seal: Seal,
    state: State,
}

impl Store {
    pub fn open(
        storage: Box<dyn Storage>,
        provider: &dyn KeyProvider,
        options: Options,
        host_memory: &dyn HostMemory,
        expected: Option<&Heartbeat>,
    ) -> Result<Self> {
        let files = Files::new(storage);
        let lock =
            files.lock(if options.read_only { LockMode::Shared } else { LockMode::Exclusive })?;
        let context = TableContext::new(files, &options, host_memory)?;
        let recovered = recovery::recover(&context, &options, provider, expected)?;
        let (tree, report, access) = if options.read_only {
            let Recovered { key, seal, state, mut view, backlog, last_sequence, report, .. } =
                recovered;
            let seal = seal.expect("a read-only open creates no store");
            view.begin(&state.keyspaces, &backlog.memtables);
            let tree = Arc::new(Tree::new(view, last_sequence, context));
            tree.meters.memtable_bytes.set(backlog.memtables.memory_bytes() as u64);
            (tree, report, Access::ReadOnly(Box::new(OpenedLogs { key, seal, state })))
        } else {
            let started = recovered.begin_epoch(context, options)?;
            let tree = started.catalog.tree.clone();
            let committer = Committer::new(started.catalog.clone(), started.wal, started.memtable);
            let background = Background::start(started.catalog, committer);
            let mut report = started.report;
            report.background_threads = background.thread_count();
            (tree, report, Access::Writable { background, epoch: started.epoch })
        };
        tracing::info!(store = tree.tables.files.location(), ?report, "opened");
        Ok(Self { tree, report, access, storage_lock: Lock::new(Some(lock)) })
    }

    #[inline]
    pub fn writable(&self) -> Result<&Background> {
        match &self.access {
            Access::Writable { background, .. } => Ok(background),
            Access::ReadOnly(_) => Err(self.read_only()),
        }
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self.access, Access::ReadOnly(_))
    }

    pub fn commit(&self, request: &Request, durability: Option<Durability>) -> Result<()> {
        let background = self.writable()?;
        let durability = durability.unwrap_or(background.catalog.options.durability);
        background.committer.commit_request(background, request, durability)
    }

    /// See [`Committer::restructure`].
    pub fn restructure(
        &self,
        plan: impl FnOnce(&View, Sequence) -> Result<Option<Restructuring>>,
    ) -> Result<()> {
        let background = self.writable()?;
        background.committer.restructure(background, plan)
    }

    pub fn heartbeat(&self) -> Result<Heartbeat> {
        let Access::Writable { background, epoch } = &self.access else {
            return Err(self.read_only());
        };
        let synced = background.committer.sync(&**background)?;
        Ok(Heartbeat::issue(background.catalog.key.store, epoch, synced))
    }

    pub fn oldest_wal(&self) -> Option<FileKey> {
        match &self.access {
            Access::Writable { background, .. } => background.catalog.oldest_wal(),
            Access::ReadOnly(logs) => logs.state.wals.values().next().cloned(),
        }
    }

    pub fn backup(&self, target: Box<dyn Storage>) -> Result<Heartbeat> {
        self.flush()?;
        let catalog = &self.writable()?.catalog;
        let (mut state, _tables) = catalog.pin()?;
        state.wals.clear();
        let (key, header) = (&catalog.key, catalog.keyring.next_header(FileKind::Manifest));
        let (context, last_sequence) = (&self.tree.tables, state.flushed);
        Original { context, key, header, state, last_sequence }.copy_to(target, Purpose::Backup)
    }

    /// Copies a store that was opened read-only.
    pub fn restore(&self, target: Box<dyn Storage>) -> Result<Heartbeat> {
        let Access::ReadOnly(logs) = &self.access else { unreachable!("its WALs could grow") };
        let OpenedLogs { key, seal, state } = &**logs;
        let (context, last_sequence) = (&self.tree.tables, self.tree.visible.get());
        Original { context, key, header: seal.header, state: state.clone(), last_sequence }
            .copy_to(target, Purpose::Restore)
    }

    pub fn flush(&self) -> Result<()> {
        let background = self.writable()?;
        let last = background.committer.freeze(background)?;
        background.wait_until(&|| {
            let is_flushed =
                |view: Arc<View>| view.frozen.as_ref().is_none_or(|f| f.last_sequence > last);
            self.tree.view().is_ok_and(is_flushed)
        })
    }

    pub fn verify(&self) -> Result<()> {
        self.tree.check_open()?;
        // Logs first: what leaves them meanwhile is then among the tables.
        match &self.access {
            Access::Writable { background, .. } => background.catalog.verify_logs()?,
            Access::ReadOnly(logs) => logs.verify(&self.tree)?,
        }
        self.tree.view()?.tables().try_for_each(|table| table.verify())
    }

    pub fn close(&self) -> Result<()> {
        let mut storage_lock = self.storage_lock.lock();
        let Some(_released_last) = storage_lock.take() else { return Ok(()) };
        let outcome = self.writable().map_or(Ok(()), close_writable);
        self.tree.close();
        let error = outcome.as_ref().err().map(tracing::field::display);
        tracing::info!(store = self.tree.tables.files.location(), error, "closed");
        outcome
    }

    #[cold]
    fn read_only(&self) -> Error {
        self.tree.check_open().err().unwrap_or_else(|| {
            let location = self.tree.tables.files.location();
            let message =
                format!("the store in {location} is open read-only; open it writable for this");
            Error::new(ErrorKind::ReadOnly, message)
        })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Whoever needs to know calls `close` first.
        let _ = self.close();
    }
}

/// Flushes everything and drops every WAL. So after a clean close nothing is replayed, and no
/// damage can pass for a torn write.
fn close_writable(background: &Background) -> Result<()> {
    let Background { catalog, committer, .. } = background;
    let last = committer.shut(background);
    background.stop();
    let next_wal = committer.take_next_wal().map(|writer| writer.wal().key.name().id);
    let outcome = last.and_then(|mut last| {
        catalog.check()?;
        let frozen = catalog.tree.view()?.frozen.clone();
        if let Some(frozen) = frozen {
            flush(catalog, &frozen)?;
        }
        last.wal = next_wal.unwrap_or(last.wal);
        flush(catalog, &last)
    });
    catalog.close();
    outcome
}

impl OpenedLogs {
    fn verify(&self, tree: &Tree) -> Result<()> {
        let files = &tree.tables.files;
        self.seal.verify(files, &self.key)?;
        let replayed = recovery::replay_wals(files, &self.state, |_, _| Ok(()))?;
        if replayed.last_sequence < tree.visible.get() {
            return Err(files
                .label(self.seal.name())
                .tampered("its WALs have lost commits since it was opened"));
        }
        Ok(())
    }
}
