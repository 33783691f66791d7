//! The connections on which an enclave waits for its next client.
//!
//! The enclave connects to the host and not the reverse. So it needs no port of its own, and can
//! restart under a host that keeps running.

use std::collections::VecDeque;
use std::io;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::framing::reply;
use crate::sync::locked;
use crate::transport::Stream;

/// An enclave needs one. Any others are from enclaves that have ended since.
const MAX_WAITING: usize = 16;

#[derive(Default)]
pub struct Acceptors {
    /// The oldest comes first.
    waiting: Mutex<VecDeque<Stream>>,
    has_arrived: Condvar,
}

impl Acceptors {
    pub fn add(&self, stream: Stream) {
        let mut waiting = locked(&self.waiting);
        if waiting.len() == MAX_WAITING {
            waiting.pop_front();
        }
        waiting.push_back(stream);
        self.has_arrived.notify_one();
    }

    /// Tells the enclave that a client has come, and returns the connection for it.
    pub fn take(&self, timeout: Duration) -> io::Result<Stream> {
        loop {
            let waiting = locked(&self.waiting);
            let (mut waiting, _) = self
                .has_arrived
                .wait_timeout_while(waiting, timeout, |waiting| waiting.is_empty())
                .unwrap_or_else(PoisonError::into_inner);
            let stream = waiting.pop_back().ok_or(io::ErrorKind::TimedOut)?;
            drop(waiting);
            // This fails if that enclave has ended.
            if reply(&stream, Ok(&[])).is_ok() {
                return Ok(stream);
            }
        }
    }
}
