//! A store to tamper with, and the judgement of what it does afterwards: with the latest
//! heartbeat, every call must give the right data or the right error.

use fastrand::Rng;
use sealstone::{Builder, Db, ErrorKind, Heartbeat, Iter, Result};

use crate::disk::{Disk, Image};
use crate::model::{Commit, Model, random_key};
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
        let (disk, mut model, mut loot) = (Disk::new(seed), Model::new(), Loot::default());
        let db = live(builder, &disk, seed, commits, &mut model, &mut loot.old);
        let heartbeat = db.heartbeat().unwrap();

        // The same life under the same key, and a fork that is written far past the heartbeat.
        for (start, commits) in
            [(&Image::new(), commits), (&loot.old[loot.old.len() / 2], 2 * commits)]
        {
            let other = Disk::holding(start);
            let _open = live(builder, &other, seed, commits, &mut Model::new(), &mut Vec::new());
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
        is_alarmed |= alarm(db.compact()).is_none();
        is_alarmed |= self.judge_reads(db, rng);
        is_alarmed |= alarm(db.close()).is_none();
        is_alarmed | alarm(self.open(disk, true)).is_none_or(|db| self.judge_reads(&db, rng))
    }

    /// Returns whether any read raised an alarm.
    pub fn judge_reads(&self, db: &Db, rng: &mut Rng) -> bool {
        let mut is_alarmed =
            judge_scan(db.iter(), &self.model, false) | judge_scan(db.iter(), &self.model, true);
        let others: Vec<_> = (0..20).map(|_| random_key(rng)).collect();
        for key in self.model.keys().chain(&others) {
            match alarm(db.get(key)) {
                Some(value) => assert_eq!(value.as_deref(), self.model.get(key).map(Vec::as_slice)),
                None => is_alarmed = true,
            }
        }
        is_alarmed | alarm(db.verify()).is_none()
    }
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
            commit.writes.truncate(1);
            commit.durability = None;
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
fn judge_scan(mut entries: Iter, model: &Model, backward: bool) -> bool {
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
