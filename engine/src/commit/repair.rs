//! Takes writes again after a full disk, or a lack of file descriptors, has failed one.
//!
//! A file that has failed is never written again. What the writer does instead depends on the file:
//!
//! | Failed write | What the next open might find | Before the next commit |
//! |---|---|---|
//! | A WAL record | Any part of it | Flush the memtables, which have all of it, and go on in a new WAL |
//! | A commit or an epoch in the manifest | That change, or none | Flush, and begin an epoch without it |
//!
//! Each step can fail again for the same cause, and is then tried again at the next call. A failed
//! sync of the WAL is never repaired: it fails the store.

use sealstone_platform::Result;

use super::context::Context;
use super::publisher::Unpublished;
use super::writer::{Repair, Writer};
use crate::time::Moment;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;

impl Writer {
    /// Whether nothing may be written before [`Writer::repair_if_needed`] has succeeded.
    #[inline]
    pub fn needs_repair(&self) -> bool {
        self.repair.is_some() || self.wal.check().is_err()
    }

    #[inline]
    pub fn repair_if_needed(&mut self, context: Context) -> Result<()> {
        if self.needs_repair() { self.repair(context) } else { Ok(()) }
    }

    #[cold]
    fn repair(&mut self, context: Context) -> Result<()> {
        let tree = context.tree;
        let wal_failure = self.wal.check().err();
        if let Some(error) = &wal_failure {
            tree.fail_unless_shortage(error);
        }
        tree.health().check_writable()?;
        if wal_failure.is_some() {
            self.leave_failed_wal(context)?;
        }

        match self.repair {
            Some(Repair::Flush { snapshot }) => self.publish_once_flushed(context, snapshot)?,
            Some(Repair::NewEpoch) => {
                self.switch_memtables(context)?;
                context.wait_for_flush()?;
                self.begin_epoch(context, None)?;
            }
            None => {}
        }
        self.repair = None;
        tracing::info!(store = tree.location(), "the store takes writes again");
        Ok(())
    }

    /// Freezes the memtables although their WAL is incomplete.
    fn leave_failed_wal(&mut self, context: Context) -> Result<()> {
        let Context { env, tree, publisher, .. } = context;
        context.stall_for_flush()?;

        // Other threads may be about to publish the commits before the failure. Doing it for them now
        // keeps the visible sequence at the snapshot below until the flush has ended.
        let written = publisher.wal.written.get();
        publisher.sync_to(written)?;
        let anchor = publisher.anchor.as_ref();
        let accepted = Unpublished {
            last: written.max(self.last_accepted),
            must_sync: written,
            must_anchor: anchor.map_or(Sequence::ZERO, |anchor| anchor.awaited.get()),
            settled_time: Timestamp::ZERO,
        };
        publisher.wait_and_publish(env, accepted)?;

        let wal = context.take_next_wal()?;
        let snapshot = tree.register_snapshot();
        self.repair = Some(Repair::Flush { snapshot });
        self.freeze(context, wal)
    }

    /// The flush makes the commits of the failed WAL durable, in place of a sync.
    fn publish_once_flushed(&mut self, context: Context, snapshot: Moment) -> Result<()> {
        context.wait_for_flush()?;
        context.publisher.wal.synced.raise(self.last_sequence);
        context.publisher.wal.switch_to(self.wal.wal().log.clone());
        self.write_and_sync(context)?;
        context.tree.snapshots.release(snapshot);
        Ok(())
    }
}
