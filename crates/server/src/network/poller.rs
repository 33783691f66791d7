//! Sockets that never block, and one call that waits for any of them. They are the process's own, or else those
//! of an SGX enclave's host.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant, SystemTime};

use sealstone_link::{ClientChannel, ClientEvent, ClientSocket, ClientWaker, Clients};

use super::stream::{ConnectionSlot, Stream};
#[cfg(unix)]
use super::system_poller as own;
#[cfg(not(unix))]
use super::threaded_poller as own;

/// What a poller is made of, on the thread that uses it.
pub(crate) enum Network {
    Own(own::Poller),
    Host(ClientChannel),
}

pub(crate) enum Poller {
    Own(own::Poller),
    Host(HostPoller),
}

pub(crate) struct HostPoller {
    clients: Clients,
    events: Vec<ClientEvent>,
    /// One moment by both clocks. An enclave's `Instant` is the host's time too, but costs an exit.
    origin: (Instant, SystemTime),
}

/// Ends a wait from another thread.
#[derive(Clone)]
pub(crate) enum Waker {
    Own(own::Waker),
    Host(ClientWaker),
}

pub(crate) enum Event {
    /// Pass it to [`Socket::update`].
    Own(own::Event),
    Host(ClientEvent),
}

pub(crate) enum Socket {
    Own(own::Socket),
    Host { socket: ClientSocket, _slot: ConnectionSlot },
}

macro_rules! on_socket {
    ($socket:expr, |$inner:ident| $call:expr) => {
        match $socket {
            Socket::Own($inner) => $call,
            Socket::Host { socket: $inner, .. } => $call,
        }
    };
}

impl Network {
    pub fn own() -> io::Result<(Self, Waker)> {
        let (poller, waker) = own::Poller::new()?;
        Ok((Self::Own(poller), Waker::Own(waker)))
    }

    pub fn of_host(channel: ClientChannel) -> (Self, Waker) {
        let waker = Waker::Host(channel.waker());
        (Self::Host(channel), waker)
    }
}

impl Poller {
    pub fn new(network: Network) -> Self {
        match network {
            Network::Own(poller) => Self::Own(poller),
            Network::Host(channel) => Self::Host(HostPoller {
                clients: Clients::new(channel),
                events: Vec::new(),
                origin: (Instant::now(), SystemTime::now()),
            }),
        }
    }

    pub fn is_of_host(&self) -> bool {
        matches!(self, Self::Host(_))
    }

    pub fn register(&self, id: u64, stream: Stream, slot: ConnectionSlot) -> io::Result<Socket> {
        let Self::Own(poller) = self else { return Err(ErrorKind::Unsupported.into()) };
        poller.register(id, stream, slot).map(Socket::Own)
    }

    /// Call this after writing, so that a blocked socket is reported when it has room again.
    #[inline]
    pub fn await_room(&self, id: u64, socket: &mut Socket) -> io::Result<()> {
        match (self, socket) {
            (Self::Own(poller), Socket::Own(socket)) => poller.await_room(id, socket),
            _ => Ok(()),
        }
    }

    /// Waits for an event or a wake-up, for at most `timeout`. Returns the time then.
    pub fn wait(&mut self, timeout: Duration, events: &mut Vec<Event>) -> io::Result<Instant> {
        match self {
            Self::Own(poller) => poller.wait(timeout, events).map(|()| Instant::now()),
            Self::Host(poller) => {
                poller.clients.wait(timeout, &mut poller.events)?;
                events.extend(poller.events.drain(..).map(Event::Host));
                let (instant, time) = poller.origin;
                Ok(instant + poller.clients.now().duration_since(time).unwrap_or_default())
            }
        }
    }
}

impl Waker {
    pub fn wake(&self) {
        match self {
            Self::Own(waker) => waker.wake(),
            Self::Host(waker) => waker.wake(),
        }
    }
}

impl From<own::Event> for Event {
    #[inline]
    fn from(event: own::Event) -> Self {
        Self::Own(event)
    }
}

impl Socket {
    pub fn of_host(id: u64, socket: ClientSocket, slot: ConnectionSlot) -> Self {
        socket.register(id);
        Self::Host { socket, _slot: slot }
    }

    #[inline]
    pub fn update(&mut self, event: &own::Event) {
        if let Self::Own(socket) = self {
            socket.update(event);
        }
    }

    /// Whether a read is worth trying.
    #[inline]
    pub fn is_readable(&self) -> bool {
        on_socket!(self, |socket| socket.is_readable())
    }

    #[inline]
    pub fn is_write_blocked(&self) -> bool {
        on_socket!(self, |socket| socket.is_write_blocked())
    }

    /// Whether the peer has finished sending, though not all of that may have been read.
    #[inline]
    pub fn has_peer_closed(&self) -> bool {
        on_socket!(self, |socket| socket.has_peer_closed())
    }
}

impl Read for Socket {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        on_socket!(self, |socket| socket.read(buffer))
    }
}

impl Write for Socket {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        on_socket!(self, |socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
