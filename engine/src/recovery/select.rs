//! Decides which manifest describes the store, or that there is no store yet.

use sealstone_platform::{Error, ErrorKind, Result};
use sealstone_trust::freshness::Reference;

use super::report::OpenReport;
use crate::keys::ManifestKeySource;
use crate::manifest::{self, LoadedManifest};
use crate::options::Options;
use crate::storage::{FileId, FileKind, FileName, Files, Listing};
use crate::wal;

/// The newest finished manifest. If that is damaged, this fails and does not try an older one.
pub(crate) fn newest_manifest(
    files: &Files,
    listing: &Listing,
    keys: &dyn ManifestKeySource,
    report: &mut OpenReport,
) -> Result<Option<LoadedManifest>> {
    newest_by(files, listing, report, |name| manifest::load(files, name, keys))
}

/// Like [`newest_manifest`], for a replica. See [`manifest::load_confirmed`].
pub(crate) fn newest_confirmed_manifest(
    files: &Files,
    listing: &Listing,
    keys: &dyn ManifestKeySource,
) -> Result<Option<LoadedManifest>> {
    let load = |name| manifest::load_confirmed(files, name, keys);
    newest_by(files, listing, &mut OpenReport::default(), load)
}

fn newest_by(
    files: &Files,
    listing: &Listing,
    report: &mut OpenReport,
    load: impl Fn(FileName) -> Result<Option<LoadedManifest>>,
) -> Result<Option<LoadedManifest>> {
    for name in listing.of_kind(FileKind::Manifest).rev() {
        let loaded = load(name)?;
        // A WAL is written only once a confirmed edit names it.
        let newest_known = loaded.as_ref().map_or(name.id, newest_known_wal);
        if let Some(wal) = written_wal_after(files, listing, newest_known)? {
            let finding =
                format_args!("it is cut short or out of date, for it does not name {wal}");
            return Err(files.label(name).tampered(finding));
        }

        if let Some(loaded) = loaded {
            report.torn_manifest_bytes = loaded.torn_bytes;
            return Ok(Some(loaded));
        }
        report.unfinished_manifests += 1;
    }
    Ok(None)
}

/// No WAL after this one can hold a record, unless the manifest has been cut short.
fn newest_known_wal(LoadedManifest { state, fingerprint, .. }: &LoadedManifest) -> FileId {
    // A manifest that began after its store had dropped every WAL takes no edits. Version 0.1.0 could
    // write one during a close, and leave a dropped WAL beside it.
    let is_final = state.newest_wal == FileId::default() && !fingerprint.header.is_of_backup();
    if is_final { fingerprint.name().id } else { state.newest_wal }
}

/// Checks that a store may be created where no manifest is finished. `expected_by` is the heartbeat or
/// anchor, if any, which says that there must be a store.
pub(crate) fn check_creation(
    files: &Files,
    listing: &Listing,
    options: &Options,
    expected_by: Option<Reference>,
) -> Result<()> {
    let location = files.location();
    for kind in FileKind::ALL {
        // An unfinished first creation leaves only a manifest and an empty WAL.
        let holds_data = match kind {
            FileKind::Manifest => None,
            FileKind::Wal => written_wal_after(files, listing, FileId::default())?,
            FileKind::Table | FileKind::Values | FileKind::Changes => listing.of_kind(kind).next(),
        };
        if let Some(name) = holds_data {
            let finding = "the manifest that describes it is missing or cut short";
            return Err(files.label(name).tampered(finding));
        }
    }
    if let Some(reference) = expected_by {
        return Err(reference.no_store(location));
    }
    check_nothing_foreign(files, listing)?;
    if options.read_only || !options.create_if_missing {
        return Err(not_a_store(location));
    }
    Ok(())
}

/// Fails if the listing has a file that is not named like a store's.
pub(crate) fn check_nothing_foreign(files: &Files, listing: &Listing) -> Result<()> {
    let Some(name) = &listing.foreign else { return Ok(()) };
    let message = format!(
        "{} is not a Sealstone store: it holds other files, such as {name:?}; check the path, or \
         choose an empty directory for a new store",
        files.location()
    );
    Err(Error::new(ErrorKind::NotAStore, message))
}

pub(crate) fn not_a_store(location: &str) -> Error {
    let message =
        format!("there is no store in {location}; check the path, or create the store first");
    Error::new(ErrorKind::NotAStore, message)
}

/// The newest WAL after `id` that holds a record.
fn written_wal_after(files: &Files, listing: &Listing, id: FileId) -> Result<Option<FileName>> {
    for name in listing.of_kind(FileKind::Wal).rev().take_while(|name| name.id > id) {
        if wal::holds_record(files, name)? {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
