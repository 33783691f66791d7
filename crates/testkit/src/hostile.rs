//! A store to tamper with, and the judgement of what it does afterwards: with the latest
//! heartbeat, every call must give the right data or the right error.

use std::ops::RangeBounds;

use fastrand::Rng;
use sealstone::{Builder, Bytes, Db, ErrorKind, Heartbeat, Iter, Keyspace, Result, SalvageReport};

use crate::commit::Commit;
use crate::disk::{Disk, Image};
use crate::model::{Entries, Model, random_key};
use crate::tamper::Loot;
use crate::{key, nonces};

/// A store with a past.
pub struct Victim {
    /// Its files.
    pub image: Image,
    /// What it holds.
    pub model: Model,
    /// The latest heartbeat.
    pub heartbeat: Heartbeat,
    /// What its host has collected.
    pub loot: Loot,
    builder: Builder,
}

/// A victim that is still open.
pub struct Running {
    /// Its handle.
    pub db: Db,
    /// Its storage.
    pub disk: Disk,
}

impl Victim {
    /// Makes `commits` commits over several opens. The image is taken after a clean close, or else
    /// while the last commits are only in the WAL.
    pub fn new(builder: &Builder, seed: u64, commits: usize, is_closed: bool) -> Self {
        let (mut victim, running) = Self::running(builder, seed, commits);
        if is_closed {
            victim.loot.old.push(victim.image);
            running.db.close().unwrap();
            victim.image = running.disk.image();
            victim.note_units(&running.disk);
        }
        victim
    }

    /// Like [`Victim::new`], and leaves the store open.
    pub fn running(builder: &Builder, seed: u64, commits: usize) -> (Self, Running) {
        nonces::audit();
        let (disk, mut model, mut loot) = (Disk::new(seed), Model::default(), Loot::default());
        let db = live(builder, &disk, seed, commits, &mut model, &mut loot.old);
        let heartbeat = db.heartbeat().unwrap();

        // The same life under the same key, and a fork that is written far past the heartbeat.
        for (start, commits) in
            [(&Image::new(), commits), (&loot.old[loot.old.len() / 2], 2 * commits)]
        {
            let other = Disk::holding(start);
            let _open =
                live(builder, &other, seed, commits, &mut Model::default(), &mut Vec::new());
            loot.others.push(other.image());
        }
        let mut victim =
            Self { image: disk.image(), model, heartbeat, loot, builder: builder.clone() };
        victim.note_units(&disk);
        (victim, Running { db, disk })
    }

    fn note_units(&mut self, disk: &Disk) {
        self.loot.unit_offsets =
            self.image.keys().map(|name| (name.clone(), disk.unit_offsets(name))).collect();
    }

    /// Opens the store on `disk` with the latest heartbeat.
    pub fn open(&self, disk: &Disk, read_only: bool) -> Result<Db> {
        let builder = self.builder.clone().expect_heartbeat(self.heartbeat.clone());
        builder.read_only(read_only).open_storage(disk.clone(), &key())
    }

    /// Opens the store on `disk` and judges it. Returns whether anything raised an alarm.
    pub fn judge_closed(&self, disk: &Disk, rng: &mut Rng) -> bool {
        let (before, read_only) = (disk.image(), rng.bool());
        match alarm(self.open(disk, read_only)) {
            None => {
                let after = disk.image();
                assert!(
                    before.iter().all(|(name, bytes)| after.get(name) == Some(bytes)),
                    "a failed open changed files"
                );
                true
            }
            Some(db) if read_only => self.judge_reads(&db, rng),
            Some(db) => self.judge_open(&db, disk, rng),
        }
    }

    /// Judges an open store, then makes it rewrite its files and judges what it left behind.
    pub fn judge_open(&self, db: &Db, disk: &Disk, rng: &mut Rng) -> bool {
        let mut is_alarmed = self.judge_reads(db, rng);
        if rng.u8(..4) == 0 {
            is_alarmed |= self.judge_backup(db);
        }
        is_alarmed |= alarm(db.compact()).is_none();
        is_alarmed |= self.judge_reads(db, rng);
        is_alarmed |= alarm(db.close()).is_none();
        is_alarmed | alarm(self.open(disk, true)).is_none_or(|db| self.judge_reads(&db, rng))
    }

    /// Returns whether any read raised an alarm.
    pub fn judge_reads(&self, db: &Db, rng: &mut Rng) -> bool {
        assert!(db.keyspace_names().unwrap().iter().eq(self.model.0.keys()));
        let mut is_alarmed = false;
        for (name, entries) in &self.model.0 {
            is_alarmed |= judge_keyspace(&db.keyspace(name).unwrap(), entries, rng);
        }
        is_alarmed | alarm(db.verify()).is_none()
    }

    /// A backup must raise an alarm, or be whole.
    fn judge_backup(&self, db: &Db) -> bool {
        let copy = Disk::new(0);
        alarm(db.backup_storage(copy.clone())).map(|_| self.assert_whole(&copy)).is_none()
    }

