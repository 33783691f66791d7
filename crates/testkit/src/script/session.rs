//! Runs the steps of a script between one open and the next close.

use std::collections::VecDeque;
use std::ops::{Bound, RangeBounds};

use sealstone::{Db, ErrorKind, Iter, Keyspace, Snapshot};

use super::step::{MAX_HELD, Step};
use crate::commit::{Commit, Kind, Write};
use crate::model::{
    Bounds, Direction, Entries, KEYSPACES, Model, assert_same_entry, assert_scan_matches, read_all,
};
use crate::proofs::CheckedDigest;

use crate::transaction::CheckedTransaction;

/// An open store, its model, and the readers that are held across steps.
pub struct Session {
    pub db: Db,
    pub model: Model,
    snapshots: VecDeque<HeldSnapshot>,
    iterators: VecDeque<HeldIterator>,
    transaction: Option<CheckedTransaction>,
    digests: VecDeque<CheckedDigest>,
}

struct HeldSnapshot {
    snapshot: Snapshot,
    expected: Model,
}

struct HeldIterator {
    scan: Iter,
    expected: Entries,
    directions: u64,
}

impl Session {
    pub fn new(db: Db, model: Model) -> Self {
        Self {
            db,
            model,
            snapshots: VecDeque::new(),
            iterators: VecDeque::new(),
            transaction: None,
            digests: VecDeque::new(),
        }
    }

    /// Runs any step but a backup or a reopen.
    pub fn step(&mut self, step: Step) {
        match step {
            Step::Commit(commit) => {
                commit.run(&self.db).unwrap();
                self.record(&commit);
            }
            Step::Require { commit, keyspace, key, holds } => {
                let expected = if holds { Ok(()) } else { Err(ErrorKind::Conflict) };
                self.commit_with_requirement(&commit, keyspace, &key, expected);
            }
            Step::Get(keyspace, keys) => self.get(keyspace, &keys),
            Step::Range { keyspace, bounds, directions } => {
                self.scan_range(keyspace, &bounds, directions)
            }
            Step::Prefix { keyspace, prefix, directions } => {
                self.scan_prefix(keyspace, &prefix, directions)
            }
            Step::Prove { keyspace, bounds, page_bytes } => {
                self.prove(keyspace, &bounds, page_bytes)
            }
            Step::InTransaction(keyspace, call) => {
                let begin = || CheckedTransaction::begin(&self.db, &self.model);
                self.transaction.get_or_insert_with(begin).call(&self.db, keyspace, call);
            }
            Step::CommitTransaction => {
                if let Some(transaction) = self.transaction.take()
                    && let Some(commit) = transaction.commit()
                {
                    commit.apply(&mut self.model);
                }
            }
            Step::TakeSnapshot => {
                self.snapshots.truncate(MAX_HELD - 1);
                let snapshot = self.db.snapshot();
                self.snapshots.push_back(HeldSnapshot { snapshot, expected: self.model.clone() });
            }
            Step::DropSnapshot(index) => {
                if let Some(held) = self.snapshots.remove(index) {
                    held.check(&self.db);
                }
            }
            Step::HoldIterator { keyspace, directions } => self.hold_iterator(keyspace, directions),
            Step::Sync => self.db.sync().unwrap(),
            Step::Flush => self.db.flush().unwrap(),
            Step::Compact => self.db.compact().unwrap(),
            Step::CompactRange(name, bounds) => {
                if let Some(keyspace) = self.db.find_keyspace(name).unwrap() {
                    keyspace.compact_range(bounds).unwrap();
                }
            }
            Step::CompactKeyspace(name) => {
                if let Some(keyspace) = self.db.find_keyspace(name).unwrap() {
                    keyspace.compact().unwrap();
                }
            }
            Step::Dequeue { keyspace, count, direction, deletes_ranges } => {
                for _ in 0..count {
                    self.dequeue(keyspace, direction, deletes_ranges);
                }
            }
            Step::UpgradeFormat => self.db.upgrade_format().unwrap(),
            Step::Verify => self.db.verify().unwrap(),
            Step::Backup { .. } | Step::Reopen { .. } => unreachable!("they need the builder"),
        }
    }

    /// Checks all that is held and all that the store holds, and closes it.
    pub fn end(self) -> Model {
        for held in &self.snapshots {
            held.check(&self.db);
        }
        for held in self.iterators {
            held.check();
        }
        assert_eq!(Model::read(&self.db).unwrap(), self.model);
        self.db.close().unwrap();
        self.model
    }

    /// Applies a commit that the store has made to the models.
    fn record(&mut self, commit: &Commit) {
        if let Kind::Drop(name) = commit.kind {
            // A drop also takes the keyspace out of older snapshots. The open transaction is given up.
            for held in &mut self.snapshots {
                commit.apply(&mut held.expected);
            }
            if self.model.0.contains_key(name) {
                self.transaction = None;
            }
        }
        if let Some(transaction) = &mut self.transaction {
            transaction.record_other_commit(commit, &self.model);
        }
        commit.apply(&mut self.model);
    }

