//! A transaction beside other commits, and an exact account of whether it must conflict.

use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use sealstone::{Db, ErrorKind, Transaction};

use crate::commit::{Commit, Kind, Write};
use crate::model::{Bounds, Model, random_bounds, random_key, random_keyspace};

/// One call inside a transaction.
#[derive(Clone, Debug)]
pub enum Call {
    /// A write.
    Write(Write),
    /// A point read.
    Get(Vec<u8>),
    /// Takes up to this many entries from the front of the range, or from the back.
    Scan(Bounds, usize, bool),
}

impl Call {
    /// A call and its keyspace.
    pub fn random(rng: &mut Rng) -> (&'static str, Self) {
        let call = match rng.u8(..10) {
            0..5 => Self::Write(Write::random(rng)),
            5..8 => Self::Get(random_key(rng)),
            _ => Self::Scan(random_bounds(rng), [1, 2, 5, usize::MAX][rng.usize(..4)], rng.bool()),
        };
        (random_keyspace(rng), call)
    }
}

/// An open transaction, and what it should see.
pub struct Watched {
    transaction: Transaction,
    model: Model,
    own: Commit,
    reads: Vec<(&'static str, Bounds)>,
    /// What others have written since it began.
    others: Vec<(&'static str, Bounds)>,
}

impl Watched {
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
    pub fn witness(&mut self, commit: &Commit, model: &Model) {
        let made = commit.writes.iter().filter(|(name, _)| model.0.contains_key(*name));
        self.others.extend(made.map(|(name, write)| (*name, write.bounds())));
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
            Call::Scan(mut bounds, count, backward) => {
                let mut expected: Vec<_> =
                    entries.iter().filter(|(key, _)| bounds.contains(*key)).collect();
                let scan = keyspace.range(bounds.clone()).map(Result::unwrap);
                let found: Vec<_> = if backward {
                    scan.rev().take(count).collect()
                } else {
                    scan.take(count).collect()
                };
                if backward {
                    expected.reverse();
                }
                let expected = expected.into_iter().take(count).map(|(k, v)| (&k[..], &v[..]));
                assert!(found.iter().map(|(k, v)| (&k[..], &v[..])).eq(expected));
                if let Some((last, _)) = found.get(count - 1) {
                    *(if backward { &mut bounds.0 } else { &mut bounds.1 }) =
                        Bound::Included(last.to_vec());
                }
                self.reads.push((name, bounds));
            }
        }
    }

    /// Commits, and returns the writes unless it conflicted. It must do so exactly if it wrote, and
    /// read something that others wrote.
    pub fn commit(self) -> Option<Commit> {
        let was_overtaken = |(name, read): &(&str, Bounds)| {
            self.others.iter().any(|(other, written)| name == other && overlap(read, written))
        };
        let writes =
            self.own.writes.iter().any(|(_, write)| overlap(&write.bounds(), &write.bounds()));
        let conflicts = writes && self.reads.iter().any(was_overtaken);
        let outcome = self.transaction.commit().map_err(|error| error.kind());
        assert_eq!(outcome, if conflicts { Err(ErrorKind::Conflict) } else { Ok(()) });
        (!conflicts).then_some(self.own)
    }
}

/// Whether some key is in both. If one is, the later of their first keys is.
pub fn overlap(a: &Bounds, b: &Bounds) -> bool {
    let first = |bounds: &Bounds| match &bounds.0 {
        Bound::Included(key) => key.clone(),
        Bound::Excluded(key) => [key, &[0][..]].concat(),
        Bound::Unbounded => Vec::new(),
    };
    let key = first(a).max(first(b));
    a.contains(&key) && b.contains(&key)
}
