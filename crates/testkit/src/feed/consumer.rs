//! A consumer of the change feed that compares each commit with the one that was made.

use sealstone::{ChangeCursor, ChangeKind, Changes, DEFAULT_KEYSPACE, Db, ErrorKind, Result};

use super::filter::Filter;
use super::log::{Change, FeedLog, changes_yielded};
use crate::model::{KEYSPACES, Model};

const FILTERS: [Filter; Consumer::COUNT] = [
    Filter { keyspace: None, prefix: b"" },
    Filter { keyspace: None, prefix: b"a" },
    Filter { keyspace: Some(KEYSPACES[2]), prefix: b"" },
    Filter { keyspace: Some(DEFAULT_KEYSPACE), prefix: b"\xff" },
];

/// It saves its cursor as text after each commit, and so can be stopped at any time.
pub struct Consumer {
    filter: Filter,
    saved_cursor: String,
    /// `None` while it is stopped.
    feed: Option<Changes>,
    /// The commits after the saved cursor, before they are filtered.
    pending: FeedLog,
    may_lag: bool,
    /// How many commits it has been given.
    pub commits: usize,
    /// How often it has had to start over from a snapshot.
    pub lags: usize,
}

impl Consumer {
    /// How many different filters there are.
    pub const COUNT: usize = 4;

    /// One for each filter, at the last commit of `db`.
    pub fn with_each_filter(db: &Db, may_lag: bool) -> Vec<Self> {
        let new = |filter| Self {
            filter,
            saved_cursor: db.change_cursor().unwrap().to_string(),
            feed: None,
            pending: FeedLog::default(),
            may_lag,
            commits: 0,
            lags: 0,
        };
        FILTERS.map(new).into()
    }

    /// Notes a commit that has been made.
    pub fn expect(&mut self, changes: &[Change]) {
        if changes.iter().any(|change| change.kind == ChangeKind::EraseKeyspace) {
            // A running feed may or may not have read ahead while the secret was still there.
            self.stop();
        }
        self.pending.push(changes.to_vec());
    }

    /// Drops the feed. The next read starts from the saved cursor.
    pub fn stop(&mut self) {
        self.feed = None;
    }

    /// Takes up to `limit` commits from `db`, which holds `model`.
    pub fn consume(&mut self, db: &Db, model: &Model, limit: usize) {
        match self.take(db, limit) {
            Err(error) if error.kind() == ErrorKind::Lagged && self.may_lag => {
                self.start_over(db, model)
            }
            outcome => outcome.unwrap(),
        }
    }

    fn take(&mut self, db: &Db, limit: usize) -> Result<()> {
        let mut feed = match self.feed.take() {
            Some(feed) => feed,
            None => self.filter.attach(db.changes(&self.cursor())?),
        };
        for _ in 0..limit {
            let commit = feed.next_ready()?;
            let found = commit.as_ref().map(changes_yielded);
            assert_eq!(found, self.next_expected(), "with {:?}", self.filter);
            let Some(commit) = commit else {
                self.saved_cursor = feed.cursor().to_string();
                break;
            };
            self.saved_cursor = commit.cursor().to_string();
            self.commits += 1;
        }
        self.feed = Some(feed);
        Ok(())
    }

    fn next_expected(&mut self) -> Option<Vec<Change>> {
        loop {
            let changes = self.filter.apply(self.pending.0.pop_front()?);
            if !changes.is_empty() {
                return Some(changes);
            }
        }
    }

    /// Does what `Lagged` advises: copies a snapshot, and follows from its cursor.
    fn start_over(&mut self, db: &Db, model: &Model) {
        let oldest = db.oldest_change_cursor().unwrap();
        assert!(self.cursor().sequence() < oldest.sequence(), "the next commit is retained");
        let snapshot = db.snapshot();
        let copy = Model::read_through(db, |keyspace| snapshot.keyspace(&keyspace)).unwrap();
        assert_eq!(copy, *model);
        self.saved_cursor = snapshot.change_cursor().unwrap().to_string();
        self.pending = FeedLog::default();
        self.lags += 1;
    }

    fn cursor(&self) -> ChangeCursor {
        self.saved_cursor.parse().unwrap()
    }
}
