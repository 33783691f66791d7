//! Reads a damaged store's manifest, and makes a consistent state of it if edits are missing.

use std::collections::BTreeSet;
use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, KeyProvider, Result};

use super::bad_sectors::BadSectors;
use super::findings::Findings;
use crate::keys::FormatVersion;
use crate::manifest::{
    self, KeyspaceMeta, LoadedManifest, ManifestChange, ManifestState, Position,
};
use crate::options::{KeyspaceOptions, Options};
use crate::recovery::{self, OpenReport, TrustOptions};
use crate::storage::{FileKind, Files};
use crate::table::TableMeta;
use crate::types::sequence::Sequence;

/// The manifest that an open would choose, or else what is left of the newest one that is of any
/// use.
pub(super) fn read_manifest(
    files: &Files,
    provider: &dyn KeyProvider,
    trust: &TrustOptions,
    bad_sectors: &BadSectors,
    findings: &mut Findings,
) -> Result<LoadedManifest> {
    let found = find_manifest(files, provider, findings);
    let mut loaded = found.map_err(|error| match bad_sectors.in_newest_log() {
        // A bad sector reads as zeros, so the error would blame tampering and not the disk.
        Some(cause) if error.kind() != ErrorKind::WrongKey => no_manifest(&cause),
        _ => error,
    })?;
    recovery::unlock_keyspaces(files, &mut loaded, trust, None)?;
    if findings.may_lack_commits {
        make_consistent(&mut loaded.state, loaded.fingerprint.header.format);
    }
    Ok(loaded)
}

fn find_manifest(
    files: &Files,
    provider: &dyn KeyProvider,
    findings: &mut Findings,
) -> Result<LoadedManifest> {
    let listing = files.list()?;
    let intact = recovery::newest_manifest(files, &listing, &provider, &mut OpenReport::default());
    if let Some(loaded) = findings.tolerate_damage(intact)?.flatten() {
        findings.torn_bytes += loaded.torn_bytes;
        return Ok(loaded);
    }

    for name in listing.of_kind(FileKind::Manifest).rev() {
        let partial = manifest::load_for_salvage(files, name, &provider);
        if let Some(loaded) = findings.tolerate_damage(partial)?.flatten() {
            findings.may_lack_commits = true;
            return Ok(loaded);
        }
    }

    // If no manifest is damaged, then there is none, and the cause is the error that an open gives.
    let no_creation = Options { create_if_missing: false, ..Options::default() };
    let open_error = recovery::check_creation(files, &listing, &no_creation, None).err();
    let cause = findings.first_fault().or(open_error.as_ref()).expect("creation is off");
    Err(no_manifest(cause))
}

fn no_manifest(cause: &Error) -> Error {
    let message = format!("nothing can be salvaged without the manifest's keys: {cause}");
    cause.leading_to(cause.kind(), message)
}

/// Turns a state from which edits are missing into one that a store can have.
fn make_consistent(state: &mut ManifestState, format: FormatVersion) {
    drop_overlapping_tables(state);
    name_keyspaces(state);
    if format == FormatVersion::V1 {
        raise_flushed_sequence(state);
    }
}

/// The tables of a sorted run never overlap. If two do, the older was compacted into the newer, and
/// the edit that removed it is lost.
fn drop_overlapping_tables(state: &mut ManifestState) {
    let mut tables: Vec<_> = state.tables.values().cloned().collect();
    tables.sort_by_key(|(position, meta)| (*position, meta.span.start.clone()));

    let mut kept: Vec<(Position, Arc<TableMeta>)> = Vec::new();
    for (position, meta) in tables {
        if let Some((last_position, last)) = kept.last_mut()
            && *last_position == position
            && last.span.end.is_after(&meta.span.start)
        {
            if meta.id() > last.id() {
                *last = meta;
            }
        } else {
            kept.push((position, meta));
        }
    }
    state.tables = kept.into_iter().map(|(position, meta)| (meta.id(), (position, meta))).collect();
}

/// A keyspace whose creation is lost has tables but no name. One whose drop is lost may have the
/// name of a newer keyspace. Each of these is given the name `salvaged-ID`.
fn name_keyspaces(state: &mut ManifestState) {
    let mut ids: BTreeSet<_> = state.keyspaces.keys().copied().collect();
    ids.extend(state.tables.values().map(|(position, _)| position.keyspace));

    let mut taken_names = BTreeSet::new();
    // Newest first, so that the newest of several keyspaces keeps their name.
    for id in ids.into_iter().rev() {
        let known = state.keyspaces.get(&id);
        if let Some(meta) = known
            && taken_names.insert(meta.name.clone())
        {
            continue;
        }
        let options = known.map_or(KeyspaceOptions::new(), |meta| meta.options);
        let secret = known.and_then(|meta| meta.secret.clone());
        let meta = KeyspaceMeta { id, name: format!("salvaged-{}", id.0).into(), options, secret };
        state.keyspaces.insert(id, Arc::new(meta));
    }
}

/// The edit with the last flushed sequence may be lost. In format 1, every commit in the manifest
/// follows a flush, so each sequence that the manifest names has been flushed.
fn raise_flushed_sequence(state: &mut ManifestState) {
    let ranks = state.tables.values().map(|(position, _)| position.rank);
    let flushed = ranks.fold(last_sequence_in_use(state), Sequence::max);
    state.apply_edit(&[ManifestChange::Flushed(flushed)]);
}

/// The last commit of which `state` holds a trace, even if the edit that recorded it is lost.
pub(super) fn last_sequence_in_use(state: &ManifestState) -> Sequence {
    let in_tables = state.tables.values().map(|(_, meta)| meta.counts.newest);
    // A keyspace's id is the sequence of the commit that created it.
    let creations = state.keyspaces.keys().map(|id| Sequence(id.0));
    in_tables.chain(creations).fold(state.last_recorded_commit(), Sequence::max)
}
