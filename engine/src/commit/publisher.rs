//! The last stage of a commit: it is synced and anchored as far as it asks, and then made visible.
//!
//! [`Publisher::make_visible`] is the only place that raises the visible sequence. It has three
//! callers, all in this file: a commit that has waited for what it needs, a commit that was made in the
//! manifest, and a swap of the anchor.

use std::sync::Arc;

use sealstone_platform::{Result, StoreId};
use sealstone_trust::freshness::Heartbeat;

use super::anchor_sync::AnchorSync;
use super::environment::Environment;
use super::wal_sync::WalSync;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::version::LsmTree;

pub(super) struct Publisher {
    pub tree: Arc<LsmTree>,
    pub store: StoreId,
    pub wal: WalSync,
    pub anchor: Option<AnchorSync>,
}

/// Commits that have been staged, and what must happen before readers may see them.
#[derive(Clone, Copy)]
pub(super) struct Unpublished {
    pub last: Sequence,
    /// The commits up to this one must be durable. They have been written.
    pub must_sync: Sequence,
    /// The commits up to this one must be anchored, if there is an anchor. They have been written.
    pub must_anchor: Sequence,
    /// The time that is settled once they are visible.
    pub settled_time: Timestamp,
}

impl Publisher {
    /// Waits for the sync and the anchor that `commits` need, and then makes them visible.
    #[inline]
    pub fn wait_and_publish(&self, env: &dyn Environment, commits: Unpublished) -> Result<()> {
        // The anchor comes first because it syncs too, so one sync serves both.
        self.anchor_to(env, commits.must_anchor)?;
        self.sync_to(commits.must_sync)?;
        self.make_visible(commits.last);
        self.tree.time.settle(commits.settled_time);
        Ok(())
    }

    /// For a commit that is durable in the manifest, anchored if it must be, and in the current version.
    pub fn publish_manifest_commit(&self, sequence: Sequence) {
        self.wal.synced.raise(sequence);
        self.wal.written.raise(sequence);
        self.make_visible(sequence);
    }

    /// Records that the storage has been handed the commits up to `commits.last`.
    #[inline]
    pub fn record_written(&self, commits: Unpublished) {
        self.wal.written.raise(commits.last);
        if let Some(anchor) = &self.anchor {
            anchor.awaited.raise(commits.must_anchor);
        }
    }

    /// A failed sync fails the store: a second one could succeed although the first has lost pages.
    #[inline]
    pub fn sync_to(&self, target: Sequence) -> Result<()> {
        self.wal.sync_to(target).inspect_err(|error| self.tree.fail(error))
    }

    /// Makes the commits up to `target` durable, anchored and visible, if there is an anchor. They must
    /// have been written.
    #[inline]
    pub fn anchor_to(&self, env: &dyn Environment, target: Sequence) -> Result<()> {
        let Some(anchor) = &self.anchor else { return Ok(()) };
        let is_done = || anchor.anchored.get() >= target;
        if is_done() {
            return Ok(());
        }
        let Some(_leader) = anchor.anchoring.lead_unless(is_done) else { return Ok(()) };
        self.anchor_written(env)
    }

    /// Syncs and anchors every written commit. It swaps even if there is nothing new.
    pub fn anchor_written(&self, env: &dyn Environment) -> Result<()> {
        self.sync_to(self.wal.written.get())?;
        self.swap(env, self.wal.synced.get())
    }

    /// Brings the anchor up to the current epoch. It is behind after a repair, or if the swap at the
    /// start of the epoch has failed.
    pub fn anchor_epoch(&self, env: &dyn Environment) -> Result<()> {
        match &self.anchor {
            Some(anchor) if anchor.anchored_epoch() < env.epoch().number => {
                self.swap(env, Sequence::ZERO)
            }
            _ => Ok(()),
        }
    }

    /// Gives the anchor, if there is one, a heartbeat of the current epoch for at least `durable`.
    ///
    /// What is anchored becomes visible at once. That covers commits whose own threads have given up
    /// during an outage.
    pub fn swap(&self, env: &dyn Environment, durable: Sequence) -> Result<()> {
        let Some(anchor) = &self.anchor else { return Ok(()) };
        // The epoch is read after the sequence, since an earlier epoch may have ended before it.
        let issue = |sequence| Heartbeat::issue(self.store, &env.epoch(), sequence);
        // A commit in the manifest is anchored before it is in the version, and only then counts as synced.
        let on_anchored =
            |sequence: Sequence| self.make_visible(sequence.min(self.wal.synced.get()));
        anchor.swap(&self.tree, durable, issue, on_anchored)
    }

    /// Checks that the anchor, if there is one, can be reached and is still this writer's.
    pub fn confirm_claim(&self) -> Result<()> {
        match &self.anchor {
            Some(anchor) => anchor.confirm_claim(&self.tree),
            None => Ok(()),
        }
    }

    #[inline]
    fn make_visible(&self, sequence: Sequence) {
        self.tree.raise_visible(sequence);
    }
}
