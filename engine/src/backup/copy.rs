//! Copies a store, for a backup or a restore.
//!
//! A copy has the original's live files, byte for byte, and a manifest of its own. Each file is
//! verified after it has been written. The manifest is written last, and only then are files
//! deleted that the copy no longer needs. So an interrupted copy leaves the one before it whole.
//!
//! The logs that only the change feed needs are left out, so a copy's feed begins at its last commit. The
//! files of a locked keyspace cannot be verified. They are authenticated when they are read.

use std::io;
use std::sync::Arc;

use sealstone_crypto::MAX_SEALED_BYTES;
use sealstone_platform::{ErrorKind, LockMode, Result, Storage};
use sealstone_trust::freshness::Heartbeat;

use super::source::{BackupSource, CopyPurpose, FILE_NUMBER_GAP};
use super::target::check_target;
use crate::keys::{BackupKey, FileHeader};
use crate::manifest::{FileRecord, LoadedManifest, ManifestChange, ManifestWriter};
use crate::options::Options;
use crate::recovery::{self, Replay};
use crate::storage::{FileGuard, FileId, FileKind, FileName, Files, Listing};
use crate::table::{TableContext, WRITE_BYTES};
use crate::version::LiveHandles;

impl BackupSource<'_> {
    /// Returns the copy's heartbeat, once all of the copy is durable.
    pub fn copy_to(mut self, target: Box<dyn Storage>, purpose: CopyPurpose) -> Result<Heartbeat> {
        self.state.apply_edit(&[ManifestChange::FeedStart(self.last_sequence)]);
        self.state.embed_external_keys();

        let files = Files::of_copy(target, self.context.files.budget);
        let _lock = files.lock(LockMode::Exclusive)?;
        let listing = files.list()?;
        let earlier = check_target(&self, &files, &listing, purpose)?;

        let options = Options {
            cache_bytes: 0,
            max_open_files: 1,
            budget: files.budget,
            ..Options::default()
        };
        let copier = Copier {
            source: &self,
            target: TableContext::new(files.clone(), &options)?,
            listing: &listing,
            earlier,
        };
        let copied_bytes = copier.copy_live_files()?;

        let header = copier.manifest_header();
        let manifest = ManifestWriter::create(&files, header, self.key.clone(), self.state)?;
        manifest.fingerprint().verify(&files, self.key)?;
        recovery::delete_orphans(&files, &listing, manifest.state(), Some(self.key.store));
        tracing::info!(
            store = self.context.files.location(),
            copy = files.location(),
            copied_bytes,
            "copied the store"
        );

        let epoch = manifest.state().lineage.current().expect("a store has an epoch");
        Ok(Heartbeat::issue(self.key.store, epoch, self.last_sequence))
    }
}

/// Copies files into a target that is locked and has been checked.
struct Copier<'a> {
    source: &'a BackupSource<'a>,
    target: Arc<TableContext>,
    /// What the target held before the copy began.
    listing: &'a Listing,
    /// The backup that this copy updates.
    earlier: Option<LoadedManifest>,
}

/// A table or a value file that the copy needs.
struct FileCopy<'a> {
    name: FileName,
    bytes: u64,
    /// That of the file in the target.
    guard: &'a FileGuard,
    verify_copy: &'a dyn Fn() -> Result<()>,
    verify_original: &'a dyn Fn() -> Result<()>,
}