    /// Commits with a requirement on `key` that is chosen to give the `expected` outcome.
    fn commit_with_requirement(
        &mut self,
        commit: &Commit,
        name: &str,
        key: &[u8],
        expected: Result<(), ErrorKind>,
    ) {
        let Some(keyspace) = &self.db.find_keyspace(name).unwrap() else { return };
        let mut batch = commit.batch(&self.db).unwrap();
        match (self.model.of(name).get(key), expected) {
            (Some(value), Ok(())) => batch.require_value_in(keyspace, key, value),
            (Some(value), Err(_)) if value.len() % 2 == 0 => {
                batch.require_value_in(keyspace, key, "other")
            }
            (None, Err(_)) => batch.require_value_in(keyspace, key, ""),
            _ => batch.require_absent_in(keyspace, key),
        };
        assert_eq!(batch.commit().map_err(|error| error.kind()), expected);
        if expected.is_ok() {
            self.record(commit);
        }
    }

    /// Deletes the entry at one end, alone or with everything between it and that end.
    fn dequeue(&mut self, name: &'static str, direction: Direction, deletes_range: bool) {
        self.check_now_and_in_snapshots(name, |keyspace, entries| {
            let found = direction.next_of(&mut keyspace.iter()).map(Result::unwrap);
            assert_same_entry(found.as_ref(), direction.next_of(&mut entries.iter()));
        });
        let Some(key) = direction.next_of(&mut self.model.of(name).keys()).cloned() else { return };
        let write = match direction {
            _ if !deletes_range => Write::Delete(key),
            Direction::Forward => Write::DeleteRange((Bound::Unbounded, Bound::Included(key))),
            Direction::Backward => Write::DeleteRange((Bound::Included(key), Bound::Unbounded)),
        };
        let commit = Commit { kind: Kind::Batch, writes: vec![(name, write)], durability: None };
        self.step(Step::Commit(commit));
    }

    fn get(&self, name: &str, keys: &[Vec<u8>]) {
        self.check_now_and_in_snapshots(name, |keyspace, entries| {
            let expected: Vec<_> =
                keys.iter().map(|key| entries.get(key).cloned().map(Into::into)).collect();
            assert_eq!(keyspace.get(&keys[0]).unwrap(), expected[0], "{keys:?}");
            assert_eq!(keyspace.get_many(keys).unwrap(), expected, "{keys:?}");
        });
    }

    fn scan_range(&self, name: &str, bounds: &Bounds, directions: u64) {
        self.check_now_and_in_snapshots(name, |keyspace, entries| {
            let scan = keyspace.range(bounds.clone());
            assert_scan_matches(scan, entries, |key| bounds.contains(key), directions);
        });
    }

    fn scan_prefix(&self, name: &str, prefix: &[u8], directions: u64) {
        self.check_now_and_in_snapshots(name, |keyspace, entries| {
            let scan = keyspace.prefix(prefix);
            assert_scan_matches(scan, entries, |key| key.starts_with(prefix), directions);
        });
    }

    /// Proves the range under a new digest, and under the one before it.
    fn prove(&mut self, name: &str, bounds: &Bounds, page_bytes: usize) {
        while self.digests.len() > 1 {
            self.digests.pop_front();
        }
        if let Some(keyspace) = self.db.find_keyspace(name).unwrap() {
            self.digests.extend(CheckedDigest::take(&self.db, &keyspace, self.model.of(name)));
        }
        for digest in &self.digests {
            digest.check(bounds, page_bytes);
        }
    }

    fn hold_iterator(&mut self, name: &str, directions: u64) {
        if let Some(keyspace) = self.db.find_keyspace(name).unwrap() {
            let expected = self.model.of(name).clone();
            self.iterators.push_back(HeldIterator { scan: keyspace.iter(), expected, directions });
        }
        if self.iterators.len() > MAX_HELD {
            self.iterators.pop_front().unwrap().check();
        }
    }

    fn check_now_and_in_snapshots(&self, name: &str, check: impl Fn(&Keyspace, &Entries)) {
        let keyspace = self.db.find_keyspace(name).unwrap();
        assert_eq!(keyspace.is_some(), self.model.0.contains_key(name));
        let Some(keyspace) = keyspace else { return };
        check(&keyspace, self.model.of(name));
        for HeldSnapshot { snapshot, expected } in &self.snapshots {
            check(&snapshot.keyspace(&keyspace).unwrap(), expected.of(name));
        }
    }
}

impl HeldSnapshot {
    fn check(&self, db: &Db) {
        for keyspace in KEYSPACES.iter().filter_map(|name| db.find_keyspace(name).unwrap()) {
            let found = read_all(self.snapshot.keyspace(&keyspace).unwrap().iter()).unwrap();
            assert_eq!(found, *self.expected.of(keyspace.name()));
        }
    }
}

impl HeldIterator {
    fn check(self) {
        assert_scan_matches(self.scan, &self.expected, |_| true, self.directions);
    }
}
