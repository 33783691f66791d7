//! The local file system.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Holds a file's lock until it is dropped.
pub struct FileLock(pub File);

impl FileLock {
    /// Locks `path`, which is created if need be.
    pub fn within(path: &Path, patience: Duration) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let file = options.append(true).create(true).mode(0o600).open(path)?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if began.elapsed() < patience => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                outcome => return Ok(outcome.map(|()| Self(file))?),
            }
        }
    }
}

impl Drop for FileLock {
    /// Closing alone would leave the lock with any child that is between fork and exec.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// How a file takes its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Publish {
    /// Durably, and only if the name is free.
    Once,
    /// Durably, in place of what is there.
    Over,
    /// In place of what is there. A power cut may lose it or leave it damaged.
    Lazily,
}

/// Makes a file that only its owner can read appear with all of its contents at once. `path` is
/// absolute.
pub fn publish(path: &Path, contents: &[u8], how: Publish) -> io::Result<()> {
    let nonce = sealstone_crypto::random::<8>().map_err(io::Error::other)?;
    let draft = path.with_file_name(format!(".draft-{}", hex::encode(nonce)));
    let mut file = create_private(&draft)?;
    let named = file.write_all(contents).and_then(|()| match how {
        Publish::Once => file.sync_data().and_then(|()| fs::hard_link(&draft, path)),
        Publish::Over => file.sync_data().and_then(|()| fs::rename(&draft, path)),
        Publish::Lazily => fs::rename(&draft, path),
    });
    if named.is_err() || how == Publish::Once {
        let _ = fs::remove_file(&draft);
    }
    named.and_then(|()| if how == Publish::Lazily { Ok(()) } else { sync_parent(path) })
}

/// Durably writes a new file that only its owner can read, or leaves none behind.
pub fn write_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let mut file = create_private(&path)?;
    let written = file.write_all(contents).and_then(|()| file.sync_all());
    written.and_then(|()| sync_parent(&path)).inspect_err(|_| drop(fs::remove_file(&path)))
}

/// Appends at most `limit` bytes of a file or pipe to `contents`.
pub fn read_start(path: &Path, limit: usize, contents: &mut Vec<u8>) -> io::Result<()> {
    File::open(path)?.take(limit as u64).read_to_end(contents).map(drop)
}

/// At most `limit` bytes of a regular file.
pub fn read_regular(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    open_regular(path, true)?.take(limit as u64).read_to_end(&mut contents).map(|_| contents)
}

/// Where a chain of links ends, whether or not a file is there.
pub fn follow_links(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(40).last().unwrap_or_default()
}

/// `path` is absolute. Each new directory is made durable in its parent.
pub fn create_directory(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.exists()) else { return Ok(()) };
    create_directory(parent)?;
    match DirBuilder::new().mode(0o700).create(path) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(cause),
        _ => sync_parent(path),
    }
}

/// A path with its control characters escaped, so that it is safe to show on a terminal.
pub fn printable(path: &Path) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    path.to_string_lossy().chars().map(escape).collect()
}

/// Anything but a regular file counts as missing.
pub fn open_regular(path: &Path, follows_links: bool) -> io::Result<File> {
    // Without O_NONBLOCK, a pipe in a file's place would hang the caller.
    let flags = libc::O_NONBLOCK | if follows_links { 0 } else { libc::O_NOFOLLOW };
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
}

pub fn open_directory(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(path)
}

pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    open_directory(path.parent().unwrap_or(path))?.sync_all()
}
