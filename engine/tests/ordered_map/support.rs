//! A storage that records its reads, and shorthands.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use sealstone::platform::{FileInfo, LogFile, ReadFile, TableFile};
use sealstone::{Builder, Bytes, Db, MemoryStorage, Result, Storage};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::key;

#[derive(Clone)]
pub struct Recorded {
    pub disk: Disk,
    reads: Arc<Mutex<Vec<Read>>>,
}

#[derive(Debug)]
pub struct Read {
    pub file: String,
    pub bytes: usize,
    #[cfg_attr(not(unix), allow(dead_code))]
    pub thread: ThreadId,
}

struct RecordedFile {
    name: String,
    file: Box<dyn ReadFile>,
    reads: Arc<Mutex<Vec<Read>>>,
}

pub fn open(builder: Builder) -> Db {
    builder.open_storage(MemoryStorage::new(), &key()).unwrap()
}

pub fn open_recorded(builder: Builder) -> (Db, Recorded) {
    let storage = Recorded { disk: Disk::new(0), reads: Arc::default() };
    (builder.open_storage(storage.clone(), &key()).unwrap(), storage)
}

pub fn all<T>(items: impl Iterator<Item = Result<T>>) -> Vec<T> {
    items.collect::<Result<_>>().unwrap()
}

pub fn key_of(found: Result<Option<(Bytes, Bytes)>>) -> Option<Bytes> {
    found.unwrap().map(|(key, _)| key)
}

impl Recorded {
    /// The reads since the last call.
    pub fn take_reads(&self) -> Vec<Read> {
        std::mem::take(&mut self.reads.lock().unwrap())
    }
}

impl Storage for Recorded {
    fn location(&self) -> String {
        self.disk.location()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        self.disk.create_table(name)
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        self.disk.create_log(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        let file = self.disk.open(name)?;
        Ok(Box::new(RecordedFile { name: name.into(), file, reads: self.reads.clone() }))
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        self.disk.list()
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.disk.delete(name)
    }
}

impl ReadFile for RecordedFile {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let thread = thread::current().id();
        let read = Read { file: self.name.clone(), bytes: buffer.len(), thread };
        self.reads.lock().unwrap().push(read);
        self.file.read_exact_at(buffer, offset)
    }
}
