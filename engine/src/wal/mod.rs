//! The write-ahead log (WAL), which holds the commits that are not in a table yet.
//!
//! It is a [`log`](crate::log) with one [`record`] for each commit group. In an erasable keyspace, each
//! operation is also [`sealed`] under the keyspace's secret. For the change feed, a WAL is kept after its
//! flush as a [`change_log`].

mod change_log;
mod reader;
mod record;
mod sealed;
mod writer;

pub(crate) use change_log::{ChangeLog, UnwrittenGroup};
pub(crate) use reader::{Stop, follow, gap_error, holds_record, replay, replay_surviving, verify};
pub(crate) use record::{Content, Logged, Record};
pub(crate) use sealed::{OperationOpener, OperationSealers, SEALING_OVERHEAD_BYTES};
pub(crate) use writer::{Wal, WalWriter};
