//! The store's time under a host that moves its clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use sealstone::{Db, Durability, ErrorKind, MemoryStorage};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::{Hooked, ManualClock, MemoryAnchor, Stage};
use sealstone_testkit::{assert_refused, count_entries, eventually, key, refusal, tiny};

use super::support::{HOUR, MINUTE, Timed};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const SLACK: Duration = Duration::from_secs(10);

/// A clock that counts its readings, and that can be cut off.
#[derive(Clone, Default)]
struct Watched {
    clock: ManualClock,
    readings: Arc<AtomicU32>,
    is_down: Arc<AtomicBool>,
}

impl Watched {
    fn hooked(&self) -> Hooked<ManualClock> {
        let Self { clock, readings, is_down } = self.clone();
        Hooked::new(clock, move |stage| {
            readings.fetch_add((stage == Stage::Before("now")).into(), Relaxed);
            !is_down.load(Relaxed)
        })
    }
}

/// A store in which `a` has just been found expired.
fn after_an_expiry(builder: sealstone::Builder) -> Timed {
    let store = Timed::new(builder);
    store.db.put_with_ttl("a", "", MINUTE).unwrap();
    store.clock.advance(MINUTE);
    assert!(!store.has("a"));
    store
}

#[test]
fn a_clock_that_is_set_back_revives_nothing() {
    let recorders: [fn(&Db); 4] = [
        |db| db.put("other", "").unwrap(),
        |db| db.sync().unwrap(),
        |db| db.flush().unwrap(),
        |db| db.close().unwrap(),
    ];
    for record in recorders {
        let store = after_an_expiry(tiny());
        store.clock.set(ManualClock::start());
        assert!(!store.has("a"));
        record(&store.db);
        for read_only in [true, false] {
            let reopened = store.crashed_and_set_back(tiny().read_only(read_only));
            assert_eq!(reopened.get("a").unwrap(), None);
            assert_eq!(reopened.time().unwrap(), ManualClock::start() + MINUTE);
        }
    }
}

#[test]
fn an_expiry_that_was_seen_is_recorded_without_any_further_call() {
    let builder = Db::builder().upkeep_interval(Duration::from_millis(5));
    let store = after_an_expiry(builder);
    eventually(|| store.crashed_and_set_back(tiny()).get("a").unwrap().is_none());
}

#[test]
fn a_heartbeat_covers_the_time() {
    let store = Timed::new(tiny());
    store.db.put_with_ttl("a", "", MINUTE).unwrap();
    store.db.sync().unwrap();
    let before = Disk::holding(&store.disk.image());
    store.clock.advance(MINUTE);
    let expecting = tiny().expect_heartbeat(store.db.heartbeat().unwrap());

    assert_eq!(store.crashed_and_set_back(expecting.clone()).get("a").unwrap(), None);
    assert_eq!(refusal(expecting.open_storage(before, &key())), ErrorKind::Rollback);
}

#[test]
fn with_an_anchor_no_answer_shows_an_expiry_before_that_is_anchored() {
    let answers: [fn(&Db); 5] = [
        |db| assert_eq!(db.get("a").unwrap(), None),
        |db| assert_eq!(count_entries(db.snapshot().iter()), 0),
        |db| assert!(!db.set_ttl("a", HOUR).unwrap()),
        |db| assert!(db.batch().require_value("a", "").put("b", "").commit().is_err()),
        |db| assert!(!db.transact(|tx| tx.contains_key("a")).unwrap()),
    ];
    for answer in answers {
        let anchor = MemoryAnchor::default();
        let store = Timed::new(tiny().anchor(anchor.clone()));
        store.db.put_with_ttl("a", "", MINUTE).unwrap();
        let before = Disk::holding(&store.disk.image());
        store.clock.advance(MINUTE);
        answer(&store.db);

        let rolled_back = tiny().anchor(anchor.fork()).open_storage(before, &key());
        assert_eq!(refusal(rolled_back), ErrorKind::Rollback);
        assert_eq!(store.crashed_and_set_back(tiny().anchor(anchor)).get("a").unwrap(), None);
    }
}

