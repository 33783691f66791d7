//! What keeps a file open, and what keeps it from being deleted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sealstone_platform::{ReadFile, Result};

use super::files::Excuse;
use super::{FileLabel, FileName, Files};

/// An open file, whose bytes are the host's word until they are verified.
pub(crate) struct InputFile {
    pub(super) file: Box<dyn ReadFile>,
    pub label: FileLabel,
    pub(super) excuse: Option<Arc<Excuse>>,
}

impl InputFile {
    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(|cause| self.label.read_failure(&cause, &self.excuse))
    }

    #[inline]
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file
            .read_exact_at(buffer, offset)
            .map_err(|cause| self.label.read_failure(&cause, &self.excuse))
    }
}

/// Keeps a file in place for as long as anyone may read it, and then deletes it if it is obsolete.
pub(crate) struct LiveFile {
    files: Arc<Files>,
    name: FileName,
    obsolete: AtomicBool,
}

impl LiveFile {
    pub fn new(files: &Arc<Files>, name: FileName) -> Self {
        Self { files: files.clone(), name, obsolete: AtomicBool::new(false) }
    }

    /// A file is obsolete only while no manifest that could win the next open names it.
    pub fn set_obsolete(&self, obsolete: bool) {
        self.obsolete.store(obsolete, Ordering::Relaxed);
    }
}

impl Drop for LiveFile {
    fn drop(&mut self) {
        if *self.obsolete.get_mut() {
            self.files.discard(self.name);
        }
    }
}
