//! Applies an open's options to the state in the manifest.

use sealstone_platform::Result;

use crate::keys::FormatVersion;
use crate::manifest::{KeyspaceMeta, ManifestChange, ManifestState};
use crate::options::{KeyspaceOptions, Options};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;

/// Like [`apply_options`], for a store that exists. It refuses an option that cannot be changed.
pub(crate) fn check_and_apply_options(state: &mut ManifestState, options: &Options) -> Result<()> {
    if let Some(wanted) = requested_options(options) {
        wanted.check_change_from(&state.keyspaces[&KeyspaceId::DEFAULT].options)?;
    }
    apply_options(state, options)
}

/// Gives the default keyspace and the change feed the requested options, and checks that this build has
/// the features that every keyspace and table needs.
pub(super) fn apply_options(state: &mut ManifestState, options: &Options) -> Result<()> {
    if let Some(wanted) = requested_options(options) {
        state.apply_edit(&[ManifestChange::SetKeyspace(KeyspaceMeta::of_default(wanted))]);
    }

    if let Some(bytes) = options.retained_change_bytes.filter(|_| !options.read_only) {
        if bytes == 0 || !state.feed.is_on() {
            // The open sets this to the last commit, once that is known.
            state.apply_edit(&[ManifestChange::FeedStart(Sequence::LATEST)]);
        }
        state.apply_edit(&[ManifestChange::RetainChanges(bytes)]);
    }
    for keyspace in state.keyspaces.values() {
        keyspace.options.validate()?;
    }
    for (_, table) in state.tables.values() {
        table.layout.compression.check_available()?;
    }
    for (_, file) in state.value_files.values() {
        file.compression.check_available()?;
    }
    Ok(())
}

/// The format in which a store is created. The options must have been validated.
pub(super) fn new_store_format(options: &Options) -> FormatVersion {
    let Some(number) = options.new_store_format else { return FormatVersion::LATEST };
    FormatVersion::from_number(number).expect("the option is in range")
}

/// The default keyspace's new options. A reader changes none.
fn requested_options(options: &Options) -> Option<KeyspaceOptions> {
    options.default_keyspace.filter(|_| !options.read_only)
}
