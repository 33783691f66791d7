//! What a deadline does to reads, writes, conditions, transactions and proofs.

use std::sync::mpsc;
use std::time::{Duration, UNIX_EPOCH};

use sealstone::proof::{Freshness, Verifier};
use sealstone::{Db, Durability, ErrorKind, Expiry, KeyspaceOptions};
use sealstone_testkit::fakes::{Hooked, ManualClock, MemoryAnchor, Stage};
use sealstone_testkit::{assert_refused, count_entries, refusal, tiny};

use super::support::{HOUR, MINUTE, Timed};

#[test]
fn an_entry_lives_until_its_deadline_and_then_hides_older_versions() {
    let store = Timed::new(tiny());
    store.db.put("a", "older").unwrap();
    store.db.compact().unwrap();
    store.db.put_with_ttl("a", "newer", MINUTE).unwrap();

    store.clock.advance(MINUTE - Duration::from_millis(1));
    assert_eq!(store.db.ttl("a").unwrap(), Some(Duration::from_millis(1)));
    store.clock.advance(Duration::from_millis(1));
    for step in [Db::sync, Db::flush, Db::compact] {
        step(&store.db).unwrap();
        assert!(!store.has("a"));
        assert_eq!(store.db.get_many(["a"]).unwrap(), [None]);
        assert_eq!(count_entries(store.db.iter()), 0);
    }
    assert!(store.db.stats().unwrap().keyspaces[0].levels.is_empty());
}

#[test]
fn a_deadline_is_read_changed_and_removed() {
    let Timed { db, clock, .. } = Timed::new(tiny());
    let deadline = |key| db.get_entry(key).unwrap().unwrap().deadline;
    db.put_with_expiry("a", "1", clock.get() + HOUR).unwrap();
    assert_eq!(deadline("a"), Some(clock.get() + HOUR));

    assert!(db.set_ttl("a", MINUTE).unwrap());
    assert_eq!(db.iter().entries().next().unwrap().unwrap().deadline, Some(clock.get() + MINUTE));
    assert!(db.set_expiry("a", Expiry::Never).unwrap());
    assert_eq!(deadline("a"), None);
    assert_eq!(db.ttl("a").unwrap(), None);

    // An enclave has no times before 1970.
    let long_ago = UNIX_EPOCH.checked_sub(HOUR).unwrap_or(UNIX_EPOCH);
    assert!(db.set_expiry("a", long_ago).unwrap());
    assert!(!db.set_ttl("a", HOUR).unwrap());
    assert_eq!(db.get("a").unwrap(), None);
    assert_refused(db.put_with_ttl("a", "1", Duration::MAX), ErrorKind::InvalidInput, "9999");
}

#[test]
fn a_default_applies_to_every_way_of_writing_and_an_update_keeps_the_deadline() {
    let Timed { db, clock, .. } = Timed::new(tiny());
    let sessions = db.keyspace_with("s", KeyspaceOptions::new().default_ttl(HOUR)).unwrap();
    sessions.put("put", "").unwrap();
    sessions.increment("counter", 1).unwrap();
    sessions.update("update", |_| Some("")).unwrap();
    db.batch().put_in(&sessions, "batch", "").put("elsewhere", "").commit().unwrap();
    db.transact(|tx| tx.keyspace(&sessions)?.put("transaction", "")).unwrap();
    let mut load = sessions.bulk_load().unwrap();
    load.put("load", "").unwrap();
    load.put_with_expiry("pinned", "", Expiry::Never).unwrap();
    load.commit().unwrap();

    clock.advance(HOUR - MINUTE);
    assert_eq!(sessions.increment("counter", 1).unwrap(), 2);
    sessions.update("update", |_| Some("again")).unwrap();
    db.transact(|tx| tx.keyspace(&sessions)?.increment("counter", 1)).unwrap();
    assert_eq!(count_entries(sessions.iter()), 7);

    clock.advance(MINUTE);
    assert_eq!(count_entries(sessions.iter()), 1);
    assert_eq!(sessions.increment("counter", 1).unwrap(), 1);
    assert!(db.contains_key("elsewhere").unwrap());
}

#[test]
fn an_expired_entry_fails_require_value_and_passes_require_absent() {
    let Timed { db, clock, .. } = Timed::new(tiny());
    db.put_with_ttl("lock", "ada", MINUTE).unwrap();
    let renew = || db.batch().require_value("lock", "ada").put("log", "").commit();
    let take = || db.batch().require_absent("lock").put("log", "").commit();
    renew().unwrap();
    assert_eq!(refusal(take()), ErrorKind::Conflict);
    clock.advance(MINUTE);
    assert_eq!(refusal(renew()), ErrorKind::Conflict);
    take().unwrap();
}

#[test]
fn a_transaction_conflicts_if_what_it_read_alive_has_expired() {
    let reads: [fn(&sealstone::Transaction) -> bool; 2] =
        [|tx| tx.contains_key("token").unwrap(), |tx| tx.iter().next_back().is_some()];
    for read in reads {
        let Timed { db, clock, .. } = Timed::new(tiny());
        db.put_with_ttl("token", "", MINUTE).unwrap();
        let mut tx = db.transaction();
        clock.advance(MINUTE);
        assert!(read(&tx), "it has one time");
        tx.put("access", "granted").unwrap();
        assert_refused(tx.commit(), ErrorKind::Conflict, "expired");
    }
}

#[test]
fn a_transaction_does_not_conflict_with_the_expiry_of_its_own_writes() {
    let Timed { db, clock, .. } = Timed::new(tiny());
    let mut tx = db.transaction();
    tx.put_with_ttl("a", "", MINUTE).unwrap();
    tx.put_with_ttl("b", "", Duration::ZERO).unwrap();
    clock.advance(HOUR);
    assert_eq!(count_entries(tx.iter()), 1);
    assert_eq!(tx.ttl("a").unwrap(), Some(MINUTE));
    tx.commit().unwrap();
    assert_eq!(count_entries(db.iter()), 0);
}

