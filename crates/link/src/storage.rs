//! The enclave's `Storage`: each operation on a file is a request to the host.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealstone_platform::{FileInfo, LockMode, LogFile, ReadFile, Storage, StorageLock, TableFile};

use crate::client::HostLink;
use crate::prefetch::Extent;
use crate::wire::{Call, Connection, MAX_DATA_BYTES, Request, read_whole_reply};

/// Room for some 60,000 files.
const MAX_LISTING_BYTES: usize = 2 << 20;
const MAX_LISTED_FILES: usize = MAX_LISTING_BYTES / 32;

static NEXT_FILE_NUMBER: AtomicU64 = AtomicU64::new(0);

/// A file that the host knows by its name.
struct RemoteFile {
    /// What the prefetcher knows it by.
    number: u64,
    link: HostLink,
    name: String,
}

struct Log(RemoteFile);

/// The host knows it by its connection.
struct Table {
    link: HostLink,
    connection: Connection,
}

/// The host holds the lock for as long as this connection lasts.
struct Lock(Mutex<Connection>);

impl HostLink {
    fn file(&self, name: &str) -> RemoteFile {
        let number = NEXT_FILE_NUMBER.fetch_add(1, Relaxed);
        RemoteFile { number, link: self.clone(), name: format!("{}{name}", self.prefix) }
    }
}

impl RemoteFile {
    fn call(&self, call: Call, data: &[u8]) -> io::Result<()> {
        self.link.call(Request { data, ..Request::new(call, &self.name) }, 0).map(drop)
    }
}

impl Storage for HostLink {
    fn location(&self) -> String {
        match self.backup_name() {
            Some(name) => format!("the host's backup {name:?}"),
            None if self.prefix.is_empty() => "the host's directory".into(),
            None => "the host's annex".into(),
        }
    }

    fn prefetches(&self) -> bool {
        true
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        let mut connection = self.take_connection()?;
        Request::new(Call::CreateTable, &self.file(name).name).call(&mut connection, 0)?;
        Ok(Box::new(Table { link: self.clone(), connection }))
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        let file = self.file(name);
        file.call(Call::CreateLog, &[])?;
        Ok(Box::new(Log(file)))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        let file = self.file(name);
        // This fails if the file does not exist.
        file.size()?;
        Ok(Box::new(file))
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        let reply = self.call(Request::new(Call::List, ""), MAX_LISTING_BYTES)?;
        let entry = |line: &str| {
            let (size, name) = line.split_once(' ')?;
            Some(FileInfo::new(name.strip_prefix(self.prefix)?, size.parse().ok()?))
        };
        let lines = str::from_utf8(&reply).map_err(io::Error::other)?.lines();
        Ok(lines.filter_map(entry).take(MAX_LISTED_FILES).collect())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.file(name).call(Call::Delete, &[])
    }

    fn lock(&self, mode: LockMode) -> io::Result<StorageLock> {
        // The annex has no lock.
        if !self.prefix.is_empty() {
            return Ok(Box::new(()));
        }
        let mut connection = self.take_connection()?;
        let number = u64::from(mode == LockMode::Exclusive);
        Request { number, ..Request::new(Call::Lock, "") }.call(&mut connection, 0)?;
        Ok(Box::new(Lock(Mutex::new(connection))))
    }
}

impl ReadFile for RemoteFile {
    fn size(&self) -> io::Result<u64> {
        let reply = self.link.call(Request::new(Call::Size, &self.name), 8)?;
        reply
            .try_into()
            .map(u64::from_le_bytes)
            .map_err(|_| io::Error::other("the host's reply is too short"))
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        // A thread that finds the prefetcher busy has most likely asked nothing of it.
        let extent = Extent { file: self.number, offset, length: buffer.len() };
        if self.link.prefetcher.try_lock().is_ok_and(|mut ahead| ahead.take(extent, buffer)) {
            return Ok(());
        }

        for (index, piece) in buffer.chunks_mut(MAX_DATA_BYTES).enumerate() {
            let number = offset.saturating_add((index * MAX_DATA_BYTES) as u64);
            let request = Request { number, ..Request::new(Call::Read, &self.name) };
            self.link.with_connection(|connection| {
                request.send_with_length(connection.get_mut(), piece.len())?;
                read_whole_reply(connection, piece)
            })?;
        }
        Ok(())
    }

    fn prefetch(&self, offset: u64, length: usize) {
        if let Ok(mut prefetcher) = self.link.prefetcher.try_lock() {
            let extent = Extent { file: self.number, offset, length };
            prefetcher.add(&self.name, extent, || self.link.take_connection());
        }
    }
}

impl LogFile for Log {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(MAX_DATA_BYTES) {
            self.0.call(Call::AppendLog, piece)?;
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.0.call(Call::SyncLog, &[])
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = self.0.call(Call::CloseLog, &[]);
    }
}

impl TableFile for Table {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        for data in bytes.chunks(MAX_DATA_BYTES) {
            Request { data, ..Request::new(Call::AppendTable, "") }.send(&mut self.connection)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        Request::new(Call::FinishTable, "").call(&mut self.connection, 0)?;
        self.link.release(self.connection);
        Ok(())
    }
}

impl Drop for Lock {
    /// Closing the connection frees the lock too, but the next open could ask for it before the host notices.
    fn drop(&mut self) {
        if let Ok(connection) = self.0.get_mut() {
            let _ = Request::new(Call::Unlock, "").call(connection, 0);
        }
    }
}
