//! Carries out an enclave's requests for files.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use sealstone_platform::{LockMode, StorageLock, TableFile};

use super::directory::Directory;
use crate::wire::{Call, Request};

/// The files as one connection sees them.
pub struct FileSession {
    directory: Arc<Directory>,
    /// The table that is being written. An append has no reply, so its error waits here for `FinishTable`.
    table: Option<io::Result<Box<dyn TableFile>>>,
    lock: Option<(LockMode, StorageLock)>,
}

impl FileSession {
    pub fn new(directory: Arc<Directory>) -> Self {
        Self { directory, table: None, lock: None }
    }

    pub fn read(&self, request: Request, buffer: &mut [u8]) -> io::Result<()> {
        let file = self.directory.file_to_read(checked_name(request.name)?)?;
        file.read_exact_at(buffer, request.number)
    }

    pub fn append_to_table(&mut self, data: &[u8]) {
        if let Some(Ok(table)) = &mut self.table
            && let Err(cause) = table.append(data)
        {
            self.table = Some(Err(cause));
        }
    }

    /// Carries a request out, and returns the data of its reply.
    pub fn answer(&mut self, request: Request) -> io::Result<Vec<u8>> {
        let Request { call, name, number, data } = request;
        let directory = &*self.directory;
        let storage = &directory.storage;
        match call {
            Call::List => return self.list(),
            Call::Size => {
                // An enclave asks this whenever it opens a file, which may have been replaced since.
                directory.forget(name);
                let size = directory.file_to_read(checked_name(name)?)?.size()?;
                return Ok(size.to_le_bytes().into());
            }
            Call::Delete => {
                let deleted = storage.delete(checked_name(name)?);
                directory.forget(name);
                deleted?;
            }
            Call::Lock => {
                let mode = if number == 1 { LockMode::Exclusive } else { LockMode::Shared };
                self.lock = Some((mode, storage.lock(mode)?));
            }
            Call::Unlock => self.lock = None,
            Call::CreateLog => directory.create_log(checked_name(name)?)?,
            Call::AppendLog => directory.log(name)?.append(data)?,
            Call::SyncLog => directory.log(name)?.sync()?,
            Call::CloseLog => directory.close_log(name),
            Call::CreateTable => {
                let table = storage.create_table(checked_name(name)?)?;
                self.table = Some(Ok(table));
            }
            Call::FinishTable => {
                let table = self.table.take().ok_or(ErrorKind::InvalidInput)?;
                table?.finish()?;
            }
            _ => return Err(ErrorKind::InvalidInput.into()),
        }
        Ok(Vec::new())
    }

    fn list(&self) -> io::Result<Vec<u8>> {
        let mut lines = String::new();
        for file in self.directory.storage.list()? {
            lines += &format!("{} {}\n", file.size, file.name.escape_debug());
        }
        Ok(lines.into())
    }
}

impl Drop for FileSession {
    /// A writer that leaves without unlocking has died. Its files are closed before its lock is freed,
    /// so that a host which outlives many enclaves keeps no files open for them.
    fn drop(&mut self) {
        if matches!(self.lock, Some((LockMode::Exclusive, _))) {
            self.directory.close_all();
        }
    }
}

/// Accepts only names that can mean nothing but an entry of the directory itself.
fn checked_name(name: &str) -> io::Result<&str> {
    let is_plain = name.ends_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'-' | b'.'));
    if is_plain { Ok(name) } else { Err(ErrorKind::InvalidInput.into()) }
}
