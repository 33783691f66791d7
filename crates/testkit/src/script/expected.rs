//! What a script expects of its store from one open to the next: its entries, its time and its feed.

use std::time::SystemTime;

use sealstone::Db;

use crate::fakes::ManualClock;
use crate::features::Features;
use crate::feed::{Consumer, changes_of};
use crate::model::time::{NO_TIME, Offset};
use crate::model::{Effects, Model};

pub struct Expected {
    /// What the store holds at `now`.
    pub model: Model,
    /// The same, with the entries that have expired and were not written or deleted since.
    pub with_expired: Model,
    /// The highest that the clock has been. The store may have yet to read it.
    pub now: SystemTime,
    pub consumers: Vec<Consumer>,
    /// `None` for a plain store.
    clock: Option<ManualClock>,
    /// Only then does the store's time outlast a close.
    has_had_deadline: bool,
}

impl Expected {
    /// For a store that has just been created.
    pub fn new(db: &Db, features: Option<&Features>) -> Self {
        let mut model = Model::default();
        let options = &mut model.0.values_mut().next().unwrap().options;
        options.default_ttl = db.default_keyspace().options().unwrap().default_ttl;
        let has_had_deadline = options.default_ttl.is_some();

        let clock = features.map(|features| features.clock.clone());
        let consumers = match features.filter(|features| features.has_feed()) {
            Some(features) => Consumer::with_each_filter(db, !features.retains_all()),
            None => Vec::new(),
        };
        let now = clock.as_ref().map_or(NO_TIME, ManualClock::get);
        Self { with_expired: model.clone(), model, now, consumers, clock, has_had_deadline }
    }

    /// For a backup that is made now, and opened.
    pub fn of_backup(&self) -> Self {
        let mut copy = Self {
            model: self.model.clone(),
            with_expired: self.with_expired.clone(),
            consumers: Vec::new(),
            clock: self.clock.clone(),
            ..*self
        };
        copy.note_close();
        copy
    }

    pub fn apply(&mut self, effects: &Effects) {
        self.model.apply(effects);
        self.model.expire(self.now);
        self.with_expired.apply(effects);
        self.has_had_deadline |= effects.bring_deadlines();
        let changes = changes_of(effects);
        for consumer in &mut self.consumers {
            consumer.expect(&changes);
        }
    }

    /// After a move forward, each call must read the clock by itself. A reading is forced only before a
    /// move back, since otherwise the store may or may not have seen the clock at its highest.
    pub fn move_clock(&mut self, db: &Db, jump: Offset) {
        let clock = self.clock.clone().expect("the script has a clock");
        if jump.0 < 0 && clock.get() == self.now {
            self.check_time(db);
        }
        clock.set(jump.from(clock.get()));
        self.now = self.now.max(clock.get());
        self.model.expire(self.now);
    }

    pub fn check_time(&self, db: &Db) {
        if self.clock.is_some() {
            assert_eq!(db.time().unwrap(), self.now);
        }
    }

    pub fn note_close(&mut self) {
        for consumer in &mut self.consumers {
            consumer.stop();
        }
        if let Some(clock) = &self.clock
            && !self.has_had_deadline
        {
            self.now = clock.get();
        }
    }

    /// Takes on what `db` holds after `reset_time`. An entry that had expired may or may not have been
    /// compacted away, but nothing else may have changed.
    pub fn adopt_reset(&mut self, db: &Db) {
        self.now = self.clock.as_ref().expect("the script has a clock").get();
        let found = Model::read(db).unwrap();
        let at_most = self.with_expired.at(self.now);
        assert!(found.0.keys().eq(self.model.0.keys()));
        for (name, contents) in &found.0 {
            for key in contents.entries.keys().chain(self.model.of(name).keys()) {
                assert_eq!(contents.get(key), at_most.contents(name).get(key), "{key:?}");
            }
        }
        self.model = found;
    }
}