impl Copier<'_> {
    /// Returns the size of the tables and value files that had to be copied.
    fn copy_live_files(&self) -> Result<u64> {
        let state = &self.source.state;
        let originals = LiveHandles::new(state, self.source.context);
        let copies = LiveHandles::new(state, &self.target);

        // The value files come before the tables, whose Merkle roots are checked against them.
        let mut copied_bytes = 0;
        let mut wals = Vec::new();
        for file in state.live_files() {
            let id = file.name().id;
            match file {
                FileRecord::Values(meta) => {
                    let copy = &copies.value_files[&id];
                    copied_bytes += self.copy_unless_kept(FileCopy {
                        name: file.name(),
                        bytes: meta.file_bytes,
                        guard: &copy.guard,
                        verify_copy: &|| copy.verify(),
                        verify_original: &|| originals.value_files[&id].verify(),
                    })?;
                }
                FileRecord::Table(_, meta) => {
                    let (_, copy) = &copies.tables[&id];
                    copied_bytes += self.copy_unless_kept(FileCopy {
                        name: file.name(),
                        bytes: meta.file_bytes,
                        guard: &copy.guard,
                        verify_copy: &|| copy.verify(),
                        verify_original: &|| originals.tables[&id].1.verify(),
                    })?;
                }
                FileRecord::Sealed(sealed) => {
                    let name = file.name();
                    let check_size = |files: &Files| {
                        files.label(name).check_size(files.open(name)?.size()?, sealed.file_bytes)
                    };
                    copied_bytes += self.copy_unless_kept(FileCopy {
                        name,
                        bytes: sealed.file_bytes,
                        guard: &FileGuard::new(&self.target.files, name),
                        verify_copy: &|| check_size(&self.target.files),
                        verify_original: &|| check_size(&self.source.context.files),
                    })?;
                }
                FileRecord::Wal(key) => wals.push(key.name()),
                FileRecord::Changes(_) => unreachable!("the copy's feed has no logs"),
            }
        }
        self.copy_wals(&wals)?;
        Ok(copied_bytes)
    }

    /// Returns how much had to be copied.
    fn copy_unless_kept(&self, file: FileCopy) -> Result<u64> {
        if self.can_keep_earlier_copy(&file)? {
            self.source.context.count_streamed(file.bytes);
            return Ok(0);
        }
        self.copy_file(&file)?;
        Ok(file.bytes)
    }

    /// Whether the earlier backup has this file, undamaged. Fails if the file is damaged there
    /// and in the source too.
    fn can_keep_earlier_copy(&self, file: &FileCopy) -> Result<bool> {
        let Some(earlier) = &self.earlier else { return Ok(false) };
        if !earlier.state.is_live(file.name) {
            return Ok(false);
        }
        match (file.verify_copy)() {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Tampered => {
                // A damaged file is worth more than none, so its replacement is checked first.
                (file.verify_original)()?;
                let file = self.target.files.label(file.name);
                tracing::warn!(%file, "a file of the earlier backup is damaged, and is copied again");
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    fn copy_file(&self, file: &FileCopy) -> Result<()> {
        let files = &self.target.files;
        let name = file.name;
        self.delete_existing(name)?;

        let mut output = files.create_table(name)?;
        // Until the copy has been verified, dropping its handle deletes it.
        file.guard.set_unrecorded();
        self.copy_bytes(name, file.bytes, |bytes| output.append(bytes))?;
        output.finish().map_err(|cause| files.label(name).io("sync", &cause))?;

        if let Err(fault) = (file.verify_copy)() {
            // If the original is the one that is damaged, the error must name it.
            (file.verify_original)()?;
            return Err(fault);
        }
        file.guard.set_recorded();
        Ok(())
    }

    /// Copies the WALs, and then replays the copies to check that they hold the source's commits.
    fn copy_wals(&self, wals: &[FileName]) -> Result<()> {
        let source_files = &self.source.context.files;
        let files = &self.target.files;
        for &name in wals {
            self.delete_existing(name)?;
            // No authentic WAL is longer than its key can seal, whatever size the host reports.
            let size = source_files.open(name)?.size()?.min(MAX_SEALED_BYTES);
            let log = files.create_log(name)?;
            self.copy_bytes(name, size, |bytes| log.append(bytes))?;
            log.sync().map_err(|cause| files.label(name).io("sync", &cause))?;
        }

        let replayed = Replay::default().run(files, &self.source.state, |_, _| Ok(()))?;
        if let Some(&newest) = wals.last()
            && replayed.last_sequence != self.source.last_sequence
        {
            return Err(source_files.label(newest).tampered("it changed while it was copied"));
        }
        Ok(())
    }

    /// Passes the first `size` bytes of the source's file to `append`, piece by piece.
    fn copy_bytes(
        &self,
        name: FileName,
        size: u64,
        mut append: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<()> {
        let file = self.source.context.files.open(name)?;
        let mut buffer = vec![0; size.min(WRITE_BYTES as u64) as usize];
        for offset in (0..size).step_by(WRITE_BYTES) {
            let piece_bytes = (size - offset).min(WRITE_BYTES as u64);
            let piece = &mut buffer[..piece_bytes as usize];
            file.read(offset, piece)?;
            self.source.context.count_streamed(piece_bytes);
            append(piece).map_err(|cause| self.target.files.label(name).io("write", &cause))?;
        }
        Ok(())
    }

    /// Deletes the target's file of this name, if it has one. That file is damaged, or is left from
    /// an interrupted copy and may not be durable.
    fn delete_existing(&self, name: FileName) -> Result<()> {
        if self.listing.sizes.contains_key(&name) {
            self.target.files.try_delete(name)?;
        }
        Ok(())
    }

    /// The header of the copy's manifest, which is numbered after every file that the target knows.
    fn manifest_header(&self) -> FileHeader {
        let source_header = self.source.header;
        let mut known = source_header.name.id;
        known.number += FILE_NUMBER_GAP;
        if let Some(earlier) = &self.earlier {
            known = known.max(earlier.state.newest_file_id()).max(earlier.fingerprint.name().id);
        }

        let newest = recovery::last_used_file_id(known, self.listing);
        let id = FileId { number: newest.number + 1, ..newest };
        FileHeader {
            name: FileName { id, kind: FileKind::Manifest },
            dek_id: BackupKey::of(self.source.key).id(),
            ..source_header
        }
    }
}
