//! What the caller gives to a run of a script, and how the run can fail.

use std::time::Duration;

use bytes::Bytes;

/// What one run may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The time of the whole run, including the host's commands.
    pub time: Duration,
    /// The size of the script's live values, including `KEYS` and `ARGV`. More than 1 GiB counts as 1 GiB.
    pub memory_bytes: usize,
    /// The size of the encoded reply.
    pub reply_bytes: usize,
}

/// A version of Redis's protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    /// RESP2, with which clients and scripts start.
    #[default]
    Resp2,
    /// RESP3.
    Resp3,
}

/// The host cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped;

/// Runs a script's commands.
pub trait Host {
    /// Runs one command for `redis.call` or `redis.pcall`, and returns its reply in `protocol`, even if that is an
    /// error reply. `request` is never empty.
    ///
    /// # Errors
    ///
    /// [`Stopped`] ends the script, which cannot catch it.
    fn call(&mut self, request: Vec<Bytes>, protocol: Protocol) -> Result<Vec<u8>, Stopped>;
}

/// The input of one run.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    /// `KEYS`.
    pub keys: &'a [Bytes],
    /// `ARGV`.
    pub arguments: &'a [Bytes],
    /// The client's protocol, in which the reply is encoded.
    pub protocol: Protocol,
    /// What the run may use.
    pub limits: Limits,
}

/// Why a run has no reply. The caller should undo the script's writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The script is not in the cache.
    NoScript,
    /// The host returned [`Stopped`].
    Stopped,
    /// The run exceeded [`Limits::time`].
    OutOfTime,
    /// The run exceeded [`Limits::memory_bytes`].
    OutOfMemory,
    /// The reply exceeds [`Limits::reply_bytes`].
    ReplyTooLarge,
}
