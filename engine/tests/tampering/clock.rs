//! A host that moves or stops its clock, crashes the store, and puts old files back.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use sealstone::{Builder, DEFAULT_KEYSPACE, Db, Durability, ErrorKind, Heartbeat, Result};
use sealstone_testkit::commit::{Commit, Kind, Write};
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::fakes::{Hooked, ManualClock, MemoryAnchor, Stage};
use sealstone_testkit::model::time::{Lifetime, Offset};
use sealstone_testkit::model::{Model, random_key, random_value};
use sealstone_testkit::seeds::for_each_seed;
use sealstone_testkit::{key, refusal, tiny};

const SLACK: Duration = Duration::from_secs(2);
const YEAR_MILLIS: i64 = 365 * 24 * 3600 * 1000;

/// What the store's trusted clock has done.
#[derive(Default)]
struct TimeService {
    last_reading: Option<SystemTime>,
    is_down: bool,
}

/// A store, its host, and what its owner knows.
struct World {
    rng: Rng,
    builder: Builder,
    disk: Disk,
    true_clock: ManualClock,
    host_clock: ManualClock,
    /// `None` if the store follows the host's clock.
    service: Option<Arc<Mutex<TimeService>>>,
    /// `None` if the store has an anchor.
    heartbeat: Option<Heartbeat>,
    /// Every entry, expired or not. All deadlines are fixed, so it does not depend on the time.
    model: Model,
    /// The latest time that the store has shown.
    shown: SystemTime,
    /// The files before the last commit or the last rise of the time.
    outdated: Vec<Image>,
    answers: usize,
    errors: usize,
}

impl World {
    fn new(seed: u64, has_trusted_clock: bool) -> Self {
        let true_clock = ManualClock::default();
        let host_clock = ManualClock::default();
        let mut builder = tiny().clock(host_clock.clone()).durability(Durability::Disk);
        if seed % 2 == 1 {
            builder = builder.anchor(MemoryAnchor::default()).durability(Durability::Anchored);
        }
        let service = has_trusted_clock.then(Arc::<Mutex<TimeService>>::default);
        if let Some(service) = service.clone() {
            let clock = true_clock.clone();
            let answer = move |stage| {
                let mut service = service.lock().unwrap();
                if stage == Stage::After("now") && !service.is_down {
                    service.last_reading = Some(clock.get());
                }
                !service.is_down
            };
            builder = builder.trusted_clock(Hooked::new(true_clock.clone(), answer), SLACK);
        }

        let mut world = Self {
            rng: Rng::with_seed(seed),
            builder,
            disk: Disk::new(seed),
            true_clock,
            host_clock,
            service,
            heartbeat: None,
            model: Model::default(),
            shown: ManualClock::start(),
            outdated: Vec::new(),
            answers: 0,
            errors: 0,
        };
        let db = world.open(&world.disk).unwrap();
        world.put(&db).unwrap();
        if seed.is_multiple_of(2) {
            world.heartbeat = Some(db.heartbeat().unwrap());
        }
        world
    }

    fn open(&self, disk: &Disk) -> Result<Db> {
        let mut builder = self.builder.clone();
        if let Some(heartbeat) = &self.heartbeat {
            builder = builder.expect_heartbeat(heartbeat.clone());
        }
        builder.open_storage(disk.clone(), &key())
    }

    /// From an open to a crash. The host may cut the time service off, which alone may cause errors.
    fn run_one_process(&mut self) {
        self.set_service_down(false);
        self.move_clocks();
        let db = self.open(&self.disk).unwrap();
        if self.service.is_some() {
            assert!(db.time().unwrap() >= self.true_clock.get(), "the open took no reading");
        }

        let outage_step = self.rng.usize(..40);
        for step in 0..20 {
            self.set_service_down(step >= outage_step);
            self.move_clocks();
            let outcome = match self.rng.u8(..10) {
                0..4 => self.put(&db),
                4 => db.compact(),
                _ => self.read(&db),
            };
            if let Err(error) = outcome {
                assert_eq!(error.kind(), ErrorKind::Unavailable, "{error:?}");
                assert!(self.service.is_some() && step >= outage_step, "{error:?}");
                self.errors += 1;
            }
        }
        if self.heartbeat.is_some() {
            self.heartbeat = Some(db.heartbeat().unwrap());
        }
        self.disk.halt();
        drop(db);
        self.disk.clear_faults();
        self.disk.cut_power();
    }

