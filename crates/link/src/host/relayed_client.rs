//! One client of an SGX enclave, as its host sees it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mio::net::TcpStream;

use crate::frames::{WINDOW_BYTES, broken_rule, event, push_frame};

/// How long a new client may take to send its first byte, and a closed one to read more of its last replies.
const SHORT_IDLE_TIME: Duration = Duration::from_secs(10);
/// Many clients send a whole pipeline before they read, and the enclave has no room for its replies.
const MAX_QUEUED_BYTES: usize = 128 << 20;
/// Beyond this for all clients together, each may have only a window or two.
const MAX_TOTAL_QUEUED_BYTES: usize = 1 << 30;
/// The enclave is told of freed room in steps of this size.
const MIN_REPORTED_BYTES: usize = WINDOW_BYTES / 4;

static TOTAL_QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);

pub struct RelayedClient {
    id: u64,
    socket: TcpStream,
    stage: Stage,
    /// The system reports only changes, so this remembers whether a read is worth trying.
    is_readable: bool,
    has_peer_closed: bool,
    /// Whether the enclave has asked for the next chunk.
    is_chunk_wanted: bool,
    unsent: VecDeque<u8>,
    /// What the enclave has sent, and still counts against the enclave's window.
    unreported_bytes: usize,
    active_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It has sent nothing, and so takes none of the enclave's places.
    Silent,
    Open,
    /// The enclave has yet to be told.
    Broken,
    /// The enclave has closed it, and the rest of its replies are going out.
    Closing,
    Finished,
}

impl RelayedClient {
    pub fn new(id: u64, socket: TcpStream) -> Self {
        Self {
            id,
            socket,
            stage: Stage::Silent,
            is_readable: false,
            has_peer_closed: false,
            is_chunk_wanted: true,
            unsent: VecDeque::new(),
            unreported_bytes: 0,
            active_at: Instant::now(),
        }
    }

    /// Whether it holds a place here, but none in the enclave.
    pub fn is_dispensable(&self) -> bool {
        matches!(self.stage, Stage::Silent | Stage::Closing)
    }

    fn is_silent(&self) -> bool {
        self.stage == Stage::Silent
    }

    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished
    }

    /// Whether [`RelayedClient::report`] may have anything to do.
    pub fn is_due(&self) -> bool {
        match self.stage {
            Stage::Silent | Stage::Open => {
                (self.is_readable && self.is_chunk_wanted) || self.has_room_to_report()
            }
            Stage::Closing => false,
            Stage::Broken | Stage::Finished => true,
        }
    }

    fn has_room_to_report(&self) -> bool {
        let has_shared_room = TOTAL_QUEUED_BYTES.load(Relaxed) <= MAX_TOTAL_QUEUED_BYTES;
        let limit = if has_shared_room { MAX_QUEUED_BYTES } else { WINDOW_BYTES };
        self.unreported_bytes >= MIN_REPORTED_BYTES && self.unsent.len() <= limit
    }

    pub fn update(&mut self, event: &mio::event::Event) {
        self.has_peer_closed |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || self.has_peer_closed;
        self.send_unsent();
    }

    pub fn check_time(&mut self, now: Instant, idle_time: Duration) {
        let limit = if self.is_dispensable() { SHORT_IDLE_TIME.min(idle_time) } else { idle_time };
        if now.duration_since(self.active_at) > limit {
            self.fail();
        }
    }

    pub fn want_chunk(&mut self) {
        self.is_chunk_wanted = true;
    }

    /// Fails only if the enclave has gone over its window.
    pub fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.unreported_bytes += bytes.len();
        if self.unreported_bytes > WINDOW_BYTES {
            return Err(broken_rule("a client's window is full"));
        }
        if self.unsent.is_empty() {
            bytes = &bytes[self.write(bytes)..];
        }
        if self.stage == Stage::Open {
            self.unsent.extend(bytes);
            TOTAL_QUEUED_BYTES.fetch_add(bytes.len(), Relaxed);
        }
        Ok(())
    }

    pub fn close(&mut self) {
        let has_replies = self.stage == Stage::Open && !self.unsent.is_empty();
        self.stage = if has_replies { Stage::Closing } else { Stage::Finished };
    }

    /// Adds its frames for the enclave to `batch`. `buffer` is one chunk long.
    pub fn report(&mut self, batch: &mut Vec<u8>, buffer: &mut [u8]) {
        if matches!(self.stage, Stage::Silent | Stage::Open)
            && self.is_readable
            && self.is_chunk_wanted
        {
            self.report_chunk(batch, buffer);
        }
        if self.stage == Stage::Open && self.has_room_to_report() {
            let bytes = std::mem::take(&mut self.unreported_bytes) as u32;
            push_frame(batch, event::SENT, self.id, &bytes.to_le_bytes());
        }
        if self.stage == Stage::Broken {
            push_frame(batch, event::BROKEN, self.id, &[]);
            self.stage = Stage::Finished;
        }
    }

    fn report_chunk(&mut self, batch: &mut Vec<u8>, buffer: &mut [u8]) {
        let count = match self.socket.read(buffer) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return self.is_readable = false,
            Ok(0) if self.is_silent() => return self.fail(),
            Ok(count) => count,
            Err(_) => return self.fail(),
        };
        if self.is_silent() {
            let addresses = match (self.socket.peer_addr(), self.socket.local_addr()) {
                (Ok(peer), Ok(local)) => format!("{peer} {local}"),
                _ => String::new(),
            };
            push_frame(batch, event::OPENED, self.id, addresses.as_bytes());
            self.stage = Stage::Open;
        }

        push_frame(batch, event::RECEIVED, self.id, &buffer[..count]);
        // A short read has emptied the socket, which saves the call that would say so.
        self.is_readable = count == buffer.len() || self.has_peer_closed;
        self.is_chunk_wanted = false;
        self.active_at = Instant::now();
    }

    fn send_unsent(&mut self) {
        let mut unsent = std::mem::take(&mut self.unsent);
        let (front, back) = unsent.as_slices();
        let mut count = self.write(front);
        if count == front.len() {
            count += self.write(back);
        }
        TOTAL_QUEUED_BYTES.fetch_sub(count, Relaxed);
        if count < unsent.len() {
            unsent.drain(..count);
            self.unsent = unsent;
        } else if self.stage == Stage::Closing {
            self.stage = Stage::Finished;
        }
    }

    /// Returns how much the socket has taken.
    fn write(&mut self, bytes: &[u8]) -> usize {
        let mut count = 0;
        while count < bytes.len() && matches!(self.stage, Stage::Open | Stage::Closing) {
            match self.socket.write(&bytes[count..]) {
                Ok(taken) => count += taken,
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => break,
                Err(_) => self.fail(),
            }
        }
        if count > 0 {
            self.active_at = Instant::now();
        }
        count
    }

    fn fail(&mut self) {
        self.stage = match self.stage {
            Stage::Open | Stage::Broken => Stage::Broken,
            Stage::Silent | Stage::Closing | Stage::Finished => Stage::Finished,
        };
    }
}

impl Drop for RelayedClient {
    fn drop(&mut self) {
        TOTAL_QUEUED_BYTES.fetch_sub(self.unsent.len(), Relaxed);
    }
}
