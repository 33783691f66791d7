//! A copy has the original's files, byte for byte, and a manifest of its own. That is written last,
//! so a copy that is interrupted leaves the one before it whole.

use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, HeapMemory, LockMode, Result, Storage};

use crate::base::sequence::Sequence;
use crate::freshness::Heartbeat;
use crate::keyring::{FileHeader, StoreKey};
use crate::manifest::{Epoch, LoadedManifest, Manifest, State};
use crate::options::Options;
use crate::recovery::{self, OpenReport};
use crate::storage::{FileId, FileKind, FileName, Files, Listing};
use crate::table::{Table, TableContext, TableMeta, WRITE_BYTES};

/// A copy's own files are numbered this far after the original's, so that opening it never makes a
/// name that a later backup needs.
const NUMBER_GAP: u64 = 10_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// It may update an earlier backup of the same store.
    Backup,
    Restore,
}

/// A store whose files stay in place while it is copied.
pub(crate) struct Original<'a> {
    pub context: &'a Arc<TableContext>,
    pub key: &'a StoreKey,
    /// The header of its manifest, or of a later one.
    pub header: FileHeader,
    pub state: State,
    /// The last commit in its tables and WALs.
    pub last_sequence: Sequence,
}

impl Original<'_> {
    /// Returns the copy's heartbeat, once all of it is durable.
    pub fn copy_to(self, target: Box<dyn Storage>, purpose: Purpose) -> Result<Heartbeat> {
        let files = Files::new(target);
        let _lock = files.lock(LockMode::Exclusive)?;
        let listing = files.list()?;
        let earlier = self.earlier_copy(&files, &listing, purpose)?;
        let options = Options { cache_bytes: 0, max_open_files: 1, ..Options::default() };
        let target = TableContext::new(files.clone(), &options, &HeapMemory)?;

        let mut copied_bytes = 0;
        for (_, meta) in self.state.tables.values() {
            let is_there = earlier.as_ref().is_some_and(|old| old.state.names(meta.key.name()));
            if !(is_there && is_intact(meta, &target)?) {
                self.copy_table(meta, &target, &listing)?;
                copied_bytes += meta.file_bytes;
            }
        }
        self.copy_wals(&files, &listing)?;

        let first =
            FileId { number: self.header.name.id.number + NUMBER_GAP, ..self.header.name.id };
        let known = earlier.iter().flat_map(|old| [old.state.newest_id(), old.seal.name().id]);
        let newest = recovery::step_over(known.fold(first, FileId::max), &listing);
        let name = FileName {
            id: FileId { number: newest.number + 1, ..newest },
            kind: FileKind::Manifest,
        };
        let manifest =
            Manifest::create(&files, FileHeader { name, ..self.header }, self.key, self.state)?;
        manifest.seal().verify(&files, self.key)?;
        recovery::delete_orphans(&files, &listing, manifest.state(), Some(self.key.store));
        let (store, copy) = (self.context.files.location(), files.location());
        tracing::info!(store, copy, copied_bytes, "copied the store");
        let epoch = manifest.state().lineage.current().expect("a store has an epoch");
        Ok(Heartbeat::issue(self.key.store, epoch, self.last_sequence))
    }

    /// What the target holds so far. Fails if writing there could lose anything.
    fn earlier_copy(
        &self,
        files: &Files,
        listing: &Listing,
        purpose: Purpose,
    ) -> Result<Option<LoadedManifest>> {
        let occupied = |finding: &str| {
            let message = format!("{} {finding}; choose an empty directory", files.location());
            Err(Error::new(ErrorKind::InvalidInput, message))
        };
        let earlier =
            match recovery::newest_manifest(files, listing, self.key, &mut OpenReport::default()) {
                Ok(Some(_)) if purpose == Purpose::Restore => {
                    return occupied("holds a store, and a restore overwrites none");
                }
                Ok(Some(earlier)) => earlier,
                Ok(None)
                    if !listing
                        .sizes
                        .keys()
                        .any(|name| recovery::is_foreign(files, *name, self.key.store)) =>
                {
                    return recovery::check_nothing_foreign(files, listing).map(|()| None);
                }
                Err(error) if error.kind() != ErrorKind::WrongKey => return Err(error),
                _ => return occupied("holds another store"),
            };
        let replayed = recovery::replay_wals(files, &earlier.state, |_, _| Ok(()))?;
        if replayed.torn_bytes > 0 || !self.descends_from(&earlier.state, replayed.last_sequence) {
            return occupied(
                "is not an earlier state of this store, and may hold commits of its own",
            );
        }
        let differs = |(id, (_, theirs)): (_, &(_, Arc<TableMeta>))| {
            self.state.tables.get(id).is_some_and(|(_, ours)| ours.key.header != theirs.key.header)
        };
        if earlier.state.tables.iter().any(differs) {
            return occupied("has used the names of this store's files for others");
        }
        Ok(Some(earlier))
    }

    /// Whether the other copy's commits, up to `last`, are all this store's too.
    fn descends_from(&self, other: &State, last: Sequence) -> bool {
        let is_shared = |theirs: &&Epoch| {
            let ours = self.state.lineage.get(theirs.number);
            ours.is_some_and(|ours| ours.secret.expose() == theirs.secret.expose())
        };
        other.lineage.epochs().filter(is_shared).last().is_some_and(|shared| {
            let our_end = self.state.lineage.end_of(shared.number, self.last_sequence);
            other.lineage.end_of(shared.number, last) == last && last <= our_end
        })
    }

    fn copy_table(
        &self,
        meta: &Arc<TableMeta>,
        target: &Arc<TableContext>,
        listing: &Listing,
    ) -> Result<()> {
        let (files, name) = (&target.files, meta.key.name());
        clear(files, listing, name);
        let mut file = files.create_table(name)?;
        let copy = Table::new(meta.clone(), target);
        copy.set_obsolete(true);
        self.stream(files, name, meta.file_bytes, |bytes| file.append(bytes))?;
        file.finish().map_err(|cause| files.label(name).io("sync", &cause))?;
        // What was written is what is verified. If that fails, the original may be to blame.
        copy.verify()
            .or_else(|fault| Table::new(meta.clone(), self.context).verify().and(Err(fault)))?;
        copy.set_obsolete(false);
        Ok(())
    }

    fn copy_wals(&self, files: &Files, listing: &Listing) -> Result<()> {
        for name in self.state.wals.values().map(|key| key.name()) {
            clear(files, listing, name);
            let (size, log) = (self.context.files.open(name)?.size()?, files.create_log(name)?);
            self.stream(files, name, size.min(sealstone_crypto::MAX_SEALED_BYTES), |bytes| {
                log.append(bytes)
            })?;
            log.sync().map_err(|cause| files.label(name).io("sync", &cause))?;
        }
        let copied = recovery::replay_wals(files, &self.state, |_, _| Ok(()))?;
        match self.state.wals.values().next_back() {
            Some(key) if copied.last_sequence != self.last_sequence => {
                Err(self.context.files.label(key.name()).tampered("it changed while it was copied"))
            }
            _ => Ok(()),
        }
    }

    fn stream(
        &self,
        target: &Files,
        name: FileName,
        size: u64,
        mut append: impl FnMut(&[u8]) -> std::io::Result<()>,
    ) -> Result<()> {
        let file = self.context.files.open(name)?;
        let mut buffer = vec![0; size.min(WRITE_BYTES as u64) as usize];
        for offset in (0..size).step_by(WRITE_BYTES) {
            let piece = &mut buffer[..(size - offset).min(WRITE_BYTES as u64) as usize];
            file.read(offset, piece)?;
            append(piece).map_err(|cause| target.label(name).io("write", &cause))?;
        }
        Ok(())
    }
}

fn is_intact(meta: &Arc<TableMeta>, context: &Arc<TableContext>) -> Result<bool> {
    match Table::new(meta.clone(), context).verify() {
        Err(error) if error.kind() == ErrorKind::Tampered => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Makes way for a copy. What is there is damaged, or left over and perhaps not durable.
fn clear(files: &Files, listing: &Listing, name: FileName) {
    if listing.sizes.contains_key(&name) {
        files.delete(name);
    }
}
