//! Listens on Unix and TCP sockets, and gives each client a thread.

use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use rustix::fs::Mode;
use rustix::process::umask;
use socket2::SockRef;

use crate::failure::Failure;

/// The mode of a socket that only its owner can reach.
pub const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);

/// How many connections may wait to be accepted. The system lowers it to its own limit.
const BACKLOG: i32 = 65_535;
pub const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(10);

/// Removes a socket's file when it is dropped, unless another file has taken its path.
pub struct SocketFile {
    path: PathBuf,
    id: Option<FileId>,
}

impl SocketFile {
    pub fn at(path: &Path) -> Self {
        Self { path: path.into(), id: FileId::of(path) }
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if FileId::of(&self.path) == self.id {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[derive(PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(path).ok()?;
        Some(Self { device: metadata.dev(), inode: metadata.ino() })
    }
}

/// Binds a Unix socket, in place of any that a dead server left. See [`bind_with_mode`].
pub fn bind_unix(path: &Path, mode: Mode) -> Result<(UnixListener, SocketFile), Failure> {
    if is_stale_socket(path) {
        let _ = fs::remove_file(path);
    }
    let listener = bind_with_mode(path, mode).map_err(|cause| cannot_listen(&path, &cause))?;
    Ok((listener, SocketFile::at(path)))
}

/// This changes the process's umask for a moment. So other threads may be creating only files of the
/// mode 600, as a store's are.
pub fn bind_with_mode(path: &Path, mode: Mode) -> io::Result<UnixListener> {
    // Changing the mode afterwards would leave a moment in which anyone could connect.
    let usual_mask = umask(Mode::from_raw_mode(0o777) - mode);
    let listener = UnixListener::bind(path);
    umask(usual_mask);

    let listener = listener?;
    SockRef::from(&listener).listen(BACKLOG)?;
    Ok(listener)
}

fn is_stale_socket(path: &Path) -> bool {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    is_socket
        && UnixStream::connect(path)
            .is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

/// Returns the listener and its address, which has the chosen port if `address` asks for port 0.
pub fn bind(address: &str) -> Result<(TcpListener, SocketAddr), Failure> {
    let listen = || {
        let listener = TcpListener::bind(address)?;
        SockRef::from(&listener).listen(BACKLOG)?;
        let bound = listener.local_addr()?;
        Ok((listener, bound))
    };
    listen().map_err(|cause| cannot_listen(&address, &cause))
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    thread::Builder::new().spawn(work).map_err(|cause| Failure::io("start a thread", &cause))?;
    Ok(())
}

/// Gives each client a thread, and closes the connections beyond `max_clients`.
pub fn serve_each<S: Send + 'static>(
    clients: impl Iterator<Item = io::Result<S>>,
    max_clients: usize,
    serve: impl Fn(S) + Send + Sync + 'static,
) {
    let serve = Arc::new(serve);
    for client in clients {
        let Ok(client) = client else {
            // Most likely the process is out of descriptors, and some will be freed.
            thread::sleep(ACCEPT_RETRY_DELAY);
            continue;
        };

        // Each client's thread holds one reference, and this loop holds another.
        let client_count = Arc::strong_count(&serve) - 1;
        if client_count < max_clients {
            let serve = serve.clone();
            let _ = spawn(move || serve(client));
        }
    }
}

fn cannot_listen(place: &dyn std::fmt::Debug, cause: &io::Error) -> Failure {
    Failure::bad_input(format!("cannot listen on {place:?}: {cause}; choose another place"))
}
