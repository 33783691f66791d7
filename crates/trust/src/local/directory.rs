//! A directory that is reached through its descriptor, so that it stays the same one whatever
//! becomes of its path.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::ErrorKind::{AlreadyExists, NotFound};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use super::files::{open_directory, open_regular_at, read_up_to};
use super::owner::Owner;

/// An open directory. Only their owner can use the files and directories that it creates.
#[derive(Debug)]
pub struct Directory(File);

/// How [`Directory::publish`] gives a finished file its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Publish {
    /// Durably, and only if the name is free.
    IfAbsent,
    /// Durably, in place of what is there.
    Replace,
    /// In place of what is there. A power cut may lose it or leave it damaged.
    ReplaceUnsynced,
}

/// Creates `path`, which is absolute, and any missing parent. Each is made durable in its own parent.
pub fn create_directory(path: &Path) -> io::Result<()> {
    Directory::create(path)?;
    Ok(())
}

impl Directory {
    pub fn open(path: &Path) -> io::Result<Self> {
        open_directory(path).map(Self)
    }

    /// Opens `path`, which is absolute. Each directory that is missing is first made durably.
    pub fn create(path: &Path) -> io::Result<Self> {
        let opened = Self::open(path);
        if opened.as_ref().is_err_and(|cause| cause.kind() == NotFound)
            && let Some(parent) = path.parent()
            && let Some(name) = path.components().next_back()
        {
            return Self::create(parent)?.create_child(name.as_os_str());
        }
        opened
    }

    fn create_child(&self, name: &OsStr) -> io::Result<Self> {
        let is_new = match rustix::fs::mkdirat(&self.0, name, Mode::RWXU) {
            Err(rustix::io::Errno::EXIST) => false,
            Err(cause) => return Err(cause.into()),
            Ok(()) => true,
        };
        let links = if is_new { OFlags::NOFOLLOW } else { OFlags::empty() };
        let child = Self(self.open_with(name, OFlags::RDONLY | OFlags::DIRECTORY | links)?);

        // This directory's owner may have swapped another directory in since `mkdirat`, to have root
        // hand it over. An empty one gains them nothing, since they could remove it and make their own.
        if is_new && child.names()?.is_empty() {
            self.owner()?.give(&child.0)?;
        }
        self.sync()?;
        Ok(child)
    }

    /// Another descriptor of the directory, which shares no lock with this one.
    pub fn reopen(&self) -> io::Result<File> {
        self.open_with(".", OFlags::RDONLY | OFlags::DIRECTORY)
    }

    pub fn owner(&self) -> io::Result<Owner> {
        Ok(Owner::of(&rustix::fs::fstat(&self.0)?))
    }

    /// The owner of the entry `name`, or the directory's if there is none. A link is not followed.
    pub fn owner_for(&self, name: impl AsRef<OsStr>) -> io::Result<Owner> {
        match rustix::fs::statat(&self.0, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
            Err(rustix::io::Errno::NOENT) => self.owner(),
            status => Ok(Owner::of(&status?)),
        }
    }

