//! The manifest: a log of edits to the list of live files, which also holds the keys of those
//! files.
//!
//! A manifest is a plaintext preamble followed by sealed records. Each record is one *edit*: a list
//! of [`ManifestChange`]s that apply as a whole. The first edits are a *snapshot*, which builds the whole
//! [`ManifestState`] from nothing. When the edits outgrow the snapshot, the store starts a new manifest.
//!
//! # Confirmation
//!
//! The snapshot and each later edit are synced, and then *confirmed* by an empty record that is
//! synced too. Only then does the store act on them. So an edit that was acted on is never the last
//! record, and damage to it cannot pass for a write that a crash has torn. A manifest whose
//! snapshot is not confirmed is *unfinished*, and an open passes over it.
//!
//! # Format versions
//!
//! A store's format is the version in its manifest's header. Every other file has its own version,
//! which its record ([`FileKey`](crate::keys::FileKey)) carries and which is never newer than the
//! manifest's. New files get the store's format from the [`Keyring`](crate::keys::Keyring), and so
//! do backups, restores, salvaged stores and the outputs of compaction workers.
//!
//! To add a format:
//!
//! 1. Add its constant to [`FormatVersion`](crate::keys::FormatVersion) and to the supported ones.
//! 2. Make each new encoding depend on the version. The encoders and decoders of changes are given
//!    the manifest's version. Those of a table's or WAL's content find the file's in `key.header`.
//! 3. Call `Store::raise_format` before the first use of what needs it. That writes the state into
//!    one new manifest with the new version in its header, and rewrites no other file.
//! 4. The current WAL and the prepared one keep the old version. If the WAL's encoding has changed,
//!    replace them before any commit that needs the new one, as `Writer::require_format` does.
//!
//! An earlier release answers `UnsupportedVersion` as soon as the new manifest's header is there. After a
//! crash in step 3 it does so although the store was not raised, until a newer release has opened it.
//!
//! # Commits in the manifest
//!
//! A change of keyspaces and a bulk load each take a sequence, but are recorded here and not in a
//! WAL. In format 1, all earlier commits are flushed first. In format 2 they are only synced, and the
//! WALs skip the sequence. The state lists such commits until a flush has passed them. So a replay
//! notices if the host drops either: without the edit the WALs have a gap, and without the earlier
//! commits the edit cannot be reached.

mod change;
mod erasable;
mod feed;
mod fingerprint;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod keyspace;
mod live_files;
mod position;
mod preamble;
mod reader;
mod sealed_file;
mod state;
#[cfg(test)]
mod tests;
mod unflushed_commits;
mod writer;

pub(crate) use change::ManifestChange;
pub(crate) use feed::{Event, EventKind};
pub(crate) use fingerprint::ManifestFingerprint;
pub use keyspace::DEFAULT_KEYSPACE;
pub(crate) use keyspace::{
    KeyspaceMeta, Keyspaces, decode_options, encode_options, required_format,
};
pub(crate) use live_files::FileRecord;
pub(crate) use position::{LEVELS, Position};
pub(crate) use reader::{LoadedManifest, load, load_confirmed, load_for_salvage, load_synced};
pub(crate) use sealstone_trust::freshness::Epoch;
pub(crate) use state::ManifestState;
pub(crate) use writer::ManifestWriter;
