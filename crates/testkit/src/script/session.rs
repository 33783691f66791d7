//! Runs the steps of a script between one open and the next close.

use std::collections::VecDeque;
use std::ops::{Bound, RangeBounds};
use std::time::SystemTime;

use sealstone::{Db, ErrorKind, Iter, Keyspace, Snapshot};

use super::expected::Expected;
use super::step::{MAX_HELD, Step};
use crate::assertions::refusal;
use crate::commit::{Commit, Kind, Write};
use crate::model::time::NO_TIME;
use crate::model::{
    Bounds, Contents, Direction, Effect, Entries, KEYSPACES, Model, assert_same_entry,
    assert_scan_matches, find_readable,
};
use crate::proofs::CheckedDigest;
use crate::transaction::CheckedTransaction;

/// An open store, its model, and the readers that are held across steps.
pub struct Session {
    pub db: Db,
    pub expected: Expected,
    snapshots: VecDeque<HeldSnapshot>,
    iterators: VecDeque<HeldIterator>,
    transaction: Option<CheckedTransaction>,
    digests: VecDeque<CheckedDigest>,
}

struct HeldSnapshot {
    snapshot: Snapshot,
    expected: Model,
    time: SystemTime,
}

struct HeldIterator {
    scan: Iter,
    expected: Entries,
    directions: u64,
}

impl Session {
    pub fn new(db: Db, expected: Expected) -> Self {
        Self {
            db,
            expected,
            snapshots: VecDeque::new(),
            iterators: VecDeque::new(),
            transaction: None,
            digests: VecDeque::new(),
        }
    }

