//! Fills a store with random commits, and keeps what its reads and its feed must then give.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use sealstone::{ChangeCursor, Db, Result};

use crate::commit::{Commit, Kind, Write};
use crate::fakes::ManualClock;
use crate::features::Features;
use crate::feed::{FeedLog, FeedRead, changes_of};
use crate::model::time::{Lifetime, NO_TIME};
use crate::model::{ERASABLE_KEYSPACES, Model, random_key, random_value};

/// The commits that have been made in one store. Its clock must not go back while they are made.
#[derive(Clone, Default)]
pub struct Journal {
    /// What the store holds.
    pub model: Model,
    /// The position before the first commit, if the store has a feed.
    pub first_cursor: Option<ChangeCursor>,
    log: FeedLog,
    /// `None` for a plain store.
    clock: Option<ManualClock>,
}

impl Journal {
    /// For a store that has these `features`, or else for a plain one.
    pub fn begin(db: &Db, features: Option<&Features>) -> Self {
        let has_feed = features.is_some_and(Features::has_feed);
        Self {
            model: Model::read(db).unwrap(),
            first_cursor: has_feed.then(|| db.change_cursor().unwrap()),
            log: FeedLog::default(),
            clock: features.map(|features| features.clock.clone()),
        }
    }

    /// Makes the commit.
    pub fn commit(&mut self, db: &Db, commit: &Commit) {
        let now = self.now();
        commit.run_at(db, now).unwrap();
        let effects = commit.effects(&self.model, now);
        self.log.push(changes_of(&effects));
        self.model.apply(&effects);
        self.model.expire(now);
    }

    /// Makes a random commit. With a clock, a second may pass first.
    pub fn commit_random(&mut self, db: &Db, rng: &mut Rng) {
        if self.clock.is_none() {
            return self.commit(db, &Commit::random(rng));
        }
        self.pass_time(Duration::from_secs(rng.u64(..2)));
        self.commit(db, &Commit::random_with_all_features(rng));
    }

    /// Creates the erasable keyspaces, and gives each entries that will expire and some that will not.
    pub fn fill_erasable_keyspaces(&mut self, db: &Db, rng: &mut Rng) {
        for name in ERASABLE_KEYSPACES {
            self.commit(db, &Commit::random_set(rng, name));
            let lifetimes = [Lifetime::Forever, Lifetime::For(Duration::from_secs(3))].repeat(2);
            let put =
                |lifetime| (name, Write::PutExpiring(random_key(rng), random_value(rng), lifetime));
            let writes = lifetimes.into_iter().map(put).collect();
            self.commit(db, &Commit { kind: Kind::Batch, writes, durability: None });
        }
    }

    /// Moves the clock forward, if there is one.
    pub fn pass_time(&mut self, duration: Duration) {
        if let Some(clock) = &self.clock {
            clock.advance(duration);
            self.model.expire(clock.get());
        }
    }

    /// Panics unless `db` gives the right entries and the right commits, up to an error.
    pub fn check(&self, db: &Db) -> Result<()> {
        let has_entries = Model::read(db).map(|found| assert_eq!(found, self.model));
        self.check_feed(db).and(has_entries)
    }

    /// Like [`Journal::check`], for the feed alone.
    pub fn check_feed(&self, db: &Db) -> Result<()> {
        let Some(cursor) = &self.first_cursor else { return Ok(()) };
        FeedRead::after(db, cursor).check(&self.log)
    }

    fn now(&self) -> SystemTime {
        self.clock.as_ref().map_or(NO_TIME, ManualClock::get)
    }
}
