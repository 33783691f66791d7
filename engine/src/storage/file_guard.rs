//! Deletes a table, a value file or a WAL once neither a reader nor a manifest needs it.

use std::sync::Arc;

use sealstone_platform::{DataKeyId, ErrorKind, Result};

use super::files::Files;
use super::name::FileName;
use crate::sync::Lock;

/// Keeps a file in place for as long as anyone may read it. Dropping the guard deletes the file,
/// unless a manifest needs it.
pub(crate) struct FileGuard {
    files: Arc<Files>,
    name: FileName,
    /// The lock is a leaf.
    status: Lock<Status>,
}

#[derive(Clone, Copy)]
enum Status {
    /// No manifest has ever recorded the file. So no other process reads it, and it is deleted at
    /// once.
    Unrecorded {
        /// The file's key, if that must then be retired from the data key source.
        external_key: Option<DataKeyId>,
    },
    /// A manifest that the next open could choose may record the file, so it stays.
    Recorded,
    /// A durable edit has dropped the file. Its deletion may have to wait for the anchor and
    /// replicas.
    Obsolete,
}

impl FileGuard {
    /// Guards a file that a manifest records.
    pub fn new(files: &Arc<Files>, name: FileName) -> Self {
        Self { files: files.clone(), name, status: Lock::new(Status::Recorded) }
    }

    /// Guards the new file that `create` makes. If `create` fails, whatever it has left is deleted.
    pub fn create<T>(
        files: &Arc<Files>,
        name: FileName,
        external_key: Option<DataKeyId>,
        create: impl FnOnce() -> Result<T>,
    ) -> Result<(Self, T)> {
        let status = Lock::new(Status::Unrecorded { external_key });
        let guard = Self { files: files.clone(), name, status };
        match create() {
            Ok(file) => Ok((guard, file)),
            Err(error) => {
                // This kind means that the name was taken. The file is someone else's, and must
                // stay.
                if error.kind() == ErrorKind::Tampered {
                    guard.set_recorded();
                }
                Err(error)
            }
        }
    }

    /// Marks a file that no manifest records yet. Retiring its key is left to the caller.
    pub fn set_unrecorded(&self) {
        *self.status.lock() = Status::Unrecorded { external_key: None };
    }

    /// Call this before writing the edit that adds the file: even an edit that fails may be what
    /// the next open finds.
    pub fn set_recorded(&self) {
        *self.status.lock() = Status::Recorded;
    }

    /// Call this once the edit that drops the file is durable.
    pub fn set_obsolete(&self) {
        *self.status.lock() = Status::Obsolete;
    }
}

impl Drop for FileGuard {
    fn drop(&mut self) {
        let status = *self.status.lock();
        match status {
            Status::Unrecorded { external_key } => {
                self.files.delete_unrecorded(self.name, external_key)
            }
            Status::Recorded => {}
            Status::Obsolete => self.files.delete_obsolete(self.name),
        }
    }
}
