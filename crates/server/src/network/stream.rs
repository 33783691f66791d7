//! A connection as a listener hands it over.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

pub(crate) enum Stream {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(std::os::unix::net::UnixStream),
}

pub(crate) struct Accepted {
    pub stream: Stream,
    pub security: Security,
    pub slot: ConnectionSlot,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Security {
    Plain,
    Tls,
}

/// The two ends of a TCP connection.
#[derive(Clone, Copy)]
pub(crate) struct Addresses {
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

#[derive(Default)]
pub(crate) struct ConnectionCount(Arc<()>);

/// Counts a connection for as long as it lives.
pub(crate) struct ConnectionSlot {
    _count: Arc<()>,
}

impl Stream {
    pub fn addresses(&self) -> Option<Addresses> {
        match self {
            Self::Tcp(stream) => {
                Some(Addresses { peer: stream.peer_addr().ok()?, local: stream.local_addr().ok()? })
            }
            #[cfg(unix)]
            Self::Unix(_) => None,
        }
    }
}

impl Read for Stream {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.read(buffer),
            #[cfg(unix)]
            Self::Unix(stream) => stream.read(buffer),
        }
    }
}

impl Write for Stream {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Tcp(stream) => stream.write(bytes),
            #[cfg(unix)]
            Self::Unix(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ConnectionCount {
    pub fn get(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    /// `None` if there are `limit` connections already.
    pub fn take_slot(&self, limit: usize) -> Option<ConnectionSlot> {
        let slot = ConnectionSlot { _count: self.0.clone() };
        (self.get() <= limit).then_some(slot)
    }
}