#[test]
fn nothing_without_a_deadline_reads_the_clock() {
    let watched = Watched::default();
    let db = tiny().clock(watched.hooked()).open_storage(MemoryStorage::new(), &key()).unwrap();
    let read = || {
        assert!(db.contains_key("plain").unwrap());
        assert_eq!(count_entries(db.iter()), 1);
    };
    db.transact(|tx| tx.put("plain", "")).unwrap();
    db.compact().unwrap();
    db.heartbeat().unwrap();
    read();
    assert_eq!(watched.readings.load(Relaxed), 0);

    db.keyspace("sessions").unwrap().put_with_ttl("a", "", HOUR).unwrap();
    let readings = watched.readings.load(Relaxed);
    read();
    assert_eq!(watched.readings.load(Relaxed), readings);
}

#[test]
fn a_time_that_is_years_ahead_is_set_back_on_request_and_replicas_follow() {
    let store = Timed::new(tiny());
    store.db.put_with_ttl("a", "", HOUR).unwrap();
    store.db.flush().unwrap();
    store.clock.advance(YEAR);
    store.db.put("b", "").unwrap();
    store.clock.set(ManualClock::start());
    let replica = store.builder.clone().open_replica(store.disk.clone(), key()).unwrap();
    assert_eq!(replica.get("a").unwrap(), None);
    store.db.close().unwrap();

    let db = store.builder.clone().reset_time().open_storage(store.disk.clone(), &key()).unwrap();
    assert_eq!(db.time().unwrap(), ManualClock::start());
    assert_eq!(db.ttl("a").unwrap(), Some(HOUR));
    replica.refresh().unwrap();
    assert!(replica.get("a").unwrap().is_some());
}

#[test]
fn a_trusted_clock_bounds_the_time_whatever_the_hosts_says() {
    let trusted = Watched::default();
    let store = Timed::new(tiny().trusted_clock(trusted.hooked(), SLACK));
    assert!(trusted.readings.load(Relaxed) > 0, "the open takes a reading");
    store.db.put_with_ttl("spent", "", HOUR).unwrap();

    let start = ManualClock::start();
    for host_time in [start + SLACK / 2, start + YEAR, start - YEAR, start - YEAR + SLACK / 2] {
        store.clock.set(host_time);
        assert!(store.has("spent"));
        assert!((start..=start + SLACK).contains(&store.db.time().unwrap()));
    }
    trusted.clock.advance(HOUR);
    store.clock.advance(SLACK);
    assert!(!store.has("spent"));
}

#[test]
fn a_host_that_stops_its_clock_gets_a_bounded_number_of_answers() {
    let trusted = Watched::default();
    let store = Timed::new(tiny().trusted_clock(trusted.hooked(), SLACK));
    store.db.put_with_ttl("session", "", MINUTE).unwrap();
    trusted.clock.advance(HOUR);
    let answers = (0..200_000).take_while(|_| store.has("session")).count();
    assert!((1..=100_000).contains(&answers), "{answers}");
}

#[test]
fn without_slack_each_call_takes_a_reading() {
    let trusted = Watched::default();
    let store = Timed::new(tiny().trusted_clock(trusted.hooked(), Duration::ZERO));
    store.db.put_with_ttl("session", "", MINUTE).unwrap();
    assert!(store.has("session"));
    trusted.clock.advance(MINUTE);
    assert!(!store.has("session"));
}

#[test]
fn a_reading_that_cannot_be_renewed_fails_only_what_has_a_deadline() {
    let trusted = Watched::default();
    let store = Timed::new(tiny().trusted_clock(trusted.hooked(), SLACK));
    let db = &store.db;
    db.batch().put("plain", "").put_with_ttl("session", "", HOUR).commit().unwrap();
    trusted.is_down.store(true, Relaxed);
    store.clock.advance(SLACK);

    assert_refused(db.get("session"), ErrorKind::Unavailable, "trusted clock");
    assert_eq!(refusal(db.snapshot().get("session")), ErrorKind::Unavailable);
    assert_eq!(refusal(db.put_with_ttl("other", "", HOUR)), ErrorKind::Unavailable);
    let mut scan = db.iter();
    assert_eq!(scan.next().unwrap().unwrap().0, "plain");
    assert_eq!(refusal(scan.next().unwrap()), ErrorKind::Unavailable);
    db.put("plain", "again").unwrap();
    assert!(db.snapshot().contains_key("plain").unwrap());

    let copy = Disk::holding(&store.disk.image());
    let refused = store.builder.clone().open_storage(copy.clone(), &key());
    assert_eq!(refusal(refused), ErrorKind::Unavailable);
    assert_eq!(copy.changes(), 0);
    trusted.is_down.store(false, Relaxed);
    assert!(store.has("session"));
}

