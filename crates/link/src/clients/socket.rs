//! One client's connection, and the frames that all of them have yet to send.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::rc::Rc;

use super::channel::ClientWaker;
use crate::frames::{CHUNK_BYTES, WINDOW_BYTES, command, push_frame};

/// This much is sent without waiting for more, so that the host works beside the enclave.
const FLUSH_BYTES: usize = 32 << 10;
/// A buffer up to this size is kept for a client's next chunk.
const KEPT_BUFFER_BYTES: usize = 4 << 10;

/// A client's connection. Its reads and writes fail with `WouldBlock` rather than wait, and dropping it closes it.
pub struct ClientSocket {
    pub(super) id: u64,
    pub(super) addresses: Option<[SocketAddr; 2]>,
    pub(super) state: Rc<RefCell<SocketState>>,
    pub(super) hub: Rc<RefCell<Hub>>,
}

pub(super) struct SocketState {
    /// What events call it.
    pub token: Option<u64>,
    pub chunk: Vec<u8>,
    /// How much of the chunk has been read.
    pub position: usize,
    pub has_ended: bool,
    pub is_broken: bool,
    /// How much of its window is free.
    pub room: usize,
}

/// What all sockets share.
pub(super) struct Hub {
    pub sockets: HashMap<u64, Rc<RefCell<SocketState>>>,
    pub unsent: Vec<u8>,
    pub waker: ClientWaker,
}

impl Hub {
    pub fn flush(&mut self) -> io::Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let outcome = self.waker.send(&self.unsent);
        self.unsent.clear();
        outcome
    }
}

impl SocketState {
    pub fn new() -> Self {
        Self {
            token: None,
            chunk: Vec::new(),
            position: 0,
            has_ended: false,
            is_broken: false,
            room: WINDOW_BYTES,
        }
    }

    pub fn unread(&self) -> &[u8] {
        &self.chunk[self.position..]
    }
}

impl ClientSocket {
    /// Has the events of this socket reported with `token`.
    pub fn register(&self, token: u64) {
        self.state.borrow_mut().token = Some(token);
    }

    /// The client's address and the host's, as the host gives them.
    pub fn addresses(&self) -> Option<[SocketAddr; 2]> {
        self.addresses
    }

    /// Whether a read would not block.
    #[inline]
    pub fn is_readable(&self) -> bool {
        let state = self.state.borrow();
        !state.unread().is_empty() || state.has_ended
    }

    /// Whether a write would block.
    #[inline]
    pub fn is_write_blocked(&self) -> bool {
        let state = self.state.borrow();
        state.room == 0 && !state.is_broken
    }

    /// Whether the client has finished sending.
    #[inline]
    pub fn has_peer_closed(&self) -> bool {
        self.state.borrow().has_ended
    }
}

impl Read for ClientSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = &mut *self.state.borrow_mut();
        if state.unread().is_empty() {
            return if state.has_ended { Ok(0) } else { Err(ErrorKind::WouldBlock.into()) };
        }

        let count = state.unread().read(buffer)?;
        state.position += count;
        if state.unread().is_empty() {
            state.position = 0;
            state.chunk.clear();
            if state.chunk.capacity() > KEPT_BUFFER_BYTES {
                state.chunk = Vec::new();
            }
            push_frame(&mut self.hub.borrow_mut().unsent, command::RECEIVE, self.id, &[]);
        }
        Ok(count)
    }
}

impl Write for ClientSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let state = &mut *self.state.borrow_mut();
        if state.is_broken {
            return Err(ErrorKind::BrokenPipe.into());
        }
        if state.room == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }

        let count = bytes.len().min(state.room).min(CHUNK_BYTES);
        state.room -= count;
        let hub = &mut *self.hub.borrow_mut();
        push_frame(&mut hub.unsent, command::SEND, self.id, &bytes[..count]);
        if hub.unsent.len() >= FLUSH_BYTES {
            hub.flush()?;
        }
        Ok(count)
    }

    /// The next wait sends what is left.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for ClientSocket {
    fn drop(&mut self) {
        let hub = &mut *self.hub.borrow_mut();
        hub.sockets.remove(&self.id);
        push_frame(&mut hub.unsent, command::CLOSE, self.id, &[]);
    }
}
