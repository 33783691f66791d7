//! Explains a missing table to a read-only handle, where no lock is sure to keep a writer away.

use std::sync::{Arc, Weak};

use sealstone_platform::{Error, ErrorKind, Result};

use super::files::Files;
use super::missing_file::MissingFileExplainer;
use super::name::FileName;

/// Puts a missing table down to a writer if the newest manifest has changed since the open.
pub(crate) struct ConcurrentWriterExplainer {
    /// Weak, because the files own their explainer.
    files: Weak<Files>,
    /// The name and size of the newest manifest when this was installed.
    manifest_at_open: Option<(FileName, u64)>,
}

impl ConcurrentWriterExplainer {
    /// Call this before the manifest is read, so that no later edit is missed.
    pub fn install(files: &Arc<Files>) -> Result<()> {
        let manifest_at_open = files.list()?.newest_manifest();
        files.set_missing_file_explainer(Self { files: Arc::downgrade(files), manifest_at_open });
        Ok(())
    }
}

impl MissingFileExplainer for ConcurrentWriterExplainer {
    fn explain_missing_file(&self, name: FileName) -> Option<Error> {
        let listing = match self.files.upgrade()?.list() {
            Ok(listing) => listing,
            Err(error) => return Some(error),
        };
        if listing.newest_manifest() == self.manifest_at_open {
            return None;
        }
        let message = format!(
            "a writer has deleted {name} meanwhile; read again, or follow the writer with a replica"
        );
        Some(Error::new(ErrorKind::Unavailable, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::memory::MemoryStorage;
    use crate::storage::name::{FileId, FileKind};

    #[test]
    fn a_missing_table_is_tampering_unless_the_manifest_has_changed() {
        let name = |kind| FileName { id: FileId::default(), kind };
        let files = Files::new(Box::new(MemoryStorage::new()));
        let refusal = |kind| files.open(name(kind)).err().unwrap().kind();
        let manifest = files.create_log(name(FileKind::Manifest)).unwrap();
        ConcurrentWriterExplainer::install(&files).unwrap();
        assert_eq!(refusal(FileKind::Table), ErrorKind::Tampered);

        manifest.append(b"an edit").unwrap();
        assert_eq!(refusal(FileKind::Table), ErrorKind::Unavailable);
        assert_eq!(refusal(FileKind::Wal), ErrorKind::Tampered);
    }
}
