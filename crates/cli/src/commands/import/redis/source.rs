//! The server that is copied: its commands, and the shapes of their replies.

use std::str::FromStr;

use super::stop::{Stop, unexpected_reply};
use crate::failure::Failure;
use crate::redis::{Client, Reply, Request};

/// The errors that mean that a key is no longer what it was a command earlier.
const SIGNS_OF_CHANGE: [&str; 3] = ["WRONGTYPE", "NOGROUP", "ERR no such key"];

pub struct Source {
    pub client: Client,
}

/// A command's reply, and the deadline that its key had at the same moment.
pub struct Reading {
    pub reply: Reply,
    /// In milliseconds since 1970, by the server's clock.
    pub deadline_ms: Option<i64>,
}

impl Source {
    /// Runs a command whose reply does not depend on the type of any key.
    pub fn call(&mut self, command: &[&[u8]]) -> Result<Reply, Failure> {
        self.client.send(&Request::of(command))?;
        self.receive()
    }

    pub fn receive(&mut self) -> Result<Reply, Failure> {
        match self.client.receive()? {
            Reply::Error(text) => Err(self.client.refusal(&text)),
            reply => Ok(reply),
        }
    }

    /// Runs a command that reads a key of a certain type.
    pub fn read(&mut self, command: &[&[u8]]) -> Result<Reply, Stop> {
        let reply = self.client.call(command)?;
        self.unless_error(reply)
    }

    /// Runs `command` in a transaction that also reads the deadline of `key`. That ends a `WATCH`.
    pub fn read_with_deadline(&mut self, key: &[u8], command: &[&[u8]]) -> Result<Reading, Stop> {
        let mut request = Request::default();
        push_reading(&mut request, key, command);
        self.client.send(&request)?;
        self.receive_reading()
    }

    /// Takes the replies to what [`push_reading`] has asked for.
    pub fn receive_reading(&mut self) -> Result<Reading, Stop> {
        for _ in ["MULTI", "the command", "PTTL", "TIME"] {
            self.receive()?;
        }
        let [reply, ttl, time] = match self.receive()? {
            Reply::Null => return Err(Stop::Changed),
            replies => tuple(replies)?,
        };
        let deadline_ms = match number::<i64>(ttl)? {
            -2 => return Err(Stop::Gone),
            -1 => None,
            ttl_ms => Some(milliseconds(time)?.saturating_add(ttl_ms)),
        };
        Ok(Reading { reply: self.unless_error(reply)?, deadline_ms })
    }

    fn unless_error(&self, reply: Reply) -> Result<Reply, Stop> {
        let Reply::Error(text) = reply else { return Ok(reply) };
        if SIGNS_OF_CHANGE.iter().any(|sign| text.starts_with(sign)) {
            return Err(Stop::Changed);
        }
        Err(self.client.refusal(&text).into())
    }
}

/// Asks for a [`Reading`].
pub fn push_reading(request: &mut Request, key: &[u8], command: &[&[u8]]) {
    request.push(&[b"MULTI"]);
    request.push(command);
    // Together these give what PEXPIRETIME does, which Redis 6 lacks.
    request.push(&[b"PTTL", key]);
    request.push(&[b"TIME"]);
    request.push(&[b"EXEC"]);
}

fn milliseconds(time: Reply) -> Result<i64, Failure> {
    let [seconds, microseconds] = tuple(time)?;
    let whole_ms = number::<i64>(seconds)?.saturating_mul(1000);
    Ok(whole_ms.saturating_add(number::<i64>(microseconds)? / 1000))
}

/// A string, or the digits of an integer.
pub fn bytes(reply: Reply) -> Result<Vec<u8>, Failure> {
    match reply {
        Reply::Bytes(bytes) => Ok(bytes),
        Reply::Integer(integer) => Ok(integer.to_string().into()),
        _ => Err(unexpected_reply()),
    }
}

pub fn number<T: FromStr>(reply: Reply) -> Result<T, Failure> {
    String::from_utf8_lossy(&bytes(reply)?).parse().map_err(|_| unexpected_reply())
}

pub fn array(reply: Reply) -> Result<Vec<Reply>, Failure> {
    let Reply::Array(items) = reply else { return Err(unexpected_reply()) };
    Ok(items)
}

pub fn tuple<const N: usize>(reply: Reply) -> Result<[Reply; N], Failure> {
    array(reply)?.try_into().map_err(|_| unexpected_reply())
}

pub fn strings(reply: Reply) -> Result<Vec<Vec<u8>>, Failure> {
    array(reply)?.into_iter().map(bytes).collect()
}

pub fn slices(strings: &[Vec<u8>]) -> Vec<&[u8]> {
    strings.iter().map(Vec::as_slice).collect()
}

/// How many members to ask for next. It adapts to their size, so that a page holds about 1 MiB.
#[derive(Clone, Copy)]
pub struct PageSize(pub usize);

impl PageSize {
    pub const FIRST: Self = Self(128);

    /// The size that follows a page of this size that held `page_bytes`.
    pub fn after(self, page_bytes: usize) -> Self {
        let fitting = self.0.saturating_mul(1 << 20) / page_bytes.max(1);
        Self(fitting.min(2 * self.0).clamp(1, 4096))
    }

    pub fn digits(self) -> Vec<u8> {
        self.0.to_string().into()
    }
}
