//! Storage in a directory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sealstone_platform::{
    Error, FileInfo, LockMode, LogFile, ReadFile, Result, Storage, StorageLock, TableFile,
};

use super::local::{
    FileLock, create_directory, create_private, open_directory, open_regular, printable,
};

/// A [`Storage`] in a directory of the local file system. Only its owner can read what it creates.
#[derive(Clone, Debug)]
pub struct DirectoryStorage {
    /// Absolute, so that changing the working directory does not move the store.
    path: PathBuf,
    shown_as: String,
    directory: Arc<File>,
    follows_links: bool,
}

impl DirectoryStorage {
    /// Uses a directory that exists.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::at(path.as_ref(), |_| Ok(()))
    }

    /// Uses a directory, creating it and its parents if need be.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::at(path.as_ref(), create_directory)
    }

    fn at(given: &Path, prepare: fn(&Path) -> io::Result<()>) -> Result<Self> {
        let shown_as = printable(given);
        let (directory, path) = std::path::absolute(given)
            .and_then(|path| {
                prepare(&path).and_then(|()| Ok((open_directory(&path)?.into(), path)))
            })
            .map_err(|cause| Error::io(format_args!("open the directory {shown_as}"), &cause))?;
        Ok(Self { path, shown_as, directory, follows_links: true })
    }

    /// Opens no file through a symbolic link, so that no name leads out of the directory.
    #[must_use]
    pub fn refusing_links(self) -> Self {
        Self { follows_links: false, ..self }
    }

    fn create_file(&self, name: &str) -> io::Result<NewFile> {
        Ok(NewFile {
            file: create_private(&self.path.join(name))?,
            directory: self.directory.clone(),
            name_is_durable: AtomicBool::new(false),
        })
    }
}

impl Storage for DirectoryStorage {
    fn location(&self) -> String {
        self.shown_as.clone()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        Ok(Box::new(self.create_file(name)?))
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        Ok(Box::new(self.create_file(name)?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        Ok(Box::new(OpenFile(open_regular(&self.path.join(name), self.follows_links)?)))
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // Someone else's broken link or vanished file is no reason to fail.
            match fs::metadata(entry.path()).or_else(|_| entry.metadata()) {
                Ok(metadata) => files.push(FileInfo::new(name, metadata.len())),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(files)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    /// Locks the directory itself, which needs neither a lock file nor write permission.
    fn lock(&self, mode: LockMode) -> io::Result<StorageLock> {
        let directory = open_directory(&self.path)?;
        match mode {
            LockMode::Shared => directory.try_lock_shared()?,
            LockMode::Exclusive => directory.try_lock()?,
        }
        Ok(Box::new(FileLock(directory)))
    }
}

struct NewFile {
    file: File,
    directory: Arc<File>,
    name_is_durable: AtomicBool,
}

impl LogFile for NewFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.file).write_all(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        if !self.name_is_durable.load(Ordering::Acquire) {
            self.directory.sync_all()?;
            self.name_is_durable.store(true, Ordering::Release);
        }
        Ok(())
    }
}

impl TableFile for NewFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.sync()
    }
}

struct OpenFile(File);

impl ReadFile for OpenFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }
}
