//! The traffic of all of an SGX enclave's clients, on one connection each way. Integers are little-endian.
//!
//! A frame is its kind (1 byte), a number (8), a length (4), and that much data. The number is a client's id,
//! unless its kind says otherwise.
//!
//! Each end decides how much it holds. The host sends one chunk of a client's bytes, and the next only when it is
//! asked to. The enclave sends at most a window of a client's replies, until the host says that there is room.

use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use crate::wire::receive;

pub(crate) const CHUNK_BYTES: usize = 32 << 10;
pub(crate) const WINDOW_BYTES: usize = 512 << 10;
pub(crate) const FRAME_HEAD_BYTES: usize = 13;

/// The kinds of the enclave's frames.
pub(crate) mod command {
    /// The data is for the client.
    pub const SEND: u8 = 0;
    /// The client's next chunk may come. The first needs no such frame.
    pub const RECEIVE: u8 = 1;
    /// The connection closes once its data is sent.
    pub const CLOSE: u8 = 2;
    /// The number is a time, by which the host ends a batch even if that is empty.
    pub const WAKE: u8 = 3;
}

/// The kinds of the host's frames.
pub(crate) mod event {
    /// The data is the client's address and the host's, with a space between.
    pub const OPENED: u8 = 0;
    /// The data is a chunk. An empty one says that the client has finished sending.
    pub const RECEIVED: u8 = 1;
    /// The data is how many more bytes of the window are free, in 4 bytes.
    pub const SENT: u8 = 2;
    /// The connection has failed or timed out.
    pub const BROKEN: u8 = 3;
    /// It ends a batch. The number is the host's time.
    pub const TIME: u8 = 4;
}

pub(crate) struct Head {
    pub kind: u8,
    pub number: u64,
    pub length: usize,
}

impl Head {
    /// A length over `max_length` is an error.
    #[inline]
    pub fn read(input: &mut impl Read, max_length: usize) -> io::Result<Self> {
        let mut head = [0; FRAME_HEAD_BYTES];
        receive(input, &mut head)?;
        let [kind, number @ .., a, b, c, d] = head;
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        if length > max_length {
            return Err(broken_rule("a frame is too long"));
        }
        Ok(Self { kind, number: u64::from_le_bytes(number), length })
    }
}

#[inline]
pub(crate) fn push_frame(output: &mut Vec<u8>, kind: u8, number: u64, data: &[u8]) {
    output.push(kind);
    output.extend_from_slice(&number.to_le_bytes());
    output.extend_from_slice(&(data.len() as u32).to_le_bytes());
    output.extend_from_slice(data);
}

/// Nanoseconds since 1970.
pub(crate) fn encode_time(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn decode_time(nanos: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)
}

#[cold]
pub(crate) fn broken_rule(what: &str) -> io::Error {
    io::Error::other(format!("the other end of the link has broken its rules: {what}"))
}
