//! The states that a store may be found in after a crash.

use std::time::SystemTime;

use sealstone::{ChangeCursor, Db, Durability};

use super::feed_history::{FeedHistory, SavedCursor};
use crate::commit::Commit;
use crate::feed::changes_of;
use crate::model::time::NO_TIME;
use crate::model::{Contents, Model};

/// What a crash has cost.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// The process ended. What it had handed to the operating system is still there.
    Process,
    /// The power was cut too. Only what was synced is sure to be there.
    Power,
}

pub struct History {
    /// The first state, and the one after each commit that changed something or may have. The next three
    /// fields are indexes into it.
    states: Vec<State>,
    /// The last state that is known to have happened.
    acknowledged: usize,
    /// The last state that must survive the end of the process.
    written: usize,
    /// The last state that must survive a power cut.
    synced: usize,
    pub has_commits: bool,
    /// No crash and no clock may take the store's time below this.
    lowest_time: SystemTime,
    /// The keyspace of an erasure that has failed. Its secret may be gone, whichever commits survive.
    pub failed_erasure: Option<&'static str>,
    pub feed: FeedHistory,
}

struct State {
    model: Model,
    /// What its commit has recorded, which is [`NO_TIME`] until the store has had a deadline.
    time: SystemTime,
}

impl History {
    pub fn new(model: Model) -> Self {
        Self {
            states: vec![State { model, time: NO_TIME }],
            acknowledged: 0,
            written: 0,
            synced: 0,
            has_commits: false,
            lowest_time: NO_TIME,
            failed_erasure: None,
            feed: FeedHistory::default(),
        }
    }

    /// Begins anew from `model`, which is durable.
    pub fn restart(&mut self, model: Model) {
        let time = self.states[self.acknowledged].time;
        *self = Self { has_commits: true, lowest_time: self.lowest_time, ..Self::new(model) };
        self.states[0].time = time;
    }

    /// Adds a commit that succeeded at the time `now`, or may have.
    pub fn push(&mut self, commit: &Commit, now: SystemTime) {
        self.has_commits = true;
        let last = &self.states[self.states.len() - 1];
        let mut model = last.model.at(now);
        let effects = commit.effects(&model, now);
        if effects.list.is_empty() {
            return;
        }
        model.apply(&effects);
        let records_time = last.time != NO_TIME || effects.bring_deadlines();
        self.states.push(State { model, time: if records_time { now } else { NO_TIME } });
        self.feed.commits.push(changes_of(&effects));
    }

    /// Notes that the latest commit has succeeded.
    pub fn acknowledge(&mut self, durability: Durability) {
        self.acknowledged = self.states.len() - 1;
        self.mark_durable(durability);
    }

    /// Notes that every acknowledged commit has reached `durability`.
    pub fn mark_durable(&mut self, durability: Durability) {
        if durability >= Durability::Os {
            self.written = self.acknowledged;
        }
        if durability >= Durability::Disk {
            self.synced = self.acknowledged;
        }
    }

    /// Notes that a heartbeat or the anchor covers `time`, if the store records its time yet.
    pub fn cover_time(&mut self, time: SystemTime) {
        if self.states[self.acknowledged].time != NO_TIME {
            self.lowest_time = self.lowest_time.max(time);
        }
    }

    /// The last deadline that a read of everything finds passed at the time `now`.
    pub fn latest_expiry(&self, now: SystemTime) -> Option<SystemTime> {
        self.states[self.acknowledged].model.deadlines().filter(|deadline| *deadline <= now).max()
    }

    /// Keeps a cursor that follows every acknowledged commit.
    pub fn save_cursor(&mut self, cursor: ChangeCursor) {
        self.feed.cursors.push(SavedCursor { cursor, position: self.acknowledged });
    }

    /// Whether a store that is still open may show `found` at the time `now`.
    pub fn may_serve(&self, found: &Model, now: SystemTime) -> bool {
        self.states[self.acknowledged..].iter().any(|state| state.model.at(now) == *found)
    }

    /// Panics unless `db`, whose time is `now`, may hold what it does after `loss`. Returns that, and
    /// how many commits have survived.
    pub fn assert_recovered(&self, db: &Db, now: SystemTime, loss: Loss) -> (Model, usize) {
        assert!(now >= self.lowest_time, "the store's time has fallen");
        let found = Model::read(db).unwrap();
        let unreadable = self.failed_erasure.filter(|name| found.contents(name).is_erased);
        let is_found = |state: &State| {
            let mut expected = state.model.at(now);
            if let Some(contents) = unreadable.and_then(|name| expected.0.get_mut(name)) {
                *contents = Contents::erased();
            }
            state.time <= now && expected == found
        };
        let position = match self.feed.count_commits(db) {
            Some(count) => self.states.get(count).is_some_and(is_found).then_some(count),
            None => self.states.iter().rposition(is_found),
        };
        let position =
            position.expect("the store holds no prefix of its commits, or not its feed's");

        let oldest = match loss {
            Loss::Process => self.written,
            Loss::Power => self.synced,
        };
        assert!(position >= oldest, "only {position} of {oldest} durable commits survived");
        self.feed.check(db, position, unreadable);
        (found, position)
    }

    /// Forgets the commits after the first `survived`. The cursors that follow those must stay refused.
    pub fn truncate(&mut self, survived: usize) {
        self.states.truncate(survived + 1);
        self.feed.truncate(survived);
        self.acknowledge(Durability::Disk);
    }
}
