//! Errors that name a file.

use std::sync::Arc;
use std::{fmt, io};

use sealstone_platform::{Error, ErrorKind, Result};

use super::missing_file::MissingFileExplainer;
use super::name::FileName;
use crate::types::codec::Malformed;

/// Names a file in errors, and limits how much of it may be in trusted memory at once.
#[derive(Clone)]
pub(crate) struct FileLabel {
    pub(super) location: Arc<str>,
    pub name: FileName,
    pub(super) max_unit_bytes: usize,
    pub(super) findings: Findings,
}

/// What becomes of the finding that a file is not genuine.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Findings {
    LoggedAndReturned,
    OnlyReturned,
}

impl FileLabel {
    /// Refuses to read a unit or record, even an authentic one, that would exhaust trusted memory.
    #[inline]
    pub fn check_before_reading(&self, bytes: usize) -> Result<()> {
        if bytes <= self.max_unit_bytes { Ok(()) } else { Err(self.too_large(bytes)) }
    }

    /// Refuses to write a unit that `check_before_reading` would refuse to read. Blocks and tables normally
    /// end well below that size. But they cannot end between the versions that snapshots keep of
    /// one key.
    #[inline]
    pub fn check_before_writing(&self, bytes: usize) -> Result<()> {
        if bytes <= self.max_unit_bytes { Ok(()) } else { Err(self.unreadable(bytes)) }
    }

    #[cold]
    fn unreadable(&self, bytes: usize) -> Error {
        let message = format!(
            "{self} is not written, since reading it would take {bytes} bytes at once; drop the \
             snapshots that keep so many versions of one key, or give more trusted_memory"
        );
        Error::new(ErrorKind::Unavailable, message)
    }

    #[cold]
    pub fn too_large(&self, bytes: usize) -> Error {
        let message = format!(
            "{self} was written under other limits, and needs {bytes} bytes at once; open the store \
             with more trusted_memory"
        );
        Error::new(ErrorKind::InvalidInput, message)
    }

    #[cold]
    pub fn tampered(&self, finding: impl fmt::Display) -> Error {
        if self.findings == Findings::LoggedAndReturned {
            tracing::warn!(file = %self, %finding, "a file is not genuine");
        }
        let message = format!(
            "{self} was tampered with or damaged: {finding}; restore the store from a trusted copy, or \
             salvage it"
        );
        Error::new(ErrorKind::Tampered, message)
    }

    #[cold]
    pub fn malformed(&self, Malformed(finding): Malformed) -> Error {
        self.tampered(finding)
    }

    #[cold]
    pub fn not_genuine(&self, offset: u64) -> Error {
        self.tampered(format_args!("the sealed unit at byte {offset} is not genuine"))
    }

    /// Fails unless the file has the size that the manifest records.
    pub fn check_size(&self, found_bytes: u64, expected_bytes: u64) -> Result<()> {
        if found_bytes == expected_bytes {
            return Ok(());
        }
        Err(self.tampered(format_args!("it has {found_bytes} bytes, not {expected_bytes}")))
    }

    #[cold]
    pub fn missing(&self) -> Error {
        self.tampered("it is missing")
    }

    #[cold]
    pub fn io(&self, verb: &str, cause: &io::Error) -> Error {
        Error::io(format_args!("{verb} {self}"), cause)
    }

    pub(super) fn create_failure(&self, cause: &io::Error) -> Error {
        match cause.kind() {
            // New files are numbered after every file that the open listed, so this one is not the
            // store's.
            io::ErrorKind::AlreadyExists => self.tampered("someone else has created it"),
            _ => self.io("create", cause),
        }
    }

    pub(super) fn read_failure(
        &self,
        cause: &io::Error,
        explainer: Option<&dyn MissingFileExplainer>,
    ) -> Error {
        match cause.kind() {
            io::ErrorKind::NotFound => {
                let explanation =
                    explainer.and_then(|explainer| explainer.explain_missing_file(self.name));
                explanation.unwrap_or_else(|| self.missing())
            }
            io::ErrorKind::UnexpectedEof => self.tampered("it ends too early"),
            _ => self.io("read", cause),
        }
    }
}

impl fmt::Display for FileLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.location.trim_end_matches('/'), self.name)
    }
}
