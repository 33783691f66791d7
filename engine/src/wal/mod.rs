//! The write-ahead log (WAL), which holds the commits that are not in a table yet.
//!
//! It is a [`log`](crate::log) with one record for each commit group. A record is the sequence of
//! its first operation (8 bytes, little-endian), and then its operations, each of which takes the
//! next sequence.

mod reader;
mod writer;

pub(crate) use reader::{Stop, follow, gap_error, holds_record, replay, replay_surviving, verify};
pub(crate) use writer::{Wal, WalWriter};
