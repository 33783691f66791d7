//! What the change feed may yield after a crash, and which cursors it must refuse.

use sealstone::{ChangeCursor, Db, ErrorKind};

use crate::assertions::refusal;
use crate::feed::{Change, FeedLog, FeedRead};

/// It checks nothing until it has a cursor.
#[derive(Default)]
pub struct FeedHistory {
    /// The commits that succeeded or may have.
    pub commits: Vec<Vec<Change>>,
    /// The first is before every commit, and no crash can lose what precedes it.
    pub cursors: Vec<SavedCursor>,
    /// Those that follow a commit which a crash has lost.
    lost_cursors: Vec<ChangeCursor>,
    /// Commits that a flush has saved, after their WAL met a full disk, are in no log.
    pub may_lag: bool,
}

pub struct SavedCursor {
    pub cursor: ChangeCursor,
    /// How many commits precede it.
    pub position: usize,
}

impl FeedHistory {
    /// Forgets the commits after the first `survived`.
    pub fn truncate(&mut self, survived: usize) {
        self.commits.truncate(survived);
        // Whether a cursor just after the last of them has lost a tick is not known.
        let first_doubtful = self.cursors.partition_point(|saved| saved.position < survived).max(1);
        for saved in self.cursors.split_off(first_doubtful.min(self.cursors.len())) {
            if saved.position > survived {
                self.lost_cursors.push(saved.cursor);
            }
        }
    }

    /// How many commits the feed of `db` has, if it gives all of them.
    pub fn count_commits(&self, db: &Db) -> Option<usize> {
        let read = FeedRead::after(db, &self.cursors.first()?.cursor);
        read.outcome.ok().map(|()| read.log.0.len())
    }

    /// Panics unless each cursor gives the commits between it and the last that has `survived`, or is
    /// refused because it follows one that has not. `unreadable` is a keyspace whose secret is gone.
    pub fn check(&self, db: &Db, survived: usize, unreadable: Option<&str>) {
        let mut log = FeedLog::default();
        for commit in &self.commits[..survived] {
            log.push(commit.clone());
        }
        if let Some(name) = unreadable {
            log.conceal(name);
        }

        for cursor in &self.lost_cursors {
            assert_eq!(refusal(db.changes(cursor)), ErrorKind::Rollback);
        }
        let mut last_sequence = 0;
        for (index, SavedCursor { cursor, position }) in self.cursors.iter().enumerate() {
            if *position > survived {
                assert_eq!(refusal(db.changes(cursor)), ErrorKind::Rollback);
                continue;
            }
            let read = FeedRead::after(db, cursor);
            if index == 0 {
                last_sequence = read.last_sequence;
            }
            let expected = FeedLog(log.0.range(position..).cloned().collect());
            let Err(error) = read.check(&expected) else { continue };
            // A tick takes a sequence too, and can be lost without any commit.
            let may_follow_lost_tick = *position == survived && cursor.sequence() > last_sequence;
            let is_allowed = match error.kind() {
                ErrorKind::Lagged => self.may_lag,
                ErrorKind::Rollback => may_follow_lost_tick,
                _ => false,
            };
            assert!(is_allowed, "after {position} of {survived} commits: {error:?}");
        }
    }
}
