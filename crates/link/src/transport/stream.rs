//! One connection of the link, over any of its sockets.

use std::io::{self, IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream};
#[cfg(unix)]
use std::os::unix::net::UnixStream;
use std::time::Duration;

use sealstone_platform::Socket;

/// The bytes of one connection, whatever carries them. Its reads and writes block.
pub trait Pipe: Read + Write + Send {
    /// Whether a read would return at once. `None` if that cannot be told without a read.
    fn is_readable(&mut self) -> Option<bool> {
        None
    }
}

impl Pipe for Stream {}

/// A connection between an enclave and its host.
#[derive(Debug)]
pub enum Stream {
    /// Over loopback.
    Tcp(TcpStream),
    /// Over a Unix socket or vsock. The standard library has no type for vsock, and needs none: the
    /// calls that read, write, time out and shut down are the same.
    #[cfg(unix)]
    Local(UnixStream),
}

macro_rules! on_socket {
    ($stream:expr, |$socket:pat_param| $call:expr) => {
        match $stream {
            Stream::Tcp($socket) => $call,
            #[cfg(unix)]
            Stream::Local($socket) => $call,
        }
    };
}

impl Stream {
    /// Sets how long each read and write may take. `None` is for ever.
    pub fn set_timeouts(&self, timeout: Option<Duration>) -> io::Result<()> {
        on_socket!(self, |socket| {
            socket.set_read_timeout(timeout)?;
            socket.set_write_timeout(timeout)
        })
    }

    /// Acknowledges what has been read at once. An SGX runner leaves Nagle's algorithm on, so it would hold its
    /// next short write back for the 40 ms of a delayed acknowledgement.
    pub fn acknowledge(&self) {
        #[cfg(target_os = "linux")]
        if let Self::Tcp(stream) = self {
            // A failure costs only time.
            let _ = socket2::SockRef::from(stream).set_tcp_quickack(true);
        }
    }

    /// Ends one direction, or both.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        on_socket!(self, |socket| socket.shutdown(how))
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        on_socket!(*self, |socket| (&mut &*socket).read(buffer))
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        on_socket!(*self, |socket| (&mut &*socket).write(bytes))
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        on_socket!(*self, |socket| (&mut &*socket).write_vectored(parts))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Socket for Stream {
    fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        self.set_timeouts(Some(timeout))
    }
}
