//! The storage traits, over the link.

use std::io;
use std::sync::Mutex;

use sealstone_platform::{FileInfo, LockMode, LogFile, ReadFile, Storage, StorageLock, TableFile};

use super::wire::{Call, MAX_DATA_BYTES, Request};
use super::{Connection, HostLink};

/// Room for some 60,000 files.
const MAX_LISTING_BYTES: usize = 2 << 20;

/// A file that the host knows by its name.
struct Named {
    link: HostLink,
    name: String,
}

struct Log(Named);

struct Table {
    link: HostLink,
    connection: Connection,
}

struct Lock(Mutex<Connection>);

impl HostLink {
    fn named(&self, name: &str) -> Named {
        Named { link: self.clone(), name: format!("{}{name}", self.prefix) }
    }
}

impl Named {
    fn call(&self, call: Call, data: &[u8]) -> io::Result<()> {
        self.link.ask(Request { data, ..Request::new(call, &self.name) }, 0).map(drop)
    }
}

impl Storage for HostLink {
    fn location(&self) -> String {
        if self.prefix.is_empty() { "the host's directory" } else { "the host's annex" }.into()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        let mut connection = self.connect()?;
        Request::new(Call::CreateTable, &self.named(name).name).ask(&mut connection, 0)?;
        Ok(Box::new(Table { link: self.clone(), connection }))
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        let file = self.named(name);
        file.call(Call::CreateLog, &[])?;
        Ok(Box::new(Log(file)))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        let file = self.named(name);
        file.size()?;
        Ok(Box::new(file))
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        let reply = self.ask(Request::new(Call::List, ""), MAX_LISTING_BYTES)?;
        let entry = |line: &str| {
            let (size, name) = line.split_once(' ')?;
            Some(FileInfo::new(name.strip_prefix(self.prefix)?, size.parse().ok()?))
        };
        let lines = str::from_utf8(&reply).map_err(io::Error::other)?.lines();
        Ok(lines.filter_map(entry).take(MAX_LISTING_BYTES / 32).collect())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.named(name).call(Call::Delete, &[])
    }

    fn lock(&self, mode: LockMode) -> io::Result<StorageLock> {
        if !self.prefix.is_empty() {
            return Ok(Box::new(()));
        }
        let (mut connection, number) = (self.connect()?, (mode == LockMode::Exclusive).into());
        Request { number, ..Request::new(Call::Lock, "") }.ask(&mut connection, 0)?;
        Ok(Box::new(Lock(Mutex::new(connection))))
    }
}

impl ReadFile for Named {
    fn size(&self) -> io::Result<u64> {
        let reply = self.link.ask(Request::new(Call::Size, &self.name), 8)?;
        reply
            .try_into()
            .map(u64::from_le_bytes)
            .map_err(|_| io::Error::other("the host's reply is too short"))
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        buffer.chunks_mut(MAX_DATA_BYTES).enumerate().try_for_each(|(index, piece)| {
            let number = offset.saturating_add((index * MAX_DATA_BYTES) as u64);
            let request = Request { number, ..Request::new(Call::Read, &self.name) };
            self.link.with_connection(|connection| request.read_into(connection, piece))
        })
    }
}

impl LogFile for Log {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(MAX_DATA_BYTES).try_for_each(|piece| self.0.call(Call::AppendLog, piece))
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
        let request = |data| Request { data, ..Request::new(Call::AppendTable, "") };
        bytes.chunks(MAX_DATA_BYTES).try_for_each(|piece| request(piece).tell(&mut self.connection))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        Request::new(Call::FinishTable, "").ask(&mut self.connection, 0)?;
        self.link.release(self.connection);
        Ok(())
    }
}

impl Drop for Lock {
    /// Closing alone would free it too, but not before the next open asks for it.
    fn drop(&mut self) {
        if let Ok(connection) = self.0.get_mut() {
            let _ = Request::new(Call::Unlock, "").ask(connection, 0);
        }
    }
}
