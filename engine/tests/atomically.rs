//! Commits outside a transaction from inside its closure, and a transaction's sequence.

use std::time::Duration;

use sealstone::{Db, Error, ErrorKind, KeyspaceOptions, MemoryStorage, Result};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::{ManualClock, MemoryAnchor, MemoryKeys};
use sealstone_testkit::{assert_refused, key, tiny};

fn open() -> Db {
    let builder = tiny().clock(ManualClock::default()).keyspace_secrets(MemoryKeys::default());
    builder.open_storage(MemoryStorage::new(), &key()).unwrap()
}

#[test]
fn every_outer_commit_is_refused_and_fails_the_transaction_even_if_it_is_ignored() {
    let db = open();
    let other = db.keyspace_with("other", KeyspaceOptions::new().erasable(true)).unwrap();
    db.keyspace("plain").unwrap();
    db.put("a", "1").unwrap();
    let mistakes: [&dyn Fn() -> Result<()>; 17] = [
        &|| db.put("a", "2"),
        &|| other.put("a", "2"),
        &|| other.typed::<u8, u8>().put(&1, &2),
        &|| db.put_with_ttl("a", "2", Duration::from_secs(1)),
        &|| db.set_ttl("a", Duration::ZERO).map(drop),
        &|| db.delete("a"),
        &|| db.delete_prefix("a"),
        &|| db.clear(),
        &|| db.take("a").map(drop),
        &|| db.increment("n", 1).map(drop),
        &|| db.batch().put("a", "2").commit(),
        &|| db.batch().put("a", "2").commit_numbered().map(drop),
        &|| db.transact(|inner| inner.put("a", "2")),
        &|| {
            let mut load = db.bulk_load()?;
            load.put("a", "2")?;
            load.commit().map(drop)
        },
        &|| db.keyspace("new").map(drop),
        &|| db.drop_keyspace("plain").map(drop),
        &|| db.erase_keyspace("other"),
    ];

    let sequence = db.sequence();
    for (number, mistake) in mistakes.iter().enumerate() {
        let mut outcomes = Vec::new();
        let outcome = db.atomically(|tx| {
            outcomes.push(mistake());
            tx.put("inside", "")
        });
        assert_refused(outcome, ErrorKind::InvalidInput, "outside its transaction");
        assert_eq!(outcomes.len(), 1, "mistake {number}");
        assert_refused(outcomes.remove(0), ErrorKind::InvalidInput, "outside its transaction");
        assert_eq!(db.sequence(), sequence, "mistake {number}");
    }
}

#[test]
fn reads_other_stores_and_other_threads_are_left_alone() {
    let db = open();
    let elsewhere = open();
    db.keyspace("users").unwrap();
    db.atomically(|tx| {
        assert_eq!(db.get("a")?, None);
        db.atomically(|inner| inner.get("a"))?;
        elsewhere.put("a", "")?;
        std::thread::scope(|scope| scope.spawn(|| db.put("thread", "")).join().unwrap())?;
        tx.keyspace(&db.keyspace("users")?)?.put("ada", "")
    })
    .unwrap();
    assert!(elsewhere.contains_key("a").unwrap() && db.contains_key("thread").unwrap());
    assert!(db.keyspace("users").unwrap().contains_key("ada").unwrap());
}

#[test]
#[cfg(panic = "unwind")]
fn the_guard_ends_with_a_closure_that_panics() {
    let db = open();
    let panics = || db.atomically::<()>(|_| panic!("on purpose"));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).is_err());
    db.put("a", "").unwrap();
}

#[test]
fn a_tick_inside_the_closure_is_not_refused() {
    let clock = ManualClock::default();
    let builder = tiny().clock(clock.clone()).anchor(MemoryAnchor::default());
    let db = builder.open_storage(MemoryStorage::new(), &key()).unwrap();
    db.put_with_ttl("session", "", Duration::from_secs(1)).unwrap();
    clock.advance(Duration::from_secs(2));

    let before = db.sequence();
    db.atomically(|tx| {
        assert_eq!(tx.get("session")?, None);
        assert_eq!(db.sequence(), before + 1, "the expiry is anchored by a tick");
        tx.put("a", "")
    })
    .unwrap();
}

#[test]
#[cfg(unix)]
fn transact_lets_outer_commits_through_and_warns_once() {
    let folder = tempfile::tempdir().unwrap();
    let db = tiny().open(folder.path(), &key()).unwrap();
    let warnings = || crate::warnings::warnings(folder.path().to_str().unwrap());
    assert!(warnings().is_empty());
    db.transact(|tx| tx.put("inside", "")).unwrap();
    assert!(warnings().is_empty());

    db.transact(|_| db.put("a", "").and(db.put("b", ""))).unwrap();
    assert_eq!(db.len().unwrap(), 3);
    assert_eq!(warnings().len(), 1);
    assert!(warnings()[0].contains("outside its transaction"));
}

#[test]
fn a_transaction_learns_the_sequence_that_the_feed_shows() {
    let db = tiny().retain_changes(1 << 20).open_storage(MemoryStorage::new(), &key()).unwrap();
    let mut changes = db.changes(&db.change_cursor().unwrap()).unwrap();
    let mut next_sequence = || changes.next_ready().unwrap().unwrap().sequence();

    let mut tx = db.transaction();
    tx.put("a", "").unwrap();
    tx.put("b", "").unwrap();
    assert_eq!(tx.commit_numbered().unwrap(), next_sequence());

    let mut attempts = 0;
    let outcome = db.try_atomically_numbered(|tx| {
        attempts += 1;
        tx.get("a")?;
        if attempts == 1 {
            std::thread::scope(|scope| scope.spawn(|| db.put("a", "2")).join().unwrap())?;
        }
        tx.put("c", "")?;
        Ok::<_, Error>(attempts)
    });
    let of_the_conflict = next_sequence();
    assert_eq!(outcome.unwrap(), (2, of_the_conflict + 1));
    assert_eq!(next_sequence(), of_the_conflict + 1);
}

#[test]
fn a_sequence_that_was_given_out_survives_a_power_cut() {
    for seed in 0..8 {
        let writes = seed % 2 == 0;
        let disk = Disk::new(seed);
        let builder = Db::builder().background_threads(0);
        let db = builder.clone().open_storage(disk.clone(), &key()).unwrap();
        for number in 0..50_u8 {
            db.put([number], [number; 200]).unwrap();
        }
        let ((), sequence) =
            db.atomically_numbered(|tx| if writes { tx.put("last", "") } else { Ok(()) }).unwrap();
        assert_eq!(sequence, db.sequence());

        disk.halt();
        drop(db);
        disk.cut_power();
        disk.clear_faults();
        assert_eq!(builder.open_storage(disk, &key()).unwrap().sequence(), sequence);
    }
}
