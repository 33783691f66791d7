//! Reads that open no value, through `Readable`.

use std::time::Duration;

use sealstone::{Db, ErrorKind, Readable, Result, Transaction};
use sealstone_testkit::fakes::{ManualClock, MemoryAnchor};
use sealstone_testkit::tamper::kind;
use sealstone_testkit::{refusal, tiny};

use super::support::{all, key_of, open, open_recorded};

const SECOND: Duration = Duration::from_secs(1);

fn assert_has_keys(source: &impl Readable, expected: &[&str]) {
    assert_eq!(all(source.keys()), expected);
    assert!(all(source.keys().rev()).iter().rev().eq(expected));
    assert_eq!(source.len().unwrap(), expected.len() as u64);
    assert_eq!(source.is_empty().unwrap(), expected.is_empty());
    for key in ["a", "b", "c", "d"] {
        assert_eq!(source.contains_key(key).unwrap(), expected.contains(&key), "{key}");
    }
}

#[test]
fn one_function_reads_a_store_a_keyspace_a_snapshot_and_a_transaction() {
    let db = open(tiny());
    let other = db.keyspace("other").unwrap();
    assert_has_keys(&db, &[]);
    assert_eq!((db.first().unwrap(), db.last().unwrap()), (None, None));
    db.batch().put("a", "1").put("b", "2").put_in(&other, "d", "4").commit().unwrap();
    let snapshot = db.snapshot();
    let mut tx = db.transaction();
    tx.put("c", "3").unwrap();
    db.delete("a").unwrap();
    other.put("a", "1").unwrap();

    assert_has_keys(&db, &["b"]);
    assert_has_keys(&other, &["a", "d"]);
    assert_has_keys(&snapshot, &["a", "b"]);
    assert_has_keys(&tx, &["a", "b", "c"]);
    assert_has_keys(&snapshot.view_of(&other).unwrap(), &["d"]);
    assert_has_keys(&db.view_of(&other).unwrap(), &["a", "d"]);
    assert_eq!(tx.first().unwrap(), Some(("a".into(), "1".into())));
    assert_eq!(key_of(Readable::last(&tx)).unwrap(), "c");
    assert_eq!(refusal(open(tiny()).view_of(&other)), ErrorKind::InvalidInput);
}

#[test]
fn a_damaged_value_shows_that_no_value_is_decrypted() {
    let (db, storage) = open_recorded(Db::builder().background_threads(0));
    let mut rng = fastrand::Rng::with_seed(1);
    db.put("a", Vec::from_iter((0..2000).map(|_| rng.u8(..)))).unwrap();
    db.flush().unwrap();
    let mut image = storage.disk.image();
    let (_, table) = image.iter_mut().find(|(name, _)| kind(name) == "table").unwrap();
    table[1000] ^= 1;
    storage.disk.overwrite(&image);

    assert_has_keys(&db, &["a"]);
    assert_has_keys(&db.transaction(), &["a"]);
    assert_eq!(db.ttl("a").unwrap(), None);
    assert_eq!(refusal(db.get("a")), ErrorKind::Tampered);
    assert_eq!(refusal(db.first()), ErrorKind::Tampered);
}

#[test]
fn no_value_file_is_read() {
    let (db, storage) = open_recorded(Db::builder().background_threads(0));
    db.batch().put("a", [1; 8000]).put("b", [2; 8000]).commit().unwrap();
    db.flush().unwrap();
    let other_than_tables =
        || storage.take_reads().iter().filter(|read| kind(&read.file) != "table").count();
    other_than_tables();

    assert_has_keys(&db, &["a", "b"]);
    assert_eq!(other_than_tables(), 0);
    db.get("a").unwrap();
    assert_eq!(other_than_tables(), 1);
}

#[test]
fn a_count_fails_rather_than_count_an_error() {
    let db = open(tiny());
    db.put("a", "").unwrap();
    let keys = db.keys();
    db.close().unwrap();
    assert_eq!(refusal(keys.try_count()), ErrorKind::Closed);
    assert_eq!(refusal(db.is_empty()), ErrorKind::Closed);
}

#[test]
fn an_expiry_is_anchored_before_a_key_is_reported_gone() {
    let reads: [fn(&Db) -> Result<bool>; 3] =
        [|db| db.contains_key("a"), |db| Ok(db.len()? > 0), |db| Ok(!db.is_empty()?)];
    for has_key in reads {
        let clock = ManualClock::default();
        let db = open(tiny().clock(clock.clone()).anchor(MemoryAnchor::default()));
        db.put_with_ttl("a", "", SECOND).unwrap();
        let snapshot = db.snapshot();
        assert!(has_key(&db).unwrap());

        clock.advance(SECOND);
        let before = db.sequence();
        assert!(!has_key(&db).unwrap());
        assert_eq!(db.sequence(), before + 1, "a tick has recorded the time");
        assert_has_keys(&snapshot, &["a"]);
    }
}

#[test]
fn a_transaction_conflicts_if_a_key_that_it_saw_changes_or_expires() {
    let reads: [fn(&Transaction) -> Result<bool>; 2] =
        [|tx| tx.contains_key("a"), |tx| Ok(tx.len()? == 1)];
    for has_key in reads {
        for expires in [false, true] {
            let clock = ManualClock::default();
            let db = open(tiny().clock(clock.clone()));
            db.put_with_ttl("a", "", SECOND).unwrap();
            let mut tx = db.transaction();
            assert!(has_key(&tx).unwrap());
            tx.put("b", "").unwrap();
            if expires {
                clock.advance(SECOND);
            } else {
                db.delete("a").unwrap();
            }
            assert_eq!(refusal(tx.commit()), ErrorKind::Conflict);
        }
    }
}
