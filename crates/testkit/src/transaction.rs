//! Runs a transaction beside other commits, and works out exactly whether it must conflict.

use std::ops::{Bound, RangeBounds};
use std::time::SystemTime;

use fastrand::Rng;
use sealstone::{Db, ErrorKind, Keyspace, Transaction};

use crate::commit::Write;
use crate::model::time::NO_TIME;
use crate::model::{
    Bounds, Direction, Effects, Entries, Model, assert_same_entry, find_readable, overlap,
    random_bounds, random_key, random_keyspace,
};

/// One call inside a transaction.
#[derive(Clone, Debug)]
pub enum Call {
    /// A write.
    Write(Write),
    /// A point read.
    Get(Vec<u8>),
    /// A range scan that may stop early.
    Scan {
        /// The range.
        bounds: Bounds,
        /// The most entries to take.
        limit: usize,
        /// The end to take them from.
        direction: Direction,
    },
}

impl Call {
    /// A call and its keyspace.
    pub fn random(rng: &mut Rng) -> (&'static str, Self) {
        let call = match rng.u8(..10) {
            0..5 => Self::Write(Write::random(rng)),
            5..8 => Self::Get(random_key(rng)),
            _ => Self::Scan {
                bounds: random_bounds(rng),
                limit: [1, 2, 5, usize::MAX][rng.usize(..4)],
                direction: if rng.bool() { Direction::Backward } else { Direction::Forward },
            },
        };
        (random_keyspace(rng), call)
    }
}

/// An open transaction, and what it should see.
pub struct CheckedTransaction {
    transaction: Transaction,
    /// What the transaction should see, with its own writes.
    model: Model,
    /// The store's time when it began.
    time: SystemTime,
    /// Its own writes.
    own: Effects,
    /// The deadlines of the entries that it has read from the store.
    deadlines_read: Vec<SystemTime>,
    /// The ranges that it has read from the store, by keyspace.
    reads: Vec<(&'static str, Bounds)>,
    /// What others have written since it began.
    others: Vec<(&'static str, Bounds)>,
}

impl CheckedTransaction {
    /// `model` is what `db` holds at its time `now`.
    pub fn begin(db: &Db, model: &Model, now: SystemTime) -> Self {
        let transaction = db.transaction();
        if now != NO_TIME {
            let keyspace = transaction.keyspace(db.default_keyspace()).unwrap();
            assert_eq!(keyspace.time().unwrap(), now);
        }
        Self {
            transaction,
            model: model.clone(),
            time: now,
            own: Effects::default(),
            deadlines_read: Vec::new(),
            reads: Vec::new(),
            others: Vec::new(),
        }
    }

    /// Notes another commit.
    pub fn record_other_commit(&mut self, effects: &Effects) {
        let written =
            effects.list.iter().filter_map(|(name, effect)| Some((*name, effect.bounds()?)));
        self.others.extend(written);
    }

    /// Makes the call, and checks what it reads. `latest` is what `db` holds now.
    pub fn call(&mut self, db: &Db, latest: &Model, name: &'static str, call: Call) {
        let Some(keyspace) = find_readable(db, name).unwrap() else { return };
        let keyspace = self.transaction.keyspace(&keyspace).unwrap();
        let contents = self.model.0.entry(name.into()).or_default();
        match call {
            Call::Write(write) => {
                write.run(&keyspace, self.time).unwrap();
                // A keyspace's options are not part of a snapshot.
                if let Some(effect) = write.effect(&latest.contents(name).options, self.time) {
                    contents.apply(&effect);
                    contents.expire(self.time);
                    self.own.list.push((name, effect));
                }
            }
            Call::Get(key) => {
                let expected = contents.entries.get(&key).map(Vec::as_slice);
                assert_eq!(keyspace.get(&key).unwrap().as_deref(), expected);
                if !self.has_written(name, &key) {
                    self.record_read(name, Write::Delete(key).bounds());
                }
            }
            Call::Scan { bounds, limit, direction } => {
                let scanned = check_scan(&keyspace, &contents.entries, bounds, limit, direction);
                self.record_read(name, scanned);
            }
        }
    }

    /// Commits at the time `now`, and returns the writes unless it conflicted. It must do so exactly if it
    /// wrote, and read something that others wrote or that has expired since.
    pub fn commit(self, now: SystemTime) -> Option<Effects> {
        let was_overtaken = |(name, read): &(&str, Bounds)| {
            self.others.iter().any(|(other, written)| name == other && overlap(read, written))
        };
        let is_outdated = self.reads.iter().any(was_overtaken)
            || self.deadlines_read.iter().any(|deadline| *deadline <= now);
        let conflicts = is_outdated && !self.own.list.is_empty();
        let outcome = self.transaction.commit().map_err(|error| error.kind());
        assert_eq!(outcome, if conflicts { Err(ErrorKind::Conflict) } else { Ok(()) });
        (!conflicts).then_some(self.own)
    }

    fn record_read(&mut self, name: &'static str, bounds: Bounds) {
        for (key, deadline) in &self.model.contents(name).deadlines {
            if bounds.contains(key) && !self.has_written(name, key) {
                self.deadlines_read.push(*deadline);
            }
        }
        self.reads.push((name, bounds));
    }

    fn has_written(&self, name: &str, key: &Vec<u8>) -> bool {
        let own = self.own.list.iter().filter(|(other, _)| *other == name);
        own.filter_map(|(_, effect)| effect.bounds()).any(|bounds| bounds.contains(key))
    }
}

/// Checks a scan against `entries`. Returns the part of `bounds` that the scan has covered.
fn check_scan(
    keyspace: &Keyspace,
    entries: &Entries,
    bounds: Bounds,
    limit: usize,
    direction: Direction,
) -> Bounds {
    let mut scan = keyspace.range(bounds.clone());
    let mut expected = entries.iter().filter(|(key, _)| bounds.contains(*key));
    let mut last_key = Vec::new();
    for _ in 0..limit {
        let found = direction.next_of(&mut scan).map(Result::unwrap);
        assert_same_entry(found.as_ref(), direction.next_of(&mut expected));
        match found {
            Some((key, _)) => last_key = key.to_vec(),
            None => return bounds,
        }
    }

    match direction {
        Direction::Forward => (bounds.0, Bound::Included(last_key)),
        Direction::Backward => (Bound::Included(last_key), bounds.1),
    }
}
