//! A store to tamper with, and checks of what it does afterwards.
//!
//! Given the latest heartbeat, every call must return the right data or raise an *alarm*, which is
//! an error of the kind `Tampered` or `Rollback`. The checks panic at anything else, and return
//! whether there was an alarm.

use std::ops::RangeBounds;
use std::time::Duration;

use fastrand::Rng;
use sealstone::{
    Builder, Bytes, DEFAULT_KEYSPACE, Db, ErrorKind, Heartbeat, Iter, Keyspace, Result,
    SalvageReport,
};

use crate::assertions::refusal;
use crate::commit::{Commit, Kind};
use crate::disk::{Disk, Image};
use crate::fakes::ManualClock;
use crate::features::Features;
use crate::feed::FeedRead;
use crate::journal::Journal;
use crate::model::{
    Contents, Direction, ERASABLE_KEYSPACES, Entries, Model, assert_same_entry, random_key,
};
use crate::nonces;
use crate::stores::key;
use crate::tamper::Attacker;

/// A store with a history, and an attacker who has watched all of it.
pub struct TamperTarget {
    /// Its genuine files.
    pub image: Image,
    /// What it holds.
    pub model: Model,
    /// The latest heartbeat.
    pub heartbeat: Heartbeat,
    /// Its host.
    pub attacker: Attacker,
    /// Its commits.
    pub journal: Journal,
    builder: Builder,
}

/// How the store of a [`TamperTarget`] is written.
#[derive(Clone)]
pub struct Recipe {
    /// Its options.
    pub builder: Builder,
    /// Whether it uses expiry, the feed and erasure. Its host then also sets the clock back to before the
    /// first commit.
    pub has_all_features: bool,
}

impl From<&Builder> for Recipe {
    fn from(builder: &Builder) -> Self {
        Self { builder: builder.clone(), has_all_features: false }
    }
}

/// The store of a [`TamperTarget`] while it is still open.
pub struct OpenStore {
    /// Its handle.
    pub db: Db,
    /// Its storage.
    pub disk: Disk,
}

/// How the last writer of a [`TamperTarget`] ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Shutdown {
    /// It closed the store.
    Clean,
    /// It crashed, and its last commits are only in the WAL.
    Crash,
}

impl Shutdown {
    /// Clean for even seeds.
    pub fn for_seed(seed: u64) -> Self {
        if seed.is_multiple_of(2) { Self::Clean } else { Self::Crash }
    }
}

impl TamperTarget {
    /// Makes `commits` random commits over several opens.
    pub fn new(recipe: impl Into<Recipe>, seed: u64, commits: usize, shutdown: Shutdown) -> Self {
        let (mut target, store) = Self::still_open(recipe, seed, commits);
        if shutdown == Shutdown::Clean {
            target.attacker.old_copies.push(target.image);
            store.db.close().unwrap();
            target.image = store.disk.image();
            target.record_unit_offsets(&store.disk);
        }
        target
    }

    /// Like [`TamperTarget::new`], but leaves the store open.
    pub fn still_open(recipe: impl Into<Recipe>, seed: u64, commits: usize) -> (Self, OpenStore) {
        nonces::audit();
        let Recipe { builder, has_all_features } = recipe.into();
        let features = has_all_features.then(Features::default);
        let disk = Disk::new(seed);
        let Written { db, builder, journal, earlier_images } =
            write_store(&builder, features.as_ref(), &disk, seed, commits);
        let heartbeat = db.heartbeat().unwrap();

        let image_after = |start: &Image, commits| {
            let other = Disk::holding(start);
            let features = features.as_ref().map(Features::fork);
            let _still_open = write_store(&builder, features.as_ref(), &other, seed, commits);
            other.image()
        };
        // Another store with the same key and commits, and a fork that is far past the heartbeat.
        let twin = image_after(&Image::new(), commits);
        let fork = image_after(&earlier_images[earlier_images.len() / 2], 2 * commits);
        let attacker = Attacker {
            old_copies: earlier_images,
            other_stores: vec![twin, fork],
            ..Attacker::default()
        };

        if let Some(features) = features {
            features.clock.set(ManualClock::start());
        }
        let model = journal.model.clone();
        let mut target = Self { image: disk.image(), model, heartbeat, attacker, journal, builder };
        target.record_unit_offsets(&disk);
        (target, OpenStore { db, disk })
    }

    fn record_unit_offsets(&mut self, disk: &Disk) {
        self.attacker.unit_offsets =
            self.image.keys().map(|name| (name.clone(), disk.unit_offsets(name))).collect();
    }

    fn builder_with_heartbeat(&self) -> Builder {
        self.builder.clone().expect_heartbeat(self.heartbeat.clone())
    }

