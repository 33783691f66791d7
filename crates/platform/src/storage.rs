//! The traits of the place where a store's files are kept.

use std::any::Any;
use std::io;

/// A flat set of named files, none of which is trusted.
///
/// Files are created once, written front to back, and never renamed or reopened for writing.
/// The engine is crash-safe only if [`TableFile::finish`] and [`LogFile::sync`] make data durable.
#[doc(alias("Env", "FileSystem", "VFS", "backend", "object store"))]
pub trait Storage: Send + Sync + 'static {
    /// Where the files are, for error messages.
    fn location(&self) -> String;

    /// Creates a file that is written in one go. Fails if `name` exists.
    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>>;

    /// Creates a file that is synced as it grows. Fails if `name` exists.
    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>>;

    /// Opens a file for reading. A missing file is [`io::ErrorKind::NotFound`].
    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>>;

    /// Lists everything in the storage, in any order.
    fn list(&self) -> io::Result<Vec<FileInfo>>;

    /// Deletes a file. The deletion need not survive a power cut.
    fn delete(&self, name: &str) -> io::Result<()>;

    /// Keeps other openers out until the result is dropped, or fails at once with
    /// [`io::ErrorKind::WouldBlock`]. By default there is no lock.
    fn lock(&self, _mode: LockMode) -> io::Result<StorageLock> {
        Ok(Box::new(()))
    }

    /// Whether other machines reach the same files, so that no lock keeps their writers out.
    fn is_shared(&self) -> bool {
        false
    }

    /// On a shared storage, makes every later append of an earlier writer fail. Returns a number that is
    /// higher than `above`, and than that of any earlier call.
    ///
    /// A storage that [is shared](Storage::is_shared) must implement this. It is never called on another.
    fn fence(&self, _above: u64) -> io::Result<u64> {
        Ok(0)
    }

    /// Whether [`ReadFile::prefetch`] does anything. The engine works out its hints only then.
    fn prefetches(&self) -> bool {
        false
    }

    /// Drops what is cached of a file, so that it is read anew.
    #[doc(alias("invalidate", "evict"))]
    fn forget(&self, _name: &str) {}
}

/// Holds a storage's lock until it is dropped.
pub type StorageLock = Box<dyn Any + Send + Sync>;

/// Who else may hold a storage's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Other readers may hold it too.
    Shared,
    /// Nobody else may hold it.
    Exclusive,
}

/// One entry of [`Storage::list`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileInfo {
    /// The file's name, without any directory.
    pub name: String,
    /// The file's size in bytes.
    pub size: u64,
}

impl FileInfo {
    /// The file `name`, of `size` bytes.
    pub fn new(name: impl Into<String>, size: u64) -> Self {
        Self { name: name.into(), size }
    }
}

/// A new file that is written in one go, and made durable at its end.
#[doc(alias("WritableFile", "SST"))]
pub trait TableFile: Send {
    /// Appends all of `bytes`.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Makes the contents and the name survive a power cut.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// A new file that one thread appends to while another may sync it.
#[doc(alias("WritableFile", "WAL"))]
pub trait LogFile: Send + Sync {
    /// Appends all of `bytes`, so that they survive the end of this process.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;

    /// Makes the name, and every append that returned before this call, survive a power cut.
    #[doc(alias = "fsync")]
    fn sync(&self) -> io::Result<()>;
}

/// A file that is open for reading at any offset.
#[doc(alias = "RandomAccessFile")]
pub trait ReadFile: Send + Sync {
    /// The file's size in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Fills `buffer` from `offset`. A file that ends early is [`io::ErrorKind::UnexpectedEof`].
    #[doc(alias = "pread")]
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// A hint that exactly these bytes will soon be read. Several hints come before the first of their reads, so
    /// a storage with slow round trips can fetch them together. It should not wait.
    fn prefetch(&self, _offset: u64, _length: usize) {}
}