#[test]
fn a_time_beyond_the_trusted_clock_is_refused_until_it_is_reset() {
    let store = Timed::new(tiny());
    store.clock.advance(YEAR);
    store.db.put_with_ttl("a", "", MINUTE).unwrap();
    store.db.close().unwrap();

    let trusting = store.builder.trusted_clock(ManualClock::default(), SLACK);
    for read_only in [true, false] {
        let refused =
            trusting.clone().read_only(read_only).open_storage(store.disk.clone(), &key());
        assert_refused(refused, ErrorKind::Unavailable, "reset_time");
    }
    let db = trusting.reset_time().open_storage(store.disk, &key()).unwrap();
    assert_eq!(db.time().unwrap(), ManualClock::start());
}

#[test]
fn only_an_enclave_has_no_default_clock() {
    let db = tiny().open_storage(MemoryStorage::new(), &key()).unwrap();
    let put = db.put_with_ttl("a", "", HOUR);
    if cfg!(target_env = "sgx") {
        assert_refused(put, ErrorKind::InvalidInput, "enclave");
    } else {
        put.unwrap();
    }
    let accepting = tiny().clock(sealstone::SystemClock);
    let db = accepting.open_storage(MemoryStorage::new(), &key()).unwrap();
    db.put_with_ttl("a", "", HOUR).unwrap();
    assert!(db.ttl("a").unwrap().unwrap() <= HOUR);
}

#[test]
fn a_replica_keeps_its_time_when_the_writer_loses_the_commit_that_brought_it() {
    let anchored = tiny().anchor(MemoryAnchor::default());
    let store = Timed::new(anchored.clone());
    store.db.put_with_ttl("session", "", MINUTE).unwrap();
    let anchored_files = store.disk.image();

    store.clock.advance(HOUR);
    store.db.batch().put("lost", "").durability(Durability::Os).commit().unwrap();
    let shared = Disk::holding(&store.disk.image());
    let behind = anchored.clock(ManualClock::default());
    let replica = behind.clone().open_replica(shared.clone(), key()).unwrap();
    assert_eq!(replica.get("session").unwrap(), None);

    store.disk.halt();
    let restarted = Disk::holding(&anchored_files);
    let _writer = behind.open_storage(restarted.clone(), &key()).unwrap();
    shared.overwrite(&restarted.image());
    replica.refresh().unwrap();
    assert_eq!(replica.get("session").unwrap(), None);
}

#[test]
fn an_open_that_the_trusted_clock_refuses_does_not_fence_the_writer() {
    let anchored = tiny().anchor(MemoryAnchor::default());
    let store = Timed::new(anchored.clone());
    store.clock.advance(YEAR);
    store.db.put_with_ttl("session", "", MINUTE).unwrap();
    store.db.flush().unwrap();

    let second = anchored.trusted_clock(ManualClock::default(), SLACK);
    let copy = Disk::holding(&store.disk.image());
    assert_eq!(refusal(second.open_storage(copy, &key())), ErrorKind::Unavailable);
    store.db.put("still", "the writer").unwrap();
}

#[test]
fn calls_do_not_wait_for_a_clock_that_has_just_timed_out() {
    let timeouts = Arc::new(AtomicU32::new(0));
    let is_down = Arc::new(AtomicBool::new(false));
    let (counted, watched) = (timeouts.clone(), is_down.clone());
    let hanging = Hooked::new(ManualClock::default(), move |stage| {
        let times_out = stage == Stage::Before("now") && watched.load(Relaxed);
        if times_out {
            counted.fetch_add(1, Relaxed);
            std::thread::sleep(Duration::from_secs(1));
        }
        !times_out
    });
    let Timed { db, clock, .. } = Timed::new(tiny().trusted_clock(hanging, SLACK));
    db.batch().put("plain", "").put_with_ttl("session", "", HOUR).commit().unwrap();

    is_down.store(true, Relaxed);
    clock.advance(MINUTE);
    assert_eq!(refusal(db.get("session")), ErrorKind::Unavailable);
    std::thread::sleep(Duration::from_millis(200));
    assert!(db.snapshot().get("plain").unwrap().is_some());
    assert_eq!(refusal(db.set_ttl("session", HOUR)), ErrorKind::Unavailable);
    assert_eq!(timeouts.load(Relaxed), 1);
}
