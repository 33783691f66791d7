//! Waits for the host's frames, and passes each on to its socket.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Read};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use super::channel::{ClientChannel, ClientWaker};
use super::socket::{ClientSocket, Hub, SocketState};
use crate::frames::{
    CHUNK_BYTES, Head, WINDOW_BYTES, broken_rule, command, decode_time, encode_time, event,
    push_frame,
};
use crate::wire::{Connection, receive};

/// One wait reads no more frames than this, so that a host cannot make it hold or do much.
const MAX_FRAMES: usize = 1024;
/// Nor more new clients, each of which may bring a chunk before it can be refused.
const MAX_OPENED: usize = 16;
/// More than two addresses take as text.
const MAX_SHORT_FRAME_BYTES: usize = 128;

/// All of an enclave's clients. It stays on one thread.
pub struct Clients {
    events: Connection,
    waker: ClientWaker,
    hub: Rc<RefCell<Hub>>,
    now: SystemTime,
    latest_time: Arc<AtomicU64>,
    /// The time by which the host has been asked to end a batch.
    wake_time: Option<SystemTime>,
    /// Whether the rest of a batch is yet to be read.
    is_inside_batch: bool,
}

/// What a wait has found.
pub enum ClientEvent {
    /// A new client, which has sent something.
    Opened(ClientSocket),
    /// Something has happened to the socket that was registered with this token.
    Changed(u64),
}

impl Clients {
    /// It waits for nothing.
    pub fn new(ClientChannel { events, waker, latest_time }: ClientChannel) -> Self {
        let hub = Hub { sockets: HashMap::new(), unsent: Vec::new(), waker: waker.clone() };
        Self {
            events,
            waker,
            hub: Rc::new(RefCell::new(hub)),
            now: SystemTime::now(),
            latest_time,
            wake_time: None,
            is_inside_batch: false,
        }
    }

    /// The host's time at the end of the last wait. Unlike the system's clock, it costs no exit.
    pub fn now(&self) -> SystemTime {
        self.now
    }

    /// Sends what has been written. Then it waits for an event or a wake-up, until `timeout` after
    /// [`Clients::now`].
    ///
    /// # Errors
    /// If the host has gone, or has broken the protocol. The clients are lost then.
    pub fn wait(&mut self, timeout: Duration, events: &mut Vec<ClientEvent>) -> io::Result<()> {
        let is_woken = self.waker.begin_wait();
        let timeout = if is_woken { Duration::ZERO } else { timeout };
        let must_read = self.is_readable() != Some(false) || !timeout.is_zero();
        if must_read && self.is_readable() != Some(true) {
            self.ask_for_batch_by(self.now + timeout);
        }
        self.hub.borrow_mut().flush()?;

        if must_read {
            self.read_frames(events)?;
        }
        self.waker.end_wait();
        // The host's last time is too old if the caller has had work left, or if this batch has yet to end.
        if timeout.is_zero() || self.is_inside_batch {
            self.now = SystemTime::now();
        }
        self.latest_time.store(encode_time(self.now), Relaxed);
        Ok(())
    }

    fn is_readable(&mut self) -> Option<bool> {
        if self.is_inside_batch || !self.events.buffer().is_empty() {
            return Some(true);
        }
        self.events.get_mut().is_readable()
    }

    fn ask_for_batch_by(&mut self, time: SystemTime) {
        if self.wake_time != Some(time) {
            self.wake_time = Some(time);
            push_frame(&mut self.hub.borrow_mut().unsent, command::WAKE, encode_time(time), &[]);
        }
    }

    fn read_frames(&mut self, events: &mut Vec<ClientEvent>) -> io::Result<()> {
        let mut opened_count = 0;
        for _ in 0..MAX_FRAMES {
            let head = Head::read(&mut self.events, CHUNK_BYTES)?;
            self.is_inside_batch = head.kind != event::TIME;
            opened_count += usize::from(head.kind == event::OPENED);
            events.extend(self.apply(head)?);
            if opened_count == MAX_OPENED || self.is_readable() != Some(true) {
                break;
            }
        }
        Ok(())
    }

    fn apply(&mut self, head: Head) -> io::Result<Option<ClientEvent>> {
        // The host may not have seen the close of this socket yet.
        let state = self.hub.borrow().sockets.get(&head.number).cloned();
        if head.kind == event::RECEIVED {
            let Some(state) = state else { return self.skip(head.length).map(|()| None) };
            let state = &mut *state.borrow_mut();
            self.receive_chunk(state, head.length)?;
            return Ok(state.token.map(ClientEvent::Changed));
        }

        let mut buffer = [0; MAX_SHORT_FRAME_BYTES];
        let data =
            buffer.get_mut(..head.length).ok_or_else(|| broken_rule("a frame is too long"))?;
        receive(&mut self.events, data)?;
        match (head.kind, state) {
            (event::TIME, _) => {
                self.now = decode_time(head.number);
                // A waker may have replaced the time that was asked for with its own.
                self.wake_time = None;
                Ok(None)
            }
            (event::OPENED, _) => Ok(Some(ClientEvent::Opened(self.open(head.number, data)?))),
            (event::SENT | event::BROKEN, None) => Ok(None),
            (event::SENT, Some(state)) => {
                let bytes = data.try_into().map_err(|_| broken_rule("a count is malformed"))?;
                let state = &mut *state.borrow_mut();
                state.room = WINDOW_BYTES.min(state.room + u32::from_le_bytes(bytes) as usize);
                Ok(state.token.map(ClientEvent::Changed))
            }
            (event::BROKEN, Some(state)) => {
                let state = &mut *state.borrow_mut();
                state.has_ended = true;
                state.is_broken = true;
                Ok(state.token.map(ClientEvent::Changed))
            }
            _ => Err(broken_rule("a frame is of an unknown kind")),
        }
    }

    fn receive_chunk(&mut self, state: &mut SocketState, length: usize) -> io::Result<()> {
        if !state.chunk.is_empty() || state.has_ended {
            return Err(broken_rule("a chunk was not asked for"));
        }
        state.has_ended = length == 0;
        state.chunk.resize(length, 0);
        receive(&mut self.events, &mut state.chunk)
    }

    fn skip(&mut self, length: usize) -> io::Result<()> {
        io::copy(&mut self.events.by_ref().take(length as u64), &mut io::sink()).map(drop)
    }

    fn open(&mut self, id: u64, text: &[u8]) -> io::Result<ClientSocket> {
        let state = Rc::new(RefCell::new(SocketState::new()));
        match self.hub.borrow_mut().sockets.entry(id) {
            Entry::Occupied(_) => return Err(broken_rule("two clients have one id")),
            Entry::Vacant(place) => place.insert(state.clone()),
        };
        let addresses = || {
            let (peer, local) = str::from_utf8(text).ok()?.split_once(' ')?;
            Some([peer.parse().ok()?, local.parse().ok()?])
        };
        Ok(ClientSocket { id, addresses: addresses(), state, hub: self.hub.clone() })
    }
}

impl Drop for Clients {
    /// The last replies and closes.
    fn drop(&mut self) {
        let _ = self.hub.borrow_mut().flush();
    }
}
