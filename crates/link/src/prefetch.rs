//! Reads that are sent in batches, before they are needed. The enclave then waits once for all of them.
//!
//! A file never changes what it has once held, so a reply is good however late it is used. If anything goes
//! wrong, all is forgotten, and the caller reads in the usual way.

use std::collections::VecDeque;
use std::io::{self, Write};

use crate::wire::{Call, Connection, Request, read_whole_reply};

/// The requests of so many fit in any socket's buffer. So the enclave never blocks in a write while the host does.
const MAX_PENDING: usize = 1024;
/// The requests of about thirty reads go at once, so that the host reads while the enclave looks for more.
const SEND_BYTES: usize = 1024;
/// A longer read gains little.
const MAX_READ_BYTES: usize = 128 << 10;
/// For replies that come before the one that is needed.
const MAX_KEPT_BYTES: usize = 256 << 10;
const MAX_KEPT: usize = 64;
/// How many of the latest reads a new one may share.
const MAX_COMPARED: usize = 4;

/// A part of a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Extent {
    /// It differs for each open of a file.
    pub file: u64,
    pub offset: u64,
    pub length: usize,
}

/// Neighbouring keys share a block, which is then read once.
#[derive(Clone, Copy)]
struct Wanted {
    extent: Extent,
    times: usize,
}

#[derive(Default)]
pub(crate) struct Prefetcher {
    connection: Option<Connection>,
    /// The requests that have not been sent. They are the last of `pending`.
    unsent: Vec<u8>,
    /// In the order of their replies.
    pending: VecDeque<Wanted>,
    /// The oldest comes first.
    kept: VecDeque<(Wanted, Vec<u8>)>,
    kept_bytes: usize,
}

impl Prefetcher {
    /// Notes a read of the file `name`. It is sent with others, at the latest when one of them is needed.
    pub fn add(
        &mut self,
        name: &str,
        extent: Extent,
        connect: impl FnOnce() -> io::Result<Connection>,
    ) {
        if extent.length <= MAX_READ_BYTES && self.try_add(name, extent, connect).is_err() {
            *self = Self::default();
        }
    }

    /// Fills `buffer` if `extent`, which is as long, has been noted. Returns whether it has filled it.
    pub fn take(&mut self, extent: Extent, buffer: &mut [u8]) -> bool {
        self.try_take(extent, buffer).unwrap_or_else(|_| {
            *self = Self::default();
            false
        })
    }

    fn try_add(
        &mut self,
        name: &str,
        extent: Extent,
        connect: impl FnOnce() -> io::Result<Connection>,
    ) -> io::Result<()> {
        let mut recent = self.pending.iter_mut().rev().take(MAX_COMPARED);
        if let Some(wanted) = recent.find(|wanted| wanted.extent == extent) {
            wanted.times += 1;
            return Ok(());
        }
        if self.connection.is_none() {
            self.connection = Some(connect()?);
        }
        // Those that were never needed make way, many at once.
        if self.pending.len() == MAX_PENDING {
            self.keep_next(MAX_PENDING / 2)?;
        }
        let request = Request { number: extent.offset, ..Request::new(Call::Read, name) };
        request.send_with_length(&mut self.unsent, extent.length)?;
        self.pending.push_back(Wanted { extent, times: 1 });
        if self.unsent.len() >= SEND_BYTES {
            self.send()?;
        }
        Ok(())
    }

    fn try_take(&mut self, extent: Extent, buffer: &mut [u8]) -> io::Result<bool> {
        if self.take_kept(extent, buffer) {
            return Ok(true);
        }
        let Some(index) = self.pending.iter().position(|wanted| wanted.extent == extent) else {
            return Ok(false);
        };
        if self.pending[index].times > 1 {
            self.keep_next(index + 1)?;
            return Ok(self.take_kept(extent, buffer));
        }
        self.keep_next(index)?;
        self.receive_next(buffer)?;
        Ok(true)
    }

    fn take_kept(&mut self, extent: Extent, buffer: &mut [u8]) -> bool {
        let Some(index) = self.kept.iter().rposition(|(wanted, _)| wanted.extent == extent) else {
            return false;
        };
        let (wanted, bytes) = &mut self.kept[index];
        buffer.copy_from_slice(bytes);
        wanted.times -= 1;
        if wanted.times == 0 {
            self.remove_kept(index);
        }
        true
    }

    fn keep_next(&mut self, count: usize) -> io::Result<()> {
        for _ in 0..count {
            let wanted = self.pending[0];
            let extent = wanted.extent;
            while self.kept.len() == MAX_KEPT || self.kept_bytes + extent.length > MAX_KEPT_BYTES {
                self.remove_kept(0);
            }
            let mut bytes = vec![0; extent.length];
            self.receive_next(&mut bytes)?;
            self.kept_bytes += bytes.len();
            self.kept.push_back((wanted, bytes));
        }
        Ok(())
    }

    fn remove_kept(&mut self, index: usize) {
        let (_, bytes) = self.kept.remove(index).expect("the index is in range");
        self.kept_bytes -= bytes.len();
    }

    fn receive_next(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.send()?;
        self.pending.pop_front();
        read_whole_reply(self.connection.as_mut().expect("a read is pending"), buffer)
    }

    fn send(&mut self) -> io::Result<()> {
        let connection = self.connection.as_mut().expect("a read is pending");
        connection.get_mut().write_all(&self.unsent)?;
        self.unsent.clear();
        Ok(())
    }
}
