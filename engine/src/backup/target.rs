//! Decides whether a copy may be written over what its target holds.

use sealstone_platform::{Error, ErrorKind, Result};

use super::source::{BackupSource, CopyPurpose, FILE_NUMBER_GAP};
use crate::manifest::{Epoch, FileRecord, LoadedManifest, ManifestState};
use crate::recovery::{self, OpenReport};
use crate::storage::{FileKind, FileName, Files, Listing};
use crate::wal;

/// Fails if writing a copy of `source` into `target` could lose anything. Otherwise it returns the
/// earlier backup that the target holds, if any.
pub(super) fn check_target(
    source: &BackupSource,
    target: &Files,
    listing: &Listing,
    purpose: CopyPurpose,
) -> Result<Option<LoadedManifest>> {
    check_contents(source, target, listing, purpose).map_err(|error| match error.kind() {
        // It must not pass for damage to the source.
        ErrorKind::Tampered => {
            refusal(target, "holds a damaged store, which might still be salvaged")
        }
        _ => error,
    })
}

fn check_contents(
    source: &BackupSource,
    target: &Files,
    listing: &Listing,
    purpose: CopyPurpose,
) -> Result<Option<LoadedManifest>> {
    let Some(earlier) = read_manifest(source, target, listing)? else {
        if !listing
            .sizes
            .keys()
            .all(|name| is_left_by_interrupted_copy(source, target, *name, purpose))
        {
            return Err(refusal(
                target,
                "holds files of a damaged store, which might still be salvaged",
            ));
        }
        recovery::check_nothing_foreign(target, listing)?;
        return Ok(None);
    };

    if purpose == CopyPurpose::Restore {
        return Err(refusal(target, "holds a store, and a restore overwrites none"));
    }
    if is_in_use(source, &earlier.state, target, listing)? {
        return Err(refusal(target, "holds a store that is open, or was not closed"));
    }
    if !descends_from(source, &earlier.state) {
        return Err(refusal(
            target,
            "is not an earlier state of this store, and may hold commits of its own",
        ));
    }
    if earlier.state.live_files().any(|file| has_other_file_of_same_name(source, file)) {
        return Err(refusal(target, "has used the names of this store's files for others"));
    }
    Ok(Some(earlier))
}

fn read_manifest(
    source: &BackupSource,
    target: &Files,
    listing: &Listing,
) -> Result<Option<LoadedManifest>> {
    let newest = recovery::newest_manifest(target, listing, source, &mut OpenReport::default());
    newest.map_err(|error| match error.kind() {
        ErrorKind::WrongKey => refusal(
            target,
            "holds another store, or a copy of this one under keys that it does not have",
        ),
        _ => error,
    })
}

/// Whether an interrupted copy of `source` could have left the file.
fn is_left_by_interrupted_copy(
    source: &BackupSource,
    target: &Files,
    name: FileName,
    purpose: CopyPurpose,
) -> bool {
    let newest = source.header.name.id;
    let is_plausible = match name.kind {
        FileKind::Manifest => name.id.number > newest.number + FILE_NUMBER_GAP / 2,
        // A store that is being backed up is open, and may have dropped the file since.
        FileKind::Table | FileKind::Values if purpose == CopyPurpose::Backup => name.id < newest,
        FileKind::Table | FileKind::Values | FileKind::Wal => source.state.is_live(name),
        FileKind::Changes => false,
    };
    is_plausible && !recovery::is_foreign(target, name, source.key.store)
}

/// Whether the target is a store that is open, or that was not closed.
fn is_in_use(
    source: &BackupSource,
    theirs: &ManifestState,
    target: &Files,
    listing: &Listing,
) -> Result<bool> {
    // A backup names no WAL until it is opened, and then it begins an epoch of its own. So a WAL in
    // an epoch of the source's means that the target is the source itself, on a storage without a
    // lock, or a plain copy of its files.
    let is_in_source_epoch = theirs.lineage.current().is_some_and(|epoch| has_epoch(source, epoch));
    if is_in_source_epoch && !theirs.wals.is_empty() {
        return Ok(true);
    }

    let is_flushed = |name: &FileName| theirs.feed.log(name.id).is_some();
    for name in listing.of_kind(FileKind::Wal).filter(|name| !is_flushed(name)) {
        if wal::holds_record(target, name)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the source has every commit of the other copy. Those must all be in that copy's tables.
fn descends_from(source: &BackupSource, theirs: &ManifestState) -> bool {
    let shared_epochs = theirs.lineage.epochs().filter(|epoch| has_epoch(source, epoch));
    let Some(last_shared) = shared_epochs.last() else { return false };

    let their_end = theirs.lineage.end_of(last_shared.number, theirs.flushed);
    let our_end = source.state.lineage.end_of(last_shared.number, source.last_sequence);
    let has_later_commits = their_end != theirs.flushed;
    !has_later_commits && their_end <= our_end
}

/// Two copies of a store can each begin an epoch of the same number, so the secrets are compared.
fn has_epoch(source: &BackupSource, theirs: &Epoch) -> bool {
    let ours = source.state.lineage.get(theirs.number);
    ours.is_some_and(|ours| ours.secret.expose() == theirs.secret.expose())
}

fn has_other_file_of_same_name(source: &BackupSource, theirs: FileRecord) -> bool {
    let ours = source.state.live_file(theirs.name());
    ours.is_some_and(|ours| ours.key().header != theirs.key().header)
}

fn refusal(target: &Files, finding: &str) -> Error {
    let message = format!("{} {finding}; choose an empty directory", target.location());
    Error::new(ErrorKind::InvalidInput, message)
}
