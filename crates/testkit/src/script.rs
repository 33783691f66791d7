//! Runs steps against a store and against the model, and panics where they differ.

use std::collections::VecDeque;
use std::ops::RangeBounds;

use fastrand::Rng;
use sealstone::{Builder, Db, ErrorKind, Heartbeat, Iter, Snapshot, Storage};

use crate::key;
use crate::model::{Bounds, Commit, Model, random_bounds, random_key, read_all};

const MOST_HELD: usize = 4;

/// One thing to do. Every read is also made through each snapshot that is held.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the variants are named after the calls that they make")]
pub enum Step {
    Commit(Commit),
    /// Commits with a requirement on `key` that holds, or that does not.
    Require {
        commit: Commit,
        key: Vec<u8>,
        holds: bool,
    },
    Get(Vec<u8>),
    /// The bits of `turns` choose the end that each entry is taken from.
    Range {
        bounds: Bounds,
        turns: u64,
    },
    Prefix {
        prefix: Vec<u8>,
        turns: u64,
    },
    TakeSnapshot,
    DropSnapshot(usize),
    /// Starts an iterator that is read only much later.
    HoldIterator {
        turns: u64,
    },
    Sync,
    Flush,
    Compact,
    Verify,
    Reopen {
        read_only_first: bool,
    },
}

impl Step {
    /// Mostly commits and reads.
    pub fn random(rng: &mut Rng) -> Self {
        let turns = [0, u64::MAX, rng.u64(..)][rng.usize(..3)];
        match rng.u16(..1000) {
            0..550 => Self::Commit(Commit::random(rng)),
            550..600 => Self::Require {
                commit: Commit::random(rng),
                key: random_key(rng),
                holds: rng.bool(),
            },
            600..820 => Self::Get(random_key(rng)),
            820..890 => Self::Range { bounds: random_bounds(rng), turns },
            890..920 => Self::Prefix { prefix: random_key(rng), turns },
            920..940 => Self::TakeSnapshot,
            940..960 => Self::DropSnapshot(rng.usize(..MOST_HELD)),
            960..968 => Self::HoldIterator { turns },
            968..974 => Self::Sync,
            974..988 => Self::Flush,
            988..992 => Self::Compact,
            992..995 => Self::Verify,
            _ => Self::Reopen { read_only_first: rng.bool() },
        }
    }
}

/// Runs `steps` on a new store in `storage`, and returns what it holds in the end.
pub fn run(
    builder: &Builder,
    storage: impl Storage + Clone,
    steps: impl IntoIterator<Item = Step>,
) -> Model {
    let open = |heartbeat: Option<&Heartbeat>, read_only| {
        let builder =
            heartbeat.into_iter().cloned().fold(builder.clone(), Builder::expect_heartbeat);
        builder.read_only(read_only).open_storage(storage.clone(), &key()).unwrap()
    };
    let mut session = Session::new(open(None, false), Model::new());
    for step in steps.into_iter().chain([Step::Reopen { read_only_first: true }]) {
        let Step::Reopen { read_only_first } = step else {
            session.step(step);
            continue;
        };
        let heartbeat = session.db.heartbeat().unwrap();
        let model = session.end();
        if read_only_first {
            Session::new(open(Some(&heartbeat), true), model.clone()).end();
        }
        session = Session::new(open(Some(&heartbeat), false), model);
    }
    session.db.verify().unwrap();
    session.end()
}

struct Session {
    db: Db,
    model: Model,
    snapshots: VecDeque<(Snapshot, Model)>,
    iterators: VecDeque<(Iter, Model, u64)>,
}

impl Session {
    fn new(db: Db, model: Model) -> Self {
        Self { db, model, snapshots: VecDeque::new(), iterators: VecDeque::new() }
    }