    /// Restores the store on `disk`, which must raise an alarm or give a whole store.
    pub fn judge_restore(&self, disk: &Disk) -> bool {
        let (copy, builder) =
            (Disk::new(0), self.builder.clone().expect_heartbeat(self.heartbeat.clone()));
        let restored = alarm(builder.restore_storage(disk.clone(), copy.clone(), &key()));
        restored.map(drop).map(|()| self.assert_whole(&copy)).is_none()
    }

    fn assert_whole(&self, copy: &Disk) {
        let db = self.open(copy, true).unwrap();
        db.verify().unwrap();
        assert!(Model::read(&db).unwrap() == self.model, "a copy differs");
    }

    /// Salvages the store on `disk`. Whatever the report vouches for must be right, and the new store
    /// must be sound. `None` if nothing could be salvaged.
    pub fn judge_salvage(&self, disk: &Disk) -> Option<(SalvageReport, Model)> {
        let (copy, builder) =
            (Disk::new(0), self.builder.clone().expect_heartbeat(self.heartbeat.clone()));
        let changes = disk.changes();
        let outcome = builder.salvage_storage(disk.clone(), copy.clone(), &key());
        assert_eq!(disk.changes(), changes, "a salvage changed the damaged store");
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotAStore) {
            return None;
        }
        let report = alarm(outcome)?;
        let db = self.builder.clone().open_storage(copy, &key()).unwrap();
        let found = Model::read(&db).unwrap();
        db.compact().and_then(|()| db.verify()).unwrap();
        assert!(Model::read(&db).unwrap() == found, "compaction changed a salvaged store");
        assert!(report.may_lack_commits || found.0.keys().eq(self.model.0.keys()));
        for (name, entries) in &found.0 {
            for key in entries.keys().chain(self.model.of(name).keys()) {
                let mut doubts = report.doubts.iter().filter(|doubt| doubt.keyspace == *name);
                let is_in_doubt =
                    doubts.any(|doubt| doubt.range().contains(&Bytes::from(key.clone())));
                assert!(
                    is_in_doubt || entries.get(key) == self.model.of(name).get(key),
                    "{key:?} is wrong"
                );
            }
        }
        Some((report, found))
    }
}

fn judge_keyspace(keyspace: &Keyspace, entries: &Entries, rng: &mut Rng) -> bool {
    let mut is_alarmed =
        judge_scan(keyspace.iter(), entries, false) | judge_scan(keyspace.iter(), entries, true);
    let others: Vec<_> = (0..10).map(|_| random_key(rng)).collect();
    for key in entries.keys().chain(&others) {
        match alarm(keyspace.get(key)) {
            Some(value) => assert_eq!(value.as_deref(), entries.get(key).map(Vec::as_slice)),
            None => is_alarmed = true,
        }
    }
    is_alarmed
}

/// Commits, reopens now and then, and keeps a copy of the files before each commit.
fn live(
    builder: &Builder,
    disk: &Disk,
    seed: u64,
    commits: usize,
    model: &mut Model,
    past: &mut Vec<Image>,
) -> Db {
    let mut rng = Rng::with_seed(seed);
    let open = || builder.clone().open_storage(disk.clone(), &key()).unwrap();
    let mut db = open();
    for remaining in (0..commits).rev() {
        past.push(disk.image());
        if remaining == commits / 3 {
            db.close().unwrap();
            db = open();
        }
        let mut commit = Commit::random(&mut rng);
        if remaining < 4 {
            // So that the WAL ends with several records.
            commit = Commit { durability: None, ..Commit::random_batch(&mut rng) };
            commit.writes.truncate(1);
            commit.writes[0].0 = sealstone::DEFAULT_KEYSPACE;
        }
        commit.run(&db).unwrap();
        commit.apply(model);
    }
    db
}

/// `None` for an alarm. Panics at any other error.
#[track_caller]
fn alarm<T>(outcome: Result<T>) -> Option<T> {
    let is_alarm = |kind| matches!(kind, ErrorKind::Tampered | ErrorKind::Rollback);
    outcome.inspect_err(|error| assert!(is_alarm(error.kind()), "{error:?}")).ok()
}

/// A scan must be whole, or a true beginning that ends with an alarm.
fn judge_scan(mut entries: Iter, model: &Entries, backward: bool) -> bool {
    let mut expected = model.iter();
    loop {
        let (found, wanted) = match backward {
            false => (entries.next(), expected.next()),
            true => (entries.next_back(), expected.next_back()),
        };
        let Some(found) = alarm(found.transpose()) else {
            assert!(entries.next().is_none(), "a scan went on after an error");
            return true;
        };
        assert_eq!(
            found.as_ref().map(|(k, v)| (&k[..], &v[..])),
            wanted.map(|(k, v)| (&k[..], &v[..]))
        );
        if found.is_none() {
            return false;
        }
    }
}