    /// Runs any step that opens no store.
    pub fn step(&mut self, step: Step) {
        let now = self.expected.now;
        match step {
            Step::Commit(commit) => {
                commit.run_at(&self.db, now).unwrap();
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
                let model = &self.expected.model;
                let begin = || CheckedTransaction::begin(&self.db, model, now);
                self.transaction.get_or_insert_with(begin).call(&self.db, model, keyspace, call);
            }
            Step::CommitTransaction => {
                if let Some(transaction) = self.transaction.take()
                    && let Some(effects) = transaction.commit(now)
                {
                    self.expected.apply(&effects);
                }
            }
            Step::TakeSnapshot => {
                self.snapshots.truncate(MAX_HELD - 1);
                let expected = self.expected.model.clone();
                let held = HeldSnapshot { snapshot: self.db.snapshot(), expected, time: now };
                held.check_time(&self.db);
                self.snapshots.push_back(held);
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
                if let Some(keyspace) = find_readable(&self.db, name).unwrap() {
                    keyspace.compact_range(bounds).unwrap();
                }
            }
            Step::CompactKeyspace(name) => {
                if let Some(keyspace) = find_readable(&self.db, name).unwrap() {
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
            Step::Reencrypt => self.db.reencrypt().unwrap(),
            Step::MoveClock(jump) => self.expected.move_clock(&self.db, jump),
            Step::Consume { consumer, limit, restarts } => self.consume(consumer, limit, restarts),
            Step::Backup { .. } | Step::Reopen { .. } | Step::ResetTime(_) => {
                unreachable!("they need the builder")
            }
        }
    }

    /// Brings every consumer of the feed up to the last commit.
    pub fn consume_everything(&mut self) {
        for consumer in &mut self.expected.consumers {
            consumer.consume(&self.db, &self.expected.model, usize::MAX);
        }
    }

    /// Checks all that is held and all that the store holds, and closes it.
    pub fn end(mut self) -> Expected {
        for held in &self.snapshots {
            held.check(&self.db);
        }
        for held in self.iterators {
            held.check();
        }
        assert_eq!(Model::read(&self.db).unwrap(), self.expected.model);
        self.expected.check_time(&self.db);
        self.db.close().unwrap();
        self.expected.note_close();
        self.expected
    }

    /// Applies a commit that the store has made to the models.
    fn record(&mut self, commit: &Commit) {
        let effects = commit.effects(&self.expected.model, self.expected.now);
        if let [(name, Effect::Drop | Effect::Erase)] = effects.list[..] {
            // Older snapshots lose the keyspace too. The open transaction is given up.
            for held in &mut self.snapshots {
                held.expected.0.remove(name);
            }
            self.transaction = None;
        }
        if let Some(transaction) = &mut self.transaction {
            transaction.record_other_commit(&effects);
        }
        self.expected.apply(&effects);
    }

    fn consume(&mut self, index: usize, limit: usize, restarts: bool) {
        let Some(consumer) = self.expected.consumers.get_mut(index) else { return };
        if restarts {
            consumer.stop();
        }
        consumer.consume(&self.db, &self.expected.model, limit);
    }

    /// Commits with a requirement on `key` that is chosen to give the `expected` outcome.
    fn commit_with_requirement(
        &mut self,
        commit: &Commit,
        name: &str,
        key: &[u8],
        expected: Result<(), ErrorKind>,
    ) {
        let Some(keyspace) = &find_readable(&self.db, name).unwrap() else { return };
        let mut batch = commit.batch(&self.db, self.expected.now).unwrap();
        let expired = self.expected.with_expired.of(name).get(key).cloned();
        match (self.expected.model.of(name).get(key), expected) {
            (Some(value), Ok(())) => batch.require_value_in(keyspace, key, value),
            (Some(value), Err(_)) if value.len() % 2 == 0 => {
                batch.require_value_in(keyspace, key, "other")
            }
            (None, Err(_)) => batch.require_value_in(keyspace, key, expired.unwrap_or_default()),
            _ => batch.require_absent_in(keyspace, key),
        };
        assert_eq!(batch.commit().map_err(|error| error.kind()), expected);
        if expected.is_ok() {
            self.record(commit);
        }
    }

    /// Deletes the entry at one end, alone or with everything between it and that end.
    fn dequeue(&mut self, name: &'static str, direction: Direction, deletes_range: bool) {
        self.check_now_and_in_snapshots(name, |keyspace, contents| {
            let entries = &contents.entries;
            let found = direction.next_of(&mut keyspace.iter()).map(Result::unwrap);
            assert_same_entry(found.as_ref(), direction.next_of(&mut entries.iter()));
        });
        let Some(key) = direction.next_of(&mut self.expected.model.of(name).keys()).cloned() else {
            return;
        };
        let write = match direction {
            _ if !deletes_range => Write::Delete(key),
            Direction::Forward => Write::DeleteRange((Bound::Unbounded, Bound::Included(key))),
            Direction::Backward => Write::DeleteRange((Bound::Included(key), Bound::Unbounded)),
        };
        let commit = Commit { kind: Kind::Batch, writes: vec![(name, write)], durability: None };
        self.step(Step::Commit(commit));
    }

    fn get(&self, name: &str, keys: &[Vec<u8>]) {
        self.check_now_and_in_snapshots(name, |keyspace, contents| {
            let expected: Vec<_> =
                keys.iter().map(|key| contents.entries.get(key).cloned().map(Into::into)).collect();
            assert_eq!(keyspace.get(&keys[0]).unwrap(), expected[0], "{keys:?}");
            assert_eq!(keyspace.get_many(keys).unwrap(), expected, "{keys:?}");
            let entry = keyspace.get_entry(&keys[0]).unwrap();
            let found = entry.as_ref().map(|entry| (&entry.value[..], entry.deadline));
            assert_eq!(found, contents.get(&keys[0]), "{keys:?}");
        });
    }

    fn scan_range(&self, name: &str, bounds: &Bounds, directions: u64) {
        self.check_now_and_in_snapshots(name, |keyspace, contents| {
            let scan = keyspace.range(bounds.clone());
            assert_scan_matches(scan, &contents.entries, |key| bounds.contains(key), directions);
        });
    }

    fn scan_prefix(&self, name: &str, prefix: &[u8], directions: u64) {
        self.check_now_and_in_snapshots(name, |keyspace, contents| {
            let scan = keyspace.prefix(prefix);
            assert_scan_matches(scan, &contents.entries, |key| key.starts_with(prefix), directions);
        });
    }

    /// Proves the range under a new digest, and under the one before it.
    fn prove(&mut self, name: &str, bounds: &Bounds, page_bytes: usize) {
        while self.digests.len() > 1 {
            self.digests.pop_front();
        }
        if let Some(keyspace) = find_readable(&self.db, name).unwrap() {
            let Expected { model, now, .. } = &self.expected;
            self.digests.extend(CheckedDigest::take(
                &self.db,
                &keyspace,
                model.contents(name),
                *now,
            ));
        }
        for digest in &self.digests {
            digest.check(bounds, page_bytes);
        }
    }

    fn hold_iterator(&mut self, name: &str, directions: u64) {
        if let Some(keyspace) = find_readable(&self.db, name).unwrap() {
            let expected = self.expected.model.of(name).clone();
            self.iterators.push_back(HeldIterator { scan: keyspace.iter(), expected, directions });
        }
        if self.iterators.len() > MAX_HELD {
            self.iterators.pop_front().unwrap().check();
        }
    }

    fn check_now_and_in_snapshots(&self, name: &str, check: impl Fn(&Keyspace, &Contents)) {
        let model = &self.expected.model;
        if model.contents(name).is_erased {
            return assert_eq!(refusal(self.db.find_keyspace(name)), ErrorKind::Erased);
        }
        let keyspace = self.db.find_keyspace(name).unwrap();
        assert_eq!(keyspace.is_some(), model.0.contains_key(name));
        let Some(keyspace) = keyspace else { return };
        check(&keyspace, model.contents(name));
        for HeldSnapshot { snapshot, expected, .. } in &self.snapshots {
            check(&snapshot.keyspace(&keyspace).unwrap(), expected.contents(name));
        }
    }
}

impl HeldSnapshot {
    fn check(&self, db: &Db) {
        for keyspace in KEYSPACES.iter().filter_map(|name| find_readable(db, name).unwrap()) {
            let found = Contents::read(&self.snapshot.keyspace(&keyspace).unwrap()).unwrap();
            let expected = self.expected.contents(keyspace.name());
            assert_eq!(found.entries, expected.entries);
            assert_eq!(found.deadlines, expected.deadlines);
        }
        self.check_time(db);
    }

    fn check_time(&self, db: &Db) {
        if self.time != NO_TIME {
            let keyspace = self.snapshot.keyspace(db.default_keyspace()).unwrap();
            assert_eq!(keyspace.time().unwrap(), self.time);
        }
    }
}

impl HeldIterator {
    fn check(self) {
        assert_scan_matches(self.scan, &self.expected, |_| true, self.directions);
    }
}
