//! Commits the open writes, and lets out or fails what has waited for them.

use std::sync::Arc;

use sealstone::{Db, Durability, Error, Result};

use super::executor::Executor;
use super::workers::catch_panic;
use crate::resp::failure_text;
use crate::state::LOG_TARGET;
use crate::store::WriteSet;

struct Commit {
    writes: Arc<WriteSet>,
    db: Db,
    /// Whether the anchor must be asked, since no anchored write does that.
    must_confirm: bool,
}

impl Commit {
    fn run(&self) -> Result<()> {
        catch_panic(|| {
            if !self.writes.is_empty() {
                self.writes.commit(&self.db)?;
            }
            if self.must_confirm { self.db.confirm_fresh() } else { Ok(()) }
        })
    }
}

impl Executor {
    /// Ends the commit that is under way, if it has finished, and begins the next if anything waits for one.
    pub fn advance_commits(&mut self) {
        self.collect_commit();
        let is_wanted =
            self.shared.data.view.has_open_writes() || self.shared.clients.wait_for_open_commit();
        if is_wanted && !self.is_committing {
            self.begin_commit();
        }
    }

    pub fn collect_commit(&mut self) {
        if let Some(outcome) = self.committer.take_result() {
            self.end_commit(outcome);
        }
    }

    /// Returns once no write is uncommitted. No client may be borrowed.
    pub fn commit_all(&mut self) {
        self.wait_for_commit();
        self.advance_commits();
        self.wait_for_commit();
    }

    /// Keeps the open writes within their limit. No client may be borrowed.
    #[inline]
    pub(super) fn commit_if_full(&mut self) {
        if self.shared.data.view.is_full() {
            self.advance_commits();
            self.shared.data.view.are_writes_paused |= self.shared.data.view.is_full();
        }
    }

    fn wait_for_commit(&mut self) {
        if self.is_committing {
            let outcome = self.committer.wait_for_result();
            self.end_commit(outcome);
        }
    }

    fn begin_commit(&mut self) {
        let shared = &mut self.shared;
        let writes = shared.data.view.begin_commit();
        shared.clients.begin_commit();
        let confirms_reads = shared.confirms_reads();
        if writes.is_empty() && !confirms_reads {
            return self.end_commit(Ok(()));
        }

        let db = match shared.data.view.source().db() {
            Ok(db) => db,
            Err(error) => return self.end_commit(Err(error)),
        };
        if !writes.is_empty() {
            shared.server.counters.commits.increment();
        }
        let is_anchored = !writes.is_empty() && db.durability().ok() == Some(Durability::Anchored);
        let commit = Arc::new(Commit { writes, db, must_confirm: confirms_reads && !is_anchored });

        // Handing over costs more than a write to the system. While the disk syncs, more clients gather for the
        // next commit than if they were let in one by one.
        let waits_for_anchor = is_anchored || commit.must_confirm;
        let handed_over = commit.clone();
        self.is_committing =
            waits_for_anchor && self.committer.submit(move || handed_over.run()).is_ok();
        if !self.is_committing {
            self.end_commit(commit.run());
        }
    }

    fn end_commit(&mut self, outcome: Result<()>) {
        self.is_committing = false;
        self.has_last_commit_failed = outcome.is_err();
        match outcome {
            Ok(()) => {
                self.shared.data.view.end_commit();
                self.shared.clients.end_commit();
            }
            Err(error) => self.fail_commits(&error),
        }
    }

    #[cold]
    fn fail_commits(&mut self, error: &Error) {
        let shared = &mut self.shared;
        shared.data.view.discard_uncommitted_writes();
        let error_count = shared.clients.fail_commits(&failure_text(error));
        shared.server.counters.error_replies.add(error_count as u64);
        // A client may have blocked because of a write that is now undone.
        shared.blocked.note_change_to_all();

        shared.server.report(error);
        let count = shared.server.counters.failed_commits.increment();
        if count.is_power_of_two() {
            tracing::warn!(target: LOG_TARGET, count, %error, "a commit has failed");
        }
    }
}
