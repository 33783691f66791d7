//! Changes what a writable store consists of: first in the manifest, and then in memory.
//!
//! Every change holds the manifest's lock from its edit until its version is installed, so the two
//! never disagree for long. If they might, the store fails.

mod change_logs;
mod current_epoch;
mod deletion;
mod edits;
mod epochs;
mod manifest_commit;
mod manifest_log;
mod version_set;

pub(crate) use edits::VersionEdit;
pub(crate) use manifest_commit::{ManifestCommit, ManifestCommitHooks};
pub(crate) use manifest_log::{add_table_changes, add_wal_change};
pub(crate) use version_set::VersionSet;
