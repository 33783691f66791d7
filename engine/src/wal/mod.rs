//! The write-ahead log. A record is one commit group: the sequence of its first operation, and
//! then its operations.

mod reader;
mod writer;

pub(crate) use reader::{follow, holds_record, replay, replay_surviving, verify};
pub(crate) use writer::{Wal, WalWriter};
