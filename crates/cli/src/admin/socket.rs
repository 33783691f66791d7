//! The socket in a store's directory through which commands find the server that writes the store.

use std::io;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{self, Path};

use sealstone::platform::LockMode;
use sealstone::{DirectoryStorage, Storage};

use crate::daemon::sockets::{self, SocketFile};

/// Every release ignores a name that begins with a dot, and no backup copies one.
const NAME: &str = ".sealstone.admin";

/// The caller must hold the store's lock, so any socket that is there has been left behind.
pub fn bind(dir: &Path) -> io::Result<(UnixListener, SocketFile)> {
    let path = dir.join(NAME);
    let _ = std::fs::remove_file(&path);
    let listener = with_short_path(dir, |path| sockets::bind_with_mode(path, sockets::PRIVATE))?;
    Ok((listener, SocketFile::at(&path)))
}

pub(super) fn connect(dir: &Path) -> io::Result<UnixStream> {
    with_short_path(dir, |path| UnixStream::connect(path))
}

/// A socket alone does not show that the store is served: a copy made of hard links shares its
/// original's socket, but not its lock.
pub(super) fn is_served(dir: &Path) -> bool {
    let has_writer = |files: DirectoryStorage| {
        files.lock(LockMode::Shared).is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
    };
    dir.join(NAME).exists()
        && DirectoryStorage::open(dir).is_ok_and(has_writer)
        && connect(dir).is_ok()
}

/// A socket's address has room for about 100 bytes. A longer path is reached through a link.
fn with_short_path<T>(dir: &Path, reach: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = dir.join(NAME);
    if SocketAddr::from_pathname(&path).is_ok() {
        return reach(&path);
    }
    let temporary = tempfile::tempdir()?;
    let link = temporary.path().join("store");
    symlink(path::absolute(dir)?, &link)?;
    reach(&link.join(NAME))
}
