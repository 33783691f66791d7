//! What the current epoch has used and dropped so far.
//!
//! A heartbeat does not tell the manifests of one epoch apart. So for as long as an epoch lasts, the host
//! can serve an earlier manifest of it, and bring back any file that the epoch has used.

use std::time::Instant;

use crate::keys::FileKey;
use crate::manifest::{Epoch, ManifestChange, ManifestState};

pub(super) struct CurrentEpoch {
    pub epoch: Epoch,
    pub began: Instant,
    /// The record of the oldest data key that the epoch has used, without the key itself.
    pub oldest_key: FileKey,
    pub has_dropped_files: bool,
}

impl CurrentEpoch {
    /// For a state whose last epoch has just begun.
    pub fn of(state: &ManifestState) -> Self {
        let replaceable = state.file_keys().filter(|key| !key.is_concealed());
        let oldest_key = replaceable.min_by_key(|key| key.issued());
        Self {
            epoch: state.lineage.current().expect("it has begun").clone(),
            began: Instant::now(),
            oldest_key: oldest_key.expect("an epoch begins with a WAL").without_dek(),
            has_dropped_files: false,
        }
    }

    /// Call this for each edit that has been made.
    pub fn record_edit(&mut self, edit: &[ManifestChange]) {
        for change in edit {
            // A bulk load or a long compaction may have got its keys before the epoch began.
            if let Some(key) = change.added_key()
                && key.issued() < self.oldest_key.issued()
            {
                self.oldest_key = key.without_dek();
            }
            self.has_dropped_files |= change.removes_files();
        }
    }
}
