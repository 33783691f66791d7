//! The one point at which a higher layer extends `storage`: saying why a file is missing.

use sealstone_platform::Error;

use super::name::FileName;

/// Tells a file that another process has rightly deleted from one that the host has removed.
///
/// A missing file is normally tampering. But a reader that follows a live writer can lose a table
/// to that writer's compaction, and only a layer that reads manifests can know. Such a layer
/// installs this with `Files::set_missing_file_explainer`. Opening a log never asks it,
/// since it opens logs itself.
pub(crate) trait MissingFileExplainer: Send + Sync {
    /// The error to give for the missing file, or `None` if its absence is tampering.
    ///
    /// The thread whose read failed calls this, with none of the locks of `storage` held.
    fn explain_missing_file(&self, name: FileName) -> Option<Error>;
}
