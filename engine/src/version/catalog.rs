use std::sync::{Arc, OnceLock};
use std::time::Instant;

use sealstone_platform::{Error, ErrorKind, Result};

use super::{Placed, Tree};

mod keys;

use crate::base::keyspace::KeyspaceId;
use crate::base::lock::Lock;
use crate::base::sequence::Sequence;
use crate::keyring::{FileKey, Keyring, StoreKey};
use crate::manifest::{Change, Epoch, KeyspaceMeta, Manifest, Position, State};
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::{FileId, FileKind, Files};
use crate::table::{Table, Workshop};
use crate::wal::{self, Wal, WalWriter};

/// How far edits may outgrow a manifest's snapshot before a new manifest is started.
const MAX_MANIFEST_SLACK_BYTES: usize = 1 << 20;

/// The writable side of a store: it changes the manifest, and then the tree to match.
pub(crate) struct Catalog {
    pub tree: Arc<Tree>,
    pub options: Options,
    pub keyring: Keyring,
    /// `None` after a failed edit, and once closed.
    journal: Lock<Option<Journal>>,
    /// Kept beside the journal, so that asking for it never waits for a sync.
    oldest_wal: Lock<Option<FileKey>>,
    /// The same goes for the current epoch, which is durable.
    epoch: Lock<Epoch>,
    refusal: OnceLock<Error>,
    /// After a worker has failed, merges are done here until then.
    pub offload_resumes: Lock<Option<Instant>>,
}

struct Journal {
    manifest: Manifest,
    wals: Vec<Arc<Wal>>,
}

/// The outcome of a flush or a compaction. A table that moves is both removed and added.
#[derive(Default)]
pub(crate) struct Edit {
    pub removed: Vec<Placed>,
    pub added: Vec<Placed>,
    /// For a flush: its last sequence, and the last WAL that is no longer needed.
    pub flushed: Option<(Sequence, FileId)>,
}

/// A commit that is made in the manifest and not in the WAL.
pub(crate) enum Restructuring {
    SetKeyspace(KeyspaceMeta),
    RemoveKeyspace(KeyspaceId),
    /// A sorted run of new tables.
    Load(KeyspaceId, Vec<Arc<Table>>),
}

impl Catalog {
    pub fn new(
        tree: Arc<Tree>,
        options: Options,
        keyring: Keyring,
        manifest: Manifest,
        wal: Arc<Wal>,
    ) -> Self {
        let oldest_wal = Lock::new(Some(wal.key.clone()));
        let epoch = Lock::new(manifest.state().lineage.current().expect("it has begun").clone());
        let journal = Lock::new(Some(Journal { manifest, wals: vec![wal] }));
        let (refusal, offload_resumes) = Default::default();
        Self { tree, options, keyring, journal, oldest_wal, epoch, refusal, offload_resumes }
    }

    pub fn files(&self) -> &Arc<Files> {
        &self.tree.tables.files
    }