    fn step(&mut self, step: Step) {
        let Self { db, model, snapshots, iterators } = self;
        match step {
            Step::Commit(commit) => {
                commit.run(db).unwrap();
                commit.apply(model);
            }
            Step::Require { commit, key, holds } => {
                let mut batch = commit.batch(db);
                match (model.get(&key), holds) {
                    (Some(value), true) => batch.require_value(&key, value),
                    (Some(value), false) if value.len() % 2 == 0 => {
                        batch.require_value(&key, "other")
                    }
                    (None, false) => batch.require_value(&key, ""),
                    _ => batch.require_absent(&key),
                };
                let expected = if holds { Ok(()) } else { Err(ErrorKind::Conflict) };
                assert_eq!(batch.commit().map_err(|error| error.kind()), expected);
                if holds {
                    commit.apply(model);
                }
            }
            Step::Get(key) => {
                let older = snapshots.iter().map(|(snapshot, model)| (snapshot.get(&key), model));
                for (found, model) in older.chain([(db.get(&key), &*model)]) {
                    assert_eq!(
                        found.unwrap().as_deref(),
                        model.get(&key).map(Vec::as_slice),
                        "{key:?}"
                    );
                }
            }
            Step::Range { bounds, turns } => {
                let older = snapshots
                    .iter()
                    .map(|(snapshot, model)| (snapshot.range(bounds.clone()), model));
                for (entries, model) in older.chain([(db.range(bounds.clone()), &*model)]) {
                    compare(entries, model, |key| bounds.contains(key), turns);
                }
            }
            Step::Prefix { prefix, turns } => {
                let older =
                    snapshots.iter().map(|(snapshot, model)| (snapshot.prefix(&prefix), model));
                for (entries, model) in older.chain([(db.prefix(&prefix), &*model)]) {
                    compare(entries, model, |key| key.starts_with(&prefix), turns);
                }
            }
            Step::TakeSnapshot => {
                snapshots.truncate(MOST_HELD - 1);
                snapshots.push_back((db.snapshot(), model.clone()));
            }
            Step::DropSnapshot(index) => {
                snapshots.remove(index).into_iter().for_each(check_snapshot)
            }
            Step::HoldIterator { turns } => {
                iterators.push_back((db.iter(), model.clone(), turns));
                let surplus = iterators.len().saturating_sub(MOST_HELD);
                iterators.drain(..surplus).for_each(check_iterator);
            }
            Step::Sync => db.sync().unwrap(),
            Step::Flush => db.flush().unwrap(),
            Step::Compact => db.compact().unwrap(),
            Step::Verify => db.verify().unwrap(),
            Step::Reopen { .. } => unreachable!("a session ends before it"),
        }
    }

    fn end(self) -> Model {
        self.snapshots.into_iter().for_each(check_snapshot);
        self.iterators.into_iter().for_each(check_iterator);
        assert_eq!(read_all(self.db.iter()).unwrap(), self.model);
        self.db.close().unwrap();
        self.model
    }
}

fn check_snapshot((snapshot, model): (Snapshot, Model)) {
    assert_eq!(read_all(snapshot.iter()).unwrap(), model);
}

fn check_iterator((entries, model, turns): (Iter, Model, u64)) {
    compare(entries, &model, |_| true, turns);
}

fn compare(mut entries: Iter, model: &Model, is_wanted: impl Fn(&Vec<u8>) -> bool, mut turns: u64) {
    let mut expected = model.iter().filter(|(key, _)| is_wanted(key));
    loop {
        turns = turns.rotate_right(1);
        let (found, wanted) = match turns % 2 {
            0 => (entries.next(), expected.next()),
            _ => (entries.next_back(), expected.next_back()),
        };
        let found = found.map(Result::unwrap);
        assert_eq!(
            found.as_ref().map(|(k, v)| (&k[..], &v[..])),
            wanted.map(|(k, v)| (&k[..], &v[..]))
        );
        if wanted.is_none() {
            return assert!(entries.next().is_none() && entries.next_back().is_none());
        }
    }
}