    /// Opens the store on `disk` read-only, with the latest heartbeat.
    pub fn open_read_only(&self, disk: &Disk) -> Result<Db> {
        self.builder_with_heartbeat().read_only(true).open_storage(disk.clone(), &key())
    }

    /// Opens the store on `disk`, writable or not, and checks it.
    pub fn check_closed(&self, disk: &Disk, rng: &mut Rng) -> bool {
        let before = disk.image();
        let read_only = rng.bool();
        let builder = self.builder_with_heartbeat().read_only(read_only);
        let Some(db) = unless_alarm(builder.open_storage(disk.clone(), &key())) else {
            let after = disk.image();
            let is_intact = before.iter().all(|(name, bytes)| after.get(name) == Some(bytes));
            assert!(is_intact, "a failed open changed files");
            return true;
        };
        if read_only { self.check_reads(&db, rng) } else { self.check_open(&db, disk, rng) }
    }

    /// Checks an open store, then makes it rewrite its files and checks what it leaves behind.
    pub fn check_open(&self, db: &Db, disk: &Disk, rng: &mut Rng) -> bool {
        let mut has_alarm = self.check_reads(db, rng);
        if rng.u8(..4) == 0 {
            has_alarm |= self.check_backup(db);
        }
        has_alarm |= is_alarm(db.compact());
        has_alarm |= self.check_reads(db, rng);
        has_alarm |= is_alarm(db.close());

        let Some(reopened) = unless_alarm(self.open_read_only(disk)) else { return true };
        has_alarm | self.check_reads(&reopened, rng)
    }

    /// Checks scans, point reads, the feed and `verify`.
    pub fn check_reads(&self, db: &Db, rng: &mut Rng) -> bool {
        assert!(db.keyspace_names().unwrap().iter().eq(self.model.0.keys()));
        let mut has_alarm = false;
        for (name, contents) in &self.model.0 {
            if contents.is_erased {
                assert_eq!(refusal(db.keyspace(name)), ErrorKind::Erased);
            } else {
                has_alarm |= check_keyspace(&db.keyspace(name).unwrap(), contents, rng);
            }
        }
        has_alarm |= is_alarm(self.journal.check_feed(db));
        has_alarm | is_alarm(db.verify())
    }

    /// A backup must raise an alarm, or be complete.
    fn check_backup(&self, db: &Db) -> bool {
        let copy = Disk::new(0);
        let has_alarm = is_alarm(db.backup_storage(copy.clone()));
        if !has_alarm {
            self.assert_complete(&copy);
        }
        has_alarm
    }

    /// Restores the store on `disk`, which must raise an alarm or give a complete store.
    pub fn check_restore(&self, disk: &Disk) -> bool {
        let copy = Disk::new(0);
        let builder = self.builder_with_heartbeat();
        let has_alarm = is_alarm(builder.restore_storage(disk.clone(), copy.clone(), &key()));
        if !has_alarm {
            self.assert_complete(&copy);
        }
        has_alarm
    }

    fn assert_complete(&self, copy: &Disk) {
        let db = self.open_read_only(copy).unwrap();
        db.verify().unwrap();
        assert!(Model::read(&db).unwrap() == self.model, "a copy differs");
        self.assert_feed_refused(&db, ErrorKind::Lagged);
    }

    /// A copy lacks the retained logs, and must say so in place of leaving a gap.
    fn assert_feed_refused(&self, copy: &Db, kind: ErrorKind) {
        if let Some(cursor) = &self.journal.first_cursor {
            let read = FeedRead::after(copy, cursor);
            assert!(read.log.0.is_empty());
            assert_eq!(refusal(read.outcome), kind);
        }
    }

    /// Salvages the store on `disk`. The new store must be sound, and every key that the report does
    /// not doubt must be right. Returns the report and the data, or `None` if nothing was salvaged.
    pub fn check_salvage(&self, disk: &Disk) -> Option<(SalvageReport, Model)> {
        let copy = Disk::new(0);
        let changes = disk.changes();
        let builder = self.builder_with_heartbeat();
        let outcome = builder.salvage_storage(disk.clone(), copy.clone(), &key());
        assert_eq!(disk.changes(), changes, "a salvage changed the damaged store");
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotAStore) {
            return None;
        }
        let report = unless_alarm(outcome)?;

        let db = self.builder.clone().open_storage(copy, &key()).unwrap();
        let found = Model::read(&db).unwrap();
        db.compact().unwrap();
        db.verify().unwrap();
        assert!(Model::read(&db).unwrap() == found, "compaction changed a salvaged store");

        self.assert_feed_refused(&db, ErrorKind::Rollback);

