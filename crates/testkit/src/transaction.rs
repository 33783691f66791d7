//! Runs a transaction beside other commits, and works out exactly whether it must conflict.

use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use sealstone::{Db, ErrorKind, Keyspace, Transaction};

use crate::commit::{Commit, Kind, Write};
use crate::model::{
    Bounds, Direction, Entries, Model, assert_same_entry, holds_any_key, overlap, random_bounds,
    random_key, random_keyspace,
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
    /// Its own writes.
    own: Commit,
    /// The ranges that it has read from the store, by keyspace.
    reads: Vec<(&'static str, Bounds)>,
    /// What others have written since it began.
    others: Vec<(&'static str, Bounds)>,
}

impl CheckedTransaction {
    /// `model` is what `db` holds.
    pub fn begin(db: &Db, model: &Model) -> Self {
        let own = Commit { kind: Kind::Transaction, writes: Vec::new(), durability: None };
        Self {
            transaction: db.transaction(),
            model: model.clone(),
            own,
            reads: Vec::new(),
            others: Vec::new(),
        }
    }

    /// Notes another commit, made on a store that then held `model`.
    pub fn record_other_commit(&mut self, commit: &Commit, model: &Model) {
        let made = commit.effects(model).into_iter();
        self.others.extend(made.map(|(name, write)| (name, write.bounds())));
    }

    /// Makes the call, and checks what it reads.
    pub fn call(&mut self, db: &Db, name: &'static str, call: Call) {
        let Some(keyspace) = db.find_keyspace(name).unwrap() else { return };
        let keyspace = self.transaction.keyspace(&keyspace).unwrap();
        let entries = self.model.0.entry(name.into()).or_default();
        match call {
            Call::Write(write) => {
                write.run(&keyspace).unwrap();
                write.apply(entries);
                self.own.writes.push((name, write));
            }
            Call::Get(key) => {
                assert_eq!(
                    keyspace.get(&key).unwrap().as_deref(),
                    entries.get(&key).map(Vec::as_slice)
                );
                let mut own = self.own.writes.iter();
                if !own.any(|(other, write)| *other == name && write.bounds().contains(&key)) {
                    self.reads.push((name, Write::Delete(key).bounds()));
                }
            }
            Call::Scan { bounds, limit, direction } => {
                let scanned = check_scan(&keyspace, entries, bounds, limit, direction);
                self.reads.push((name, scanned));
            }
        }
    }

    /// Commits, and returns the writes unless it conflicted. It must do so exactly if it wrote, and
    /// read something that others wrote.
    pub fn commit(self) -> Option<Commit> {
        let was_overtaken = |(name, read): &(&str, Bounds)| {
            self.others.iter().any(|(other, written)| name == other && overlap(read, written))
        };
        let has_writes = self.own.writes.iter().any(|(_, write)| holds_any_key(&write.bounds()));
        let conflicts = has_writes && self.reads.iter().any(was_overtaken);
        let outcome = self.transaction.commit().map_err(|error| error.kind());
        assert_eq!(outcome, if conflicts { Err(ErrorKind::Conflict) } else { Ok(()) });
        (!conflicts).then_some(self.own)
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