    /// Creates a file for writing. It fails if anything has that name, a link included, so only a
    /// new file is ever given to `owner`.
    pub fn create_file(&self, name: impl AsRef<OsStr>, owner: Owner) -> io::Result<File> {
        let file = self.open_with(&name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        if let Err(cause) = owner.give(&file) {
            let _ = self.remove(name);
            return Err(cause);
        }
        Ok(file)
    }

    /// Opens a file for reading. Anything but a regular file counts as missing.
    pub fn open_file(&self, name: impl AsRef<OsStr>, follows_links: bool) -> io::Result<File> {
        let links = if follows_links { OFlags::empty() } else { OFlags::NOFOLLOW };
        open_regular_at(&self.0, name.as_ref(), OFlags::RDONLY | links)
    }

    /// Opens a file for writing in place. A link is not followed, and anything else but a regular
    /// file fails or counts as missing.
    pub fn open_to_overwrite(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        open_regular_at(&self.0, name.as_ref(), OFlags::WRONLY | OFlags::NOFOLLOW)
    }

    /// Whether `path` still leads to this directory.
    pub fn is_at(&self, path: &Path) -> io::Result<bool> {
        let opened = rustix::fs::fstat(&self.0)?;
        let named = rustix::fs::stat(path)?;
        Ok(opened.st_dev == named.st_dev && opened.st_ino == named.st_ino)
    }

    /// Whether anything has this name, be it only a broken link.
    pub fn contains(&self, name: impl AsRef<OsStr>) -> io::Result<bool> {
        match rustix::fs::statat(&self.0, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
            Ok(_) => Ok(true),
            Err(rustix::io::Errno::NOENT) => Ok(false),
            Err(cause) => Err(cause.into()),
        }
    }

    /// Opens or creates a file that is only there to be locked, and says whether it is new. It is
    /// open for writing, without which NFS refuses an exclusive lock. A link is not followed.
    pub fn open_lock_file(&self, name: &OsStr, owner: Owner) -> io::Result<(File, bool)> {
        match self.create_file(name, owner) {
            Err(cause) if cause.kind() == AlreadyExists => {
                Ok((self.open_to_overwrite(name)?, false))
            }
            created => Ok((created?, true)),
        }
    }

    /// At most `limit` bytes of a regular file.
    pub fn read(&self, name: impl AsRef<OsStr>, limit: usize) -> io::Result<Vec<u8>> {
        read_up_to(self.open_file(name, true)?, limit)
    }

    /// The names of the entries, in any order.
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::new(self.reopen()?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                names.push(name.to_owned());
            }
        }
        Ok(names)
    }

    /// The size of an entry. For a link that is its target's, or its own if it is broken.
    pub fn size(&self, name: impl AsRef<OsStr>) -> io::Result<u64> {
        let status = |flags| rustix::fs::statat(&self.0, name.as_ref(), flags);
        Ok(status(AtFlags::empty()).or_else(|_| status(AtFlags::SYMLINK_NOFOLLOW))?.st_size as u64)
    }

    pub fn remove(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.0, name.as_ref(), AtFlags::empty())?)
    }

    /// Makes the names of the entries survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_all()
    }

    /// Makes a file appear with all of its contents at once.
    pub fn publish(
        &self,
        name: impl AsRef<OsStr>,
        contents: &[u8],
        how: Publish,
        owner: Owner,
    ) -> io::Result<()> {
        let nonce = sealstone_crypto::random::<8>().map_err(io::Error::other)?;
        let temporary = format!(".draft-{}", hex::encode(nonce));
        let mut file = self.create_file(&temporary, owner)?;

        let named = self.write_and_name(&mut file, &temporary, name.as_ref(), contents, how);
        if named.is_err() || how == Publish::IfAbsent {
            let _ = self.remove(&temporary);
        }
        named?;

        if how == Publish::ReplaceUnsynced { Ok(()) } else { self.sync() }
    }

    /// Writes `file`, which is called `temporary`, and then links or renames it to `name`.
    fn write_and_name(
        &self,
        file: &mut File,
        temporary: &str,
        name: &OsStr,
        contents: &[u8],
        how: Publish,
    ) -> io::Result<()> {
        file.write_all(contents)?;
        if how != Publish::ReplaceUnsynced {
            file.sync_data()?;
        }

        if how == Publish::IfAbsent {
            rustix::fs::linkat(&self.0, temporary, &self.0, name, AtFlags::empty())?;
        } else {
            rustix::fs::renameat(&self.0, temporary, &self.0, name)?;
        }
        Ok(())
    }

    fn open_with(&self, name: impl AsRef<OsStr>, flags: OFlags) -> io::Result<File> {
        let private = Mode::RUSR | Mode::WUSR;
        let open = || rustix::fs::openat(&self.0, name.as_ref(), flags | OFlags::CLOEXEC, private);
        Ok(rustix::io::retry_on_intr(open)?.into())
    }
}