        assert!(report.may_lack_commits || found.0.keys().eq(self.model.0.keys()));
        for (name, contents) in &found.0 {
            let expected = self.model.contents(name);
            assert!(contents.is_erased == expected.is_erased || report.may_lack_commits);
            assert!(contents.entries.is_empty() || !expected.is_erased, "erased data is back");
            for key in contents.entries.keys().chain(expected.entries.keys()) {
                let is_right = contents.get(key) == expected.get(key);
                assert!(is_right || is_in_doubt(&report, name, key), "{key:?} is wrong");
            }
        }
        Some((report, found))
    }
}

/// What [`write_store`] leaves.
struct Written {
    db: Db,
    /// It has the features.
    builder: Builder,
    journal: Journal,
    /// The files before each commit.
    earlier_images: Vec<Image>,
}

/// Makes random commits, and reopens the store once on the way.
fn write_store(
    builder: &Builder,
    features: Option<&Features>,
    disk: &Disk,
    seed: u64,
    commits: usize,
) -> Written {
    let mut rng = Rng::with_seed(seed);
    let builder = match features {
        Some(features) => features.configure(builder.clone()),
        None => builder.clone(),
    };
    let open = || builder.clone().open_storage(disk.clone(), &key()).unwrap();
    let mut db = open();
    let mut journal = Journal::begin(&db, features);
    if features.is_some() {
        journal.fill_erasable_keyspaces(&db, &mut rng);
    }
    let mut earlier_images = Vec::new();
    for remaining in (0..commits).rev() {
        earlier_images.push(disk.image());
        if remaining == commits / 3 {
            db.close().unwrap();
            db = open();
        }
        if features.is_some() && remaining == commits / 2 {
            journal.commit(&db, &Commit::of_keyspace(Kind::Erase(ERASABLE_KEYSPACES[1])));
            // This turns the retained WALs into `.changes` files.
            db.reencrypt().unwrap();
        }
        if remaining >= 4 {
            journal.commit_random(&db, &mut rng);
            continue;
        }
        // The last commits are small, so that the WAL ends with several records.
        let mut commit = Commit { durability: None, ..Commit::random_batch(&mut rng) };
        commit.writes.truncate(1);
        let is_sealed = features.is_some() && remaining == 2;
        commit.writes[0].0 = if is_sealed { ERASABLE_KEYSPACES[0] } else { DEFAULT_KEYSPACE };
        journal.commit(&db, &commit);
    }
    // No commit records this time, so only the heartbeat's tick keeps these entries expired.
    journal.pass_time(Duration::from_secs(4));
    Written { db, builder, journal, earlier_images }
}

fn is_in_doubt(report: &SalvageReport, keyspace: &str, key: &[u8]) -> bool {
    let key = Bytes::copy_from_slice(key);
    report.doubts.iter().any(|doubt| doubt.keyspace == keyspace && doubt.range().contains(&key))
}

fn check_keyspace(keyspace: &Keyspace, contents: &Contents, rng: &mut Rng) -> bool {
    let entries = &contents.entries;
    let mut has_alarm = check_scan(keyspace.iter(), entries, Direction::Forward);
    has_alarm |= check_scan(keyspace.iter(), entries, Direction::Backward);

    let other_keys: Vec<_> = (0..10).map(|_| random_key(rng)).collect();
    for key in entries.keys().chain(&other_keys) {
        match unless_alarm(keyspace.get_entry(key)) {
            Some(entry) => {
                let found = entry.as_ref().map(|entry| (&entry.value[..], entry.deadline));
                assert_eq!(found, contents.get(key));
            }
            None => has_alarm = true,
        }
    }
    has_alarm
}

/// A scan must be complete, or be right up to an alarm and then end.
fn check_scan(mut scan: Iter, model: &Entries, direction: Direction) -> bool {
    let mut expected = model.iter();
    loop {
        let Some(found) = unless_alarm(direction.next_of(&mut scan).transpose()) else {
            assert!(scan.next().is_none(), "a scan went on after an error");
            return true;
        };
        assert_same_entry(found.as_ref(), direction.next_of(&mut expected));
        if found.is_none() {
            return false;
        }
    }
}

/// The value, or `None` for an alarm. Panics at any other error.
#[track_caller]
fn unless_alarm<T>(outcome: Result<T>) -> Option<T> {
    match outcome {
        Ok(value) => Some(value),
        Err(error) if matches!(error.kind(), ErrorKind::Tampered | ErrorKind::Rollback) => None,
        Err(error) => panic!("{error:?}"),
    }
}

#[track_caller]
fn is_alarm<T>(outcome: Result<T>) -> bool {
    unless_alarm(outcome).is_none()
}
