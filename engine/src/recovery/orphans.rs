//! Files that a crash or an older manifest has left behind.

use crate::keys::{FileHeader, HEADER_BYTES, StoreId};
use crate::manifest::ManifestState;
use crate::storage::{FileId, FileName, Files, Listing};

/// A crash leaves no file that is numbered this far beyond the manifest's.
const MAX_ORPHANS: u64 = 1 << 24;

/// An id after which new files can be numbered: `known`, which comes from a manifest, or the highest
/// that a crash has left. A name far beyond `known` is ignored, or the host could use up the numbers.
pub(crate) fn last_used_file_id(known: FileId, listing: &Listing) -> FileId {
    let listed = listing.sizes.keys().map(|name| name.id.number);
    let near = listed.filter(|number| *number <= known.number + MAX_ORPHANS);
    FileId { number: near.fold(known.number, u64::max), ..known }
}

/// Deletes the listed files that `state` does not name, and returns how many. A manifest that holds
/// `state` must be durable, and newer than the listing. With `store`, other stores' files stay.
pub(crate) fn delete_orphans(
    files: &Files,
    listing: &Listing,
    state: &ManifestState,
    store: Option<StoreId>,
) -> usize {
    delete_files(files, orphans(files, listing, state, store))
}

/// Returns how many of `names` were deleted.
pub(super) fn delete_files(files: &Files, names: impl IntoIterator<Item = FileName>) -> usize {
    let mut deleted = 0;
    for name in names {
        if files.delete(name) {
            deleted += 1;
        }
    }
    deleted
}

/// The listed files that `state` does not name. With `store`, other stores' files are left out.
pub(super) fn orphans(
    files: &Files,
    listing: &Listing,
    state: &ManifestState,
    store: Option<StoreId>,
) -> impl Iterator<Item = FileName> {
    let unnamed = listing.sizes.keys().copied().filter(|name| !state.is_live(*name));
    unnamed.filter(move |name| store.is_none_or(|store| !is_foreign(files, *name, store)))
}

/// Whether a file with one of our names says that it belongs to another store.
pub(crate) fn is_foreign(files: &Files, name: FileName, store: StoreId) -> bool {
    let mut header = [0; HEADER_BYTES];
    if files.probe(name, &mut header).is_err() {
        return false;
    }
    FileHeader::decode(&header).is_ok_and(|header| header.store != store)
}
