//! What the writer works with but does not own, and the waits that it makes through it.

use sealstone_platform::Result;

use super::environment::{Environment, Work};
use super::publisher::Publisher;
use crate::options::{Durability, Options};
use crate::sync::{Lock, rank};
use crate::version::LsmTree;
use crate::wal::WalWriter;

/// The WAL that has been prepared for the next switch, if any. The lock is held while a WAL is being
/// created, so that the manifest records them in order.
pub(super) type NextWal = Lock<Option<WalWriter>, { rank::NEXT_WAL }>;

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub env: &'a dyn Environment,
    pub tree: &'a LsmTree,
    pub options: &'a Options,
    pub default_durability: Durability,
    pub publisher: &'a Publisher,
    pub next_wal: &'a NextWal,
}

impl Context<'_> {
    /// Waits until no memtable is frozen. The wait does not count as a write stall.
    pub fn wait_for_flush(self) -> Result<()> {
        self.env.wait_until(Work::Flush, &|| self.has_flushed())
    }

    /// Stalls writers until no memtable is frozen.
    pub fn stall_for_flush(self) -> Result<()> {
        if self.has_flushed() {
            return Ok(());
        }
        self.stall(Work::Flush, &|| self.has_flushed())
    }

    /// Holds all writers back until `work` has made `is_over` true.
    #[cold]
    pub fn stall(self, work: Work, is_over: &dyn Fn() -> bool) -> Result<()> {
        let awaited = match work {
            Work::Flush => "a flush",
            Work::Compaction => "compaction",
        };
        self.tree.counters.stalls.add(1);
        tracing::info!(store = self.tree.location(), awaited, "writers wait");
        self.env.wait_until(work, is_over)
    }

    /// The prepared WAL, or else a new one.
    pub fn take_next_wal(self) -> Result<WalWriter> {
        let mut next_wal = self.next_wal.lock();
        match next_wal.take() {
            Some(wal) => Ok(wal),
            None => self.env.create_wal(),
        }
    }

    fn has_flushed(self) -> bool {
        self.tree.version().is_ok_and(|version| version.frozen.is_none())
    }
}
