use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::Address;

/// A connection, on which no call outlasts a deadline.
pub(super) enum Stream {
    Plain(Socket),
    Tls(Box<StreamOwned<ClientConnection, Socket>>),
}

pub(crate) struct Socket {
    pub tcp: TcpStream,
    pub deadline: Instant,
}

impl Stream {
    pub fn connect(
        address: &Address,
        tls: Option<&Arc<ClientConfig>>,
        deadline: Instant,
    ) -> io::Result<Self> {
        let socket = Socket { tcp: connect(address, deadline)?, deadline };
        socket.tcp.set_nodelay(true)?;
        let Some(config) = tls else { return Ok(Self::Plain(socket)) };
        let name = address.host.clone().try_into().map_err(io::Error::other)?;
        let session = ClientConnection::new(config.clone(), name).map_err(io::Error::other)?;
        Ok(Self::Tls(Box::new(StreamOwned::new(session, socket))))
    }

    pub fn set_deadline(&mut self, deadline: Instant) {
        match self {
            Self::Plain(socket) => socket.deadline = deadline,
            Self::Tls(stream) => stream.sock.deadline = deadline,
        }
    }
}

/// The host resolves the name.
#[cfg(target_env = "sgx")]
fn connect(Address { host, port, .. }: &Address, _: Instant) -> io::Result<TcpStream> {
    TcpStream::connect((&**host, *port))
}

/// Each of the name's addresses gets a share of the time.
#[cfg(not(target_env = "sgx"))]
fn connect(Address { host, port, .. }: &Address, deadline: Instant) -> io::Result<TcpStream> {
    use std::net::ToSocketAddrs;
    time_left(deadline)?;
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    let mut candidates = (&**host, *port).to_socket_addrs()?;
    while let Some(candidate) = candidates.next().filter(|_| outcome.is_err()) {
        let share = time_left(deadline)? / (candidates.len() as u32 + 1);
        outcome = TcpStream::connect_timeout(&candidate, share.max(Duration::from_millis(1)));
    }
    outcome
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
    left.ok_or_else(|| io::ErrorKind::TimedOut.into())
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.tcp.set_read_timeout(Some(time_left(self.deadline)?))?;
        self.tcp.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.tcp.set_write_timeout(Some(time_left(self.deadline)?))?;
        self.tcp.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.write(bytes),
            Self::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Tls(stream) => stream.flush(),
        }
    }
}