    fn move_clocks(&mut self) {
        self.true_clock.advance(Duration::from_millis(self.rng.u64(..4) * 500));
        let true_time = self.true_clock.get();
        // Without a trusted clock the store believes a leap, and no later entry would live.
        let leap = if self.service.is_some() { YEAR_MILLIS } else { 3000 };
        let host_time = match self.rng.u8(..8) {
            0 => Offset(-YEAR_MILLIS).from(true_time),
            1 => Offset(leap).from(true_time),
            2 | 3 => Offset(self.rng.i64(-6..4) * 500).from(self.host_clock.get()),
            4 | 5 => self.host_clock.get(),
            _ => true_time,
        };
        self.host_clock.set(host_time);
    }

    fn set_service_down(&self, is_down: bool) {
        if let Some(service) = &self.service {
            service.lock().unwrap().is_down = is_down;
        }
    }

    fn put(&mut self, db: &Db) -> Result<()> {
        let rng = &mut self.rng;
        let lifetime = Lifetime::Until(Offset(rng.i64(1..40) * 500));
        let put = Write::PutExpiring(random_key(rng), random_value(rng), lifetime);
        let commit =
            Commit { kind: Kind::Batch, writes: vec![(DEFAULT_KEYSPACE, put)], durability: None };
        let now = self.true_clock.get();
        commit.run_at(db, now)?;
        self.model.apply(&commit.effects(&self.model, now));
        Ok(())
    }

    fn read(&mut self, db: &Db) -> Result<()> {
        let before = self.disk.image();
        let sequence = db.sequence();
        let snapshot = db.snapshot();
        let found = Model::read_through(db, |keyspace| snapshot.keyspace(&keyspace))?;
        let time = snapshot.keyspace(db.default_keyspace())?.time()?;
        assert_eq!(found, self.model.at(time));
        assert!(time >= self.shown, "the time has fallen");
        match &self.service {
            Some(service) => {
                let reading = service.lock().unwrap().last_reading.unwrap();
                assert!((reading..=reading + SLACK).contains(&time), "{time:?} {reading:?}");
            }
            None => assert!(time >= self.host_clock.get()),
        }

        if self.heartbeat.is_some() {
            self.heartbeat = Some(db.heartbeat()?);
        }
        if db.sequence() > sequence {
            self.outdated.push(before);
        }
        self.shown = time;
        self.answers += 1;
        Ok(())
    }
}

fn run(seed: u64, has_trusted_clock: bool) -> World {
    let mut world = World::new(seed, has_trusted_clock);
    for _ in 0..25 {
        world.run_one_process();
    }
    assert!(world.answers > 100);

    // Each of these copies was replaced by one that differs only in its time.
    world.set_service_down(false);
    world.host_clock.set(ManualClock::start());
    world.builder = world.builder.read_only(true);
    assert!(world.outdated.len() > 10);
    for image in &world.outdated {
        assert_eq!(refusal(world.open(&Disk::holding(image))), ErrorKind::Rollback);
    }
    println!("tamperings: {}", world.answers + world.errors + world.outdated.len());
    world
}

#[test]
fn with_a_heartbeat_or_an_anchor_no_clock_brings_an_expired_entry_back() {
    for_each_seed(4, |seed| assert_eq!(run(seed, false).errors, 0));
}

#[test]
fn with_a_trusted_clock_the_time_stays_within_the_slack_or_calls_fail() {
    for_each_seed(4, |seed| assert!(run(seed, true).errors > 0));
}
