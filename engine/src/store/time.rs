//! Brings the store's time up to date for a read, and has the expiries that a read has seen recorded.

use sealstone_platform::Result;

use super::shared::{Access, Store};
use crate::commit::Committer;
use crate::options::Durability;
use crate::read::ReadView;
use crate::types::keyspace::KeyspaceId;
use crate::types::timestamp::Timestamp;
use crate::version::SnapshotGuard;

impl Store {
    /// A snapshot at the present moment.
    pub fn snapshot(&self) -> SnapshotGuard {
        let clock = if self.tree.time.is_in_use() { self.catch_up_time() } else { Ok(()) };
        SnapshotGuard::new(&self.tree, clock)
    }

    /// The keyspace at the present moment. It reads the clock only if the keyspace has a deadline.
    #[inline]
    pub fn latest_view(&self, id: KeyspaceId) -> Result<ReadView> {
        let (mut keyspace, mut moment) = self.tree.latest(id)?;
        let mut clock = Ok(());
        if moment.time > Timestamp::ZERO && keyspace.has_deadlines() {
            clock = self.catch_up_time();
            (keyspace, moment) = self.tree.latest(id)?;
        }
        let time = clock.map(|()| moment.time);
        Ok(ReadView { keyspace, sequence: moment.sequence, time, overlay: None })
    }

    /// Call this before an answer that rests on the store's time having reached `time`.
    ///
    /// Where a commit is invisible until it is anchored, so is an expiry. Otherwise the host could crash
    /// the store and set the clock back. With less durability, the time is recorded soon afterwards.
    #[inline]
    pub fn rely_on_time(&self, time: Timestamp) -> Result<()> {
        if time <= self.tree.time.settled() {
            return Ok(());
        }
        self.tree.time.rely_on(time);
        match self.committer_that_may_wait() {
            Some(committer) if committer.default_durability() == Durability::Anchored => {
                committer.settle_time()
            }
            _ => Ok(()),
        }
    }

    /// Settles the present time, so that a compaction drops all that has expired.
    pub fn settle_present_time(&self) -> Result<()> {
        if self.tree.time.is_in_use() {
            // Without a reading, the compaction still drops what had expired by the last one.
            let _ = self.tree.time.now();
        }
        self.tree.time.rely_on_now();
        self.committer()?.settle_time()
    }

    /// Reads the clock, and waits for any commit that holds the time back from that.
    fn catch_up_time(&self) -> Result<()> {
        let now = self.tree.time.now()?;
        if self.tree.moment().time < now
            && let Some(committer) = self.committer_that_may_wait()
        {
            committer.publish_staged(Durability::Buffered)?;
        }
        Ok(())
    }

    /// An update's closure holds the writer's lock. The update itself publishes what it has relied on.
    fn committer_that_may_wait(&self) -> Option<Committer<'_>> {
        let Access::Writable(scheduler) = &self.access else { return None };
        let committer = scheduler.committer();
        committer.check_outside_update().is_ok().then_some(committer)
    }
}
