//! A file that is open for reading.

use std::io;
use std::sync::Arc;

use sealstone_platform::{Error, ReadFile, Result};

use super::label::FileLabel;
use super::missing_file::MissingFileExplainer;

/// An open file. The host controls its size and its bytes, so the caller must verify what it reads.
pub(crate) struct InputFile {
    pub(super) file: Box<dyn ReadFile>,
    pub label: FileLabel,
    /// On a shared storage, a file can go missing even after it has been opened.
    pub(super) explainer: Option<Arc<dyn MissingFileExplainer>>,
}

impl InputFile {
    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(|cause| self.read_failure(&cause))
    }

    /// Fills the whole buffer. A file that is too short for that has been tampered with.
    #[inline]
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(|cause| self.read_failure(&cause))
    }

    pub fn prefetch(&self, offset: u64, length: usize) {
        self.file.prefetch(offset, length);
    }

    #[cold]
    fn read_failure(&self, cause: &io::Error) -> Error {
        self.label.read_failure(cause, self.explainer.as_deref())
    }
}