#[test]
fn a_snapshot_keeps_its_entries_through_compaction_and_the_scans_of_others() {
    let Timed { db, clock, .. } = Timed::new(tiny());
    for number in 0..100_u8 {
        db.put_with_ttl([number], "", MINUTE).unwrap();
    }
    let snapshot = db.snapshot();
    clock.advance(HOUR);
    // This scan records the stretch as dead, at the snapshot's own sequence.
    assert_eq!(count_entries(db.iter()), 0);
    assert_eq!(count_entries(snapshot.iter()), 100);
    db.compact().unwrap();
    assert_eq!(count_entries(snapshot.iter()), 100);
    assert_eq!(snapshot.ttl([7]).unwrap(), Some(MINUTE));
}

#[test]
fn an_entry_does_not_seem_to_expire_while_its_renewal_waits_for_the_anchor() {
    let (arrive, arrived) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let anchor = Hooked::new(MemoryAnchor::default(), move |stage| {
        if stage == Stage::Before("swap") && std::thread::current().name() == Some("renewer") {
            arrive.send(()).unwrap();
            released.lock().unwrap().recv().unwrap();
        }
        true
    });
    // A reader of such a store records no expiry itself, so only the hold can make it wait.
    let Timed { db, clock, .. } = Timed::new(tiny().anchor(anchor).durability(Durability::Os));
    db.put_with_ttl("lease", "ada", MINUTE).unwrap();

    std::thread::scope(|scope| {
        let renew = || {
            let mut batch = db.batch();
            batch.require_value("lease", "ada").put_with_ttl("lease", "ada", HOUR);
            batch.durability(Durability::Anchored).commit().unwrap();
        };
        std::thread::Builder::new().name("renewer".into()).spawn_scoped(scope, renew).unwrap();
        arrived.recv().unwrap();
        clock.advance(MINUTE);
        let readers = [
            scope.spawn(|| db.get("lease").unwrap().is_some()),
            scope.spawn(|| db.snapshot().contains_key("lease").unwrap()),
            scope.spawn(|| db.iter().next().is_some()),
        ];
        // This only gives the readers a chance to answer too early.
        std::thread::sleep(Duration::from_millis(50));
        release.send(()).unwrap();
        assert_eq!(readers.map(|reader| reader.join().unwrap()), [true; 3]);
    });
}

#[test]
fn a_proof_covers_the_deadline_and_a_digest_the_time() {
    let Timed { db, clock, .. } =
        Timed::new(tiny().default_keyspace(KeyspaceOptions::new().proofs(true)));
    let verifier = Verifier::new(db.public_key().unwrap(), "default", Freshness::AtLeast(0));
    let prove = || {
        let proof = db.digest().unwrap().prove("a").unwrap();
        let digest = verifier.digest(&proof).unwrap();
        (digest.time(), digest.check(&proof).unwrap())
    };
    db.put("a", "older").unwrap();
    db.flush().unwrap();
    assert_eq!(prove().0, None);

    let start = ManualClock::start().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
    db.put_with_ttl("a", "newer", MINUTE).unwrap();
    let (time, page) = prove();
    assert_eq!(time, Some(start));
    assert_eq!(page.entries, [(b"a".to_vec(), b"newer".to_vec())]);
    assert_eq!(page.deadlines[&b"a"[..]], start + 60_000);

    db.flush().unwrap();
    clock.advance(MINUTE);
    let (time, page) = prove();
    assert_eq!(time, Some(start + 60_000));
    assert!(page.entries.is_empty());
}

#[test]
fn only_a_deadline_that_is_committed_raises_format_1() {
    let store = Timed::new(tiny().new_store_format(1));
    let db = &store.db;
    db.put("old", "1").unwrap();
    db.time().unwrap();
    db.heartbeat().unwrap();
    let refused = db.batch().require_absent("old").put_with_ttl("a", "", HOUR).commit();
    assert_eq!(refusal(refused), ErrorKind::Conflict);
    assert_eq!(db.format_version(), 1);

    db.put_with_ttl("a", "", HOUR).unwrap();
    assert_eq!(db.format_version(), 2);
    let reopened = store.crashed_and_set_back(tiny());
    assert_eq!(reopened.ttl("a").unwrap(), Some(HOUR));
    assert!(reopened.contains_key("old").unwrap());
}

#[test]
fn a_load_raises_format_1_at_its_first_deadline() {
    let Timed { db, clock, .. } = Timed::new(tiny().new_store_format(1));
    let mut load = db.bulk_load().unwrap();
    load.put("a", "").unwrap();
    load.put_with_ttl("b", "", MINUTE).unwrap();
    load.commit().unwrap();
    clock.advance(MINUTE);
    db.put("c", "").unwrap();
    assert_eq!(count_entries(db.iter()), 2);
    db.verify().unwrap();
}

#[test]
fn the_deadline_after_a_ttl_is_the_one_that_a_put_gets() {
    let Timed { db, clock, .. } = Timed::new(tiny());
    let keyspace = db.keyspace("sessions").unwrap();
    clock.advance(MINUTE);
    let deadline = keyspace.deadline_after(HOUR).unwrap();
    assert_eq!(deadline, clock.get() + HOUR);

    keyspace.put_with_ttl("a", "1", HOUR).unwrap();
    assert_eq!(keyspace.get_entry("a").unwrap().unwrap().deadline, Some(deadline));
    assert_eq!(refusal(keyspace.deadline_after(Duration::MAX)), ErrorKind::InvalidInput);
}
