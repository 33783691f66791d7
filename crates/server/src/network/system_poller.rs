//! The operating system's sockets. `threaded_poller.rs` has the same interface for an enclave's own.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use super::stream::{ConnectionSlot, Stream};

const WAKER: Token = Token(usize::MAX);
const MAX_EVENTS: usize = 1024;

pub(crate) struct Poller {
    poll: Poll,
    events: Events,
}

/// Ends a wait from another thread.
#[derive(Clone)]
pub(crate) struct Waker(Arc<mio::Waker>);

/// Something has happened to a socket. Pass it to [`Socket::update`].
pub(crate) struct Event {
    pub id: u64,
    is_readable: bool,
    is_writable: bool,
    has_peer_closed: bool,
}

/// The system reports only changes, so a socket remembers what it is ready for.
pub(crate) struct Socket {
    stream: Stream,
    is_readable: bool,
    is_write_blocked: bool,
    has_peer_closed: bool,
    /// Whether the poller reports room for writes. Asking for that only while a write is blocked saves a
    /// wake-up whenever the client reads a reply.
    awaits_room: bool,
    _slot: ConnectionSlot,
}

impl Poller {
    pub fn new() -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        let waker = Waker(mio::Waker::new(poll.registry(), WAKER)?.into());
        Ok((Self { poll, events: Events::with_capacity(MAX_EVENTS) }, waker))
    }

    pub fn register(&self, id: u64, stream: Stream, slot: ConnectionSlot) -> io::Result<Socket> {
        match &stream {
            Stream::Tcp(stream) => stream.set_nonblocking(true)?,
            Stream::Unix(stream) => stream.set_nonblocking(true)?,
        }
        let socket = Socket {
            stream,
            is_readable: false,
            is_write_blocked: false,
            has_peer_closed: false,
            awaits_room: false,
            _slot: slot,
        };
        let source = &mut SourceFd(&socket.descriptor());
        self.poll.registry().register(source, Token(id as usize), Interest::READABLE)?;
        Ok(socket)
    }

    /// Call this after writing, so that a blocked socket is reported when it has room again.
    #[inline]
    pub fn await_room(&self, id: u64, socket: &mut Socket) -> io::Result<()> {
        if socket.awaits_room == socket.is_write_blocked {
            return Ok(());
        }
        socket.awaits_room = socket.is_write_blocked;
        let interest = if socket.awaits_room {
            Interest::READABLE | Interest::WRITABLE
        } else {
            Interest::READABLE
        };
        self.poll.registry().reregister(
            &mut SourceFd(&socket.descriptor()),
            Token(id as usize),
            interest,
        )
    }

    /// Waits for an event or a wake-up, for at most `timeout`.
    pub fn wait(
        &mut self,
        timeout: Duration,
        events: &mut Vec<impl From<Event>>,
    ) -> io::Result<()> {
        match self.poll.poll(&mut self.events, Some(timeout)) {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => return Ok(()),
            outcome => outcome?,
        }
        events.extend(self.events.iter().filter(|event| event.token() != WAKER).map(|event| {
            let has_peer_closed = event.is_read_closed() || event.is_error();
            Event {
                id: event.token().0 as u64,
                is_readable: event.is_readable() || has_peer_closed,
                is_writable: event.is_writable() || event.is_write_closed() || event.is_error(),
                has_peer_closed,
            }
            .into()
        }));
        Ok(())
    }
}

impl Waker {
    pub fn wake(&self) {
        // If this fails, the wait still ends with its timeout.
        let _ = self.0.wake();
    }
}

impl Socket {
    #[inline]
    pub fn update(&mut self, event: &Event) {
        self.is_readable |= event.is_readable;
        self.is_write_blocked &= !event.is_writable;
        self.has_peer_closed |= event.has_peer_closed;
    }

    /// Whether a read is worth trying.
    #[inline]
    pub fn is_readable(&self) -> bool {
        self.is_readable
    }

    #[inline]
    pub fn is_write_blocked(&self) -> bool {
        self.is_write_blocked
    }

    /// Whether the peer has finished sending, though not all of that may have been read.
    #[inline]
    pub fn has_peer_closed(&self) -> bool {
        self.has_peer_closed
    }

    fn descriptor(&self) -> RawFd {
        match &self.stream {
            Stream::Tcp(stream) => stream.as_raw_fd(),
            Stream::Unix(stream) => stream.as_raw_fd(),
        }
    }
}

impl Read for Socket {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = self.stream.read(buffer);
        self.is_readable = match &outcome {
            // A short read has emptied the socket, which saves the call that would say so.
            Ok(count) => *count == buffer.len() || self.has_peer_closed,
            Err(cause) => cause.kind() != ErrorKind::WouldBlock,
        };
        outcome
    }
}

impl Write for Socket {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.stream.write(bytes);
        self.is_write_blocked =
            outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock);
        outcome
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
