//! Runs steps against a store and against the model, and panics where they differ.

use std::collections::VecDeque;
use std::ops::RangeBounds;

use fastrand::Rng;
use sealstone::{
    Builder, Db, ErrorKind, Heartbeat, Iter, Keyspace, MemoryStorage, Snapshot, Storage,
};

use crate::commit::{Commit, Kind};
use crate::key;
use crate::model::{
    Bounds, Entries, KEYSPACES, Model, compare, random_bounds, random_key, random_keyspace,
    read_all,
};
use crate::transaction::{Call, Watched};

const MOST_HELD: usize = 4;

/// One thing to do. Every read is also made through each snapshot that is held.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the variants are named after the calls that they make")]
pub enum Step {
    Commit(Commit),
    /// Commits a batch with a requirement on `key` that holds, or that does not.
    Require {
        commit: Commit,
        keyspace: &'static str,
        key: Vec<u8>,
        holds: bool,
    },
    Get(&'static str, Vec<Vec<u8>>),
    /// The bits of `turns` choose the end that each entry is taken from.
    Range {
        keyspace: &'static str,
        bounds: Bounds,
        turns: u64,
    },
    Prefix {
        keyspace: &'static str,
        prefix: Vec<u8>,
        turns: u64,
    },
    /// Takes a digest if the keyspace gives proofs, and proves the range under all that are held.
    Prove {
        keyspace: &'static str,
        bounds: Bounds,
        page_bytes: usize,
    },
    /// Begins a transaction unless one is open.
    InTransaction(&'static str, Call),
    CommitTransaction,
    TakeSnapshot,
    DropSnapshot(usize),
    /// Starts an iterator that is read only much later.
    HoldIterator {
        keyspace: &'static str,
        turns: u64,
    },
    Sync,
    Flush,
    Compact,
    Verify,
    /// Always to the same place, which is then opened, writable or not.
    Backup {
        read_only: bool,
    },
    Reopen {
        read_only_first: bool,
    },
}

impl Step {
    /// Mostly commits and reads.
    pub fn random(rng: &mut Rng) -> Self {
        let (keyspace, turns) = (random_keyspace(rng), [0, u64::MAX, rng.u64(..)][rng.usize(..3)]);
        match rng.u16(..1000) {
            0..480 => Self::Commit(Commit::random(rng)),
            480..520 => Self::Require {
                commit: Commit::random_batch(rng),
                keyspace,
                key: random_key(rng),
                holds: rng.bool(),
            },
            520..630 => {
                let (keyspace, call) = Call::random(rng);
                Self::InTransaction(keyspace, call)
            }
            630..650 => Self::CommitTransaction,
            650..700 => {
                Self::Prove { keyspace, bounds: random_bounds(rng), page_bytes: 1 << rng.u8(8..16) }
            }
            700..816 => Self::Get(keyspace, (0..rng.u8(1..4)).map(|_| random_key(rng)).collect()),
            816..886 => Self::Range { keyspace, bounds: random_bounds(rng), turns },
            886..916 => Self::Prefix { keyspace, prefix: random_key(rng), turns },
            916..920 => Self::Backup { read_only: rng.bool() },
            920..940 => Self::TakeSnapshot,
            940..960 => Self::DropSnapshot(rng.usize(..MOST_HELD)),
            960..968 => Self::HoldIterator { keyspace, turns },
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
    run_with(builder, |builder| builder.open_storage(storage.clone(), &key()).unwrap(), steps)
}

/// The same on the store that `open` opens.
pub fn run_with(
    builder: &Builder,
    open: impl Fn(Builder) -> Db,
    steps: impl IntoIterator<Item = Step>,
) -> Model {
    let expecting = |heartbeat: &Heartbeat, read_only| {
        builder.clone().expect_heartbeat(heartbeat.clone()).read_only(read_only)
    };

    let (mut session, backups) =
        (Session::new(open(builder.clone()), Model::default()), MemoryStorage::new());
    for step in steps.into_iter().chain([Step::Reopen { read_only_first: true }]) {
        match step {
            Step::Backup { read_only } => {
                let heartbeat = session.db.backup_storage(backups.clone()).unwrap();
                let copy =
                    expecting(&heartbeat, read_only).open_storage(backups.clone(), &key()).unwrap();
                Session::new(copy, session.model.clone()).end();
            }
            Step::Reopen { read_only_first } => {
                let heartbeat = session.db.heartbeat().unwrap();
                let model = session.end();
                if read_only_first {
                    Session::new(open(expecting(&heartbeat, true)), model.clone()).end();
                }
                session = Session::new(open(expecting(&heartbeat, false)), model);
            }
            step => session.step(step),
        }
    }
    session.db.verify().unwrap();
    session.end()
}

struct Session {
    db: Db,
    model: Model,
    snapshots: VecDeque<(Snapshot, Model)>,
    iterators: VecDeque<(Iter, Entries, u64)>,
    transaction: Option<Watched>,
    digests: VecDeque<crate::proofs::Held>,
}

impl Session {
    fn new(db: Db, model: Model) -> Self {
        Self {
            db,
            model,
            snapshots: VecDeque::new(),
            iterators: VecDeque::new(),
            transaction: None,
            digests: VecDeque::new(),
        }
    }

    fn step(&mut self, step: Step) {
        let Self { db, model, snapshots, iterators, transaction, digests } = self;
        match step {
            Step::Prove { keyspace: name, bounds, page_bytes } => {
                let keyspace = db.find_keyspace(name).unwrap();
                digests.drain(..digests.len().saturating_sub(1));
                digests.extend(
                    keyspace.and_then(|keyspace| {
                        crate::proofs::Held::take(db, &keyspace, model.of(name))
                    }),
                );
                digests.iter().for_each(|held| held.check(&bounds, page_bytes));
            }
            Step::Commit(commit) => {
                commit.run(db).unwrap();
                self.note(&commit);
            }
            Step::Require { commit, keyspace, key, holds } => {
                self.require(&commit, keyspace, &key, holds)
            }
            Step::Get(name, keys) => self.at_each_moment(name, |keyspace, entries| {
                let expected: Vec<_> =
                    keys.iter().map(|key| entries.get(key).cloned().map(Into::into)).collect();
                assert_eq!(keyspace.get(&keys[0]).unwrap(), expected[0], "{keys:?}");
                assert_eq!(keyspace.get_many(&keys).unwrap(), expected, "{keys:?}");
            }),
            Step::Range { keyspace, bounds, turns } => {
                self.at_each_moment(keyspace, |keyspace, entries| {
                    compare(
                        keyspace.range(bounds.clone()),
                        entries,
                        |key| bounds.contains(key),
                        turns,
                    );
                })
            }
            Step::Prefix { keyspace, prefix, turns } => {
                self.at_each_moment(keyspace, |keyspace, entries| {
                    compare(
                        keyspace.prefix(&prefix),
                        entries,
                        |key| key.starts_with(&prefix),
                        turns,
                    );
                })
            }
            Step::InTransaction(keyspace, call) => {
                transaction
                    .get_or_insert_with(|| Watched::begin(db, model))
                    .call(db, keyspace, call);
            }
            Step::CommitTransaction => {
                transaction.take().and_then(Watched::commit).inspect(|commit| commit.apply(model));
            }
            Step::TakeSnapshot => {
                snapshots.truncate(MOST_HELD - 1);
                snapshots.push_back((db.snapshot(), model.clone()));
            }
            Step::DropSnapshot(index) => {
                snapshots.remove(index).iter().for_each(|held| check_snapshot(db, held))
            }
            Step::HoldIterator { keyspace: name, turns } => {
                let keyspace = db.find_keyspace(name).unwrap();
                iterators.extend(
                    keyspace.map(|keyspace| (keyspace.iter(), model.of(name).clone(), turns)),
                );
                let surplus = iterators.len().saturating_sub(MOST_HELD);
                iterators.drain(..surplus).for_each(check_iterator);
            }
            Step::Sync => db.sync().unwrap(),
            Step::Flush => db.flush().unwrap(),
            Step::Compact => db.compact().unwrap(),
            Step::Verify => db.verify().unwrap(),
            Step::Backup { .. } | Step::Reopen { .. } => unreachable!("they need the builder"),
        }
    }

    fn note(&mut self, commit: &Commit) {
        if let Kind::Drop(name) = commit.kind {
            self.snapshots.iter_mut().for_each(|(_, model)| commit.apply(model));
            self.transaction.take_if(|_| self.model.0.contains_key(name));
        }
        self.transaction.iter_mut().for_each(|open| open.witness(commit, &self.model));
        commit.apply(&mut self.model);
    }

    fn require(&mut self, commit: &Commit, name: &str, key: &[u8], holds: bool) {
        let Some(keyspace) = &self.db.find_keyspace(name).unwrap() else { return };
        let mut batch = commit.batch(&self.db).unwrap();
        match (self.model.of(name).get(key), holds) {
            (Some(value), true) => batch.require_value_in(keyspace, key, value),
            (Some(value), false) if value.len() % 2 == 0 => {
                batch.require_value_in(keyspace, key, "other")
            }
            (None, false) => batch.require_value_in(keyspace, key, ""),
            _ => batch.require_absent_in(keyspace, key),
        };
        let expected = if holds { Ok(()) } else { Err(ErrorKind::Conflict) };
        assert_eq!(batch.commit().map_err(|error| error.kind()), expected);
        if holds {
            self.note(commit);
        }
    }

    fn at_each_moment(&self, name: &str, check: impl Fn(&Keyspace, &Entries)) {
        let keyspace = self.db.find_keyspace(name).unwrap();
        assert_eq!(keyspace.is_some(), self.model.0.contains_key(name));
        let Some(keyspace) = keyspace else { return };
        check(&keyspace, self.model.of(name));
        for (snapshot, model) in &self.snapshots {
            check(&snapshot.keyspace(&keyspace).unwrap(), model.of(name));
        }
    }

    fn end(self) -> Model {
        self.snapshots.iter().for_each(|held| check_snapshot(&self.db, held));
        self.iterators.into_iter().for_each(check_iterator);
        assert_eq!(Model::read(&self.db).unwrap(), self.model);
        self.db.close().unwrap();
        self.model
    }
}

fn check_snapshot(db: &Db, (snapshot, model): &(Snapshot, Model)) {
    for keyspace in KEYSPACES.iter().filter_map(|name| db.find_keyspace(name).unwrap()) {
        let found = read_all(snapshot.keyspace(&keyspace).unwrap().iter()).unwrap();
        assert_eq!(found, *model.of(keyspace.name()));
    }
}

fn check_iterator((entries, model, turns): (Iter, Entries, u64)) {
    compare(entries, &model, |_| true, turns);
}