    pub fn workshop(&self) -> Workshop<'_> {
        Workshop { context: &self.tree.tables, keyring: &self.keyring, options: &self.options }
    }

    /// Fails if the store no longer takes writes.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.refusal.get().map_or(Ok(()), |refusal| Err(refusal.clone()))
    }

    /// Refuses all further writes. Reads go on, unless another writer may have changed anything.
    #[cold]
    pub fn fail(&self, cause: &Error) {
        if cause.kind() == ErrorKind::Fenced {
            self.tree.shut_out(cause.clone());
        }
        self.refusal.get_or_init(|| {
            let location = self.files().location();
            tracing::error!(store = location, %cause, "the store takes no more writes");
            let message = format!("the store in {location} takes no writes until it is reopened, after this failure: {cause}");
            cause.leading_to(cause.kind(), message)
        });
    }

    /// Fails the store if the thread panics while the result is held.
    pub fn fail_on_panic(&self) -> impl Drop {
        struct Guard<'a>(&'a Catalog, bool);
        impl Drop for Guard<'_> {
            #[inline]
            fn drop(&mut self) {
                if std::thread::panicking() && !self.1 {
                    self.0.fail(&Error::new(
                        ErrorKind::Unavailable,
                        "a thread panicked; please report it",
                    ));
                }
            }
        }
        Guard(self, std::thread::panicking())
    }

    /// Creates a WAL and durably names it. Only one thread at a time may call this.
    pub fn create_wal(&self) -> Result<WalWriter> {
        let writer = self.create_unnamed_wal()?;
        self.with_journal(|journal| {
            journal.manifest.commit(&[Change::AddWal(writer.wal().key.clone())])?;
            journal.wals.push(writer.wal().clone());
            Ok(())
        })?;
        Ok(writer)
    }

    /// Makes `edit` durable, and only then visible. Files that it drops go with their last reader.
    pub fn install(&self, edit: Edit) -> Result<()> {
        let _dropped_wals = self.with_journal(|journal| {
            let keyspaces = &journal.manifest.state().keyspaces;
            if edit.removed.iter().any(|(at, _)| !keyspaces.contains_key(&at.keyspace)) {
                // The keyspace was dropped during its compaction.
                return Ok(Vec::new());
            }
            let is_dropped =
                |wal: &Arc<Wal>| edit.flushed.is_some_and(|(_, last)| wal.key.name().id <= last);
            let wals: Vec<_> = journal.wals.extract_if(.., |wal| is_dropped(wal)).collect();
            let mut changes: Vec<_> =
                wals.iter().map(|wal| Change::RemoveWal(wal.key.name().id)).collect();
            changes.extend(edit.flushed.map(|(sequence, _)| Change::Flushed(sequence)));
            changes
                .extend(edit.removed.iter().map(|(_, table)| Change::RemoveTable(table.meta.id())));
            changes.extend(edit.added.iter().map(adopt));
            journal.manifest.commit(&changes)?;

            self.tree.change_view(|view| {
                view.move_tables(&edit.removed, &edit.added);
                if edit.flushed.is_some() {
                    view.drop_frozen();
                }
            })?;
            for (_, table) in &edit.removed {
                table.set_obsolete(!journal.manifest.state().names(table.meta.key.name()));
            }
            wals.iter().for_each(|wal| wal.live.set_obsolete(true));
            Ok(wals)
        })?;
        Ok(())
    }

    /// Makes `change` durable and visible as the commit `sequence`. Every earlier commit must have
    /// been flushed, so `memtables` are empty. `secure` is called in between.
    pub fn restructure(
        &self,
        sequence: Sequence,
        change: Restructuring,
        memtables: &mut MemtableWriter,
        secure: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (id, change, tables) = match change {
            Restructuring::SetKeyspace(meta) => {
                (meta.id, Some(Change::SetKeyspace(meta.into())), Vec::new())
            }
            Restructuring::RemoveKeyspace(id) => (id, Some(Change::RemoveKeyspace(id)), Vec::new()),
            Restructuring::Load(id, tables) => (id, None, tables),
        };
        let position = Position::new(id, 0, sequence);
        let added: Vec<_> = tables.into_iter().map(|t| (position, t.loaded_at(sequence))).collect();
        let _dropped_space = self.with_journal(|journal| {
            let changes = change.into_iter().chain([Change::Flushed(sequence)]);
            journal.manifest.commit(&changes.chain(added.iter().map(adopt)).collect::<Vec<_>>())?;
            secure()?;
            let meta = journal.manifest.state().keyspaces.get(&id);
            let dropped = self.tree.space(id).ok().filter(|_| meta.is_none());

            // A new memtable keeps a reader of the old view from seeing later commits without this.
            memtables.remove_keyspace(id);
            // A merge may drop what a load overwrites only once every new reader sees the load.
            let paused = self.tree.snapshots.pause();
            self.tree.change_view(|view| {
                match meta {
                    Some(meta) => view.set(meta, memtables.add_keyspace(id)),
                    None => view.remove(id),
                }
                view.move_tables(&[], &added);
            })?;
            self.tree.visible.raise(sequence);
            drop(paused);

            dropped
                .iter()
                .flat_map(|space| space.levels.tables())
                .for_each(|t| t.set_obsolete(true));
            Ok(dropped)
        })?;
        Ok(())
    }

    pub fn oldest_wal(&self) -> Option<FileKey> {
        self.oldest_wal.lock().clone()
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch.lock().clone()
    }

    /// The manifest's key and state, and handles that keep its tables in place.
    pub fn pin(&self) -> Result<(StoreKey, State, Vec<Arc<Table>>)> {
        self.read_journal(|Journal { manifest, .. }| {
            let tables = self.tree.view()?.tables().cloned().collect();
            Ok((manifest.key().clone(), manifest.state().clone(), tables))
        })
    }

    /// Authenticates the manifest and the WALs as they are stored now.
    pub fn verify_logs(&self) -> Result<()> {
        let wals = self.read_journal(|Journal { manifest, wals }| {
            manifest.seal().verify(self.files(), manifest.key()).map(|()| wals.clone())
        })?;
        wals.iter().try_for_each(|wal| wal::verify(self.files(), wal))
    }

    /// Closes the manifest and the WALs.
    pub fn close(&self) {
        self.journal.lock().take();
    }

    fn create_unnamed_wal(&self) -> Result<WalWriter> {
        self.check()?;
        WalWriter::create(self.files(), &self.keyring).inspect_err(|error| {
            // Without a data key, nothing has been written.
            if error.kind() != ErrorKind::Unavailable {
                self.fail(error);
            }
        })
    }

    fn read_journal<T>(&self, read: impl FnOnce(&Journal) -> Result<T>) -> Result<T> {
        read(self.journal.lock().as_ref().ok_or_else(|| self.unusable())?)
    }

    fn with_journal<T>(&self, edit: impl FnOnce(&mut Journal) -> Result<T>) -> Result<T> {
        let mut slot = self.journal.lock();
        let _guard = self.fail_on_panic();
        // It goes back only on success.
        let mut journal = slot.take().ok_or_else(|| self.unusable())?;
        let slack_bytes = self.options.write_buffer_bytes.min(MAX_MANIFEST_SLACK_BYTES) as u64;
        let is_bloated = journal.manifest.is_bloated(slack_bytes);
        let renewed = if is_bloated { self.renew(&mut journal.manifest) } else { Ok(()) };
        let outcome = renewed.and_then(|()| edit(&mut journal));
        let value = outcome.inspect_err(|error| self.fail(error))?;
        *self.oldest_wal.lock() = journal.wals.first().map(|wal| wal.key.clone());
        *slot = Some(journal);
        Ok(value)
    }

    fn renew(&self, manifest: &mut Manifest) -> Result<()> {
        let header = self.keyring.next_header(FileKind::Manifest);
        let (key, state) = (manifest.key().clone(), manifest.state().clone());
        let renewed = Manifest::create(self.files(), header, key, state)?;
        self.files().discard(std::mem::replace(manifest, renewed).seal().name());
        Ok(())
    }

    fn unusable(&self) -> Error {
        self.check().err().unwrap_or_else(|| self.tree.closed())
    }
}

/// The change that adds a table. From now on the file stays, since even an edit that fails may be
/// what the next open finds.
pub(crate) fn adopt((position, table): &Placed) -> Change {
    table.set_obsolete(false);
    Change::AddTable(*position, table.meta.clone())
}
