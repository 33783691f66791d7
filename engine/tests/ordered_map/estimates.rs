//! Estimates of a range's keys and bytes.

use sealstone::{Db, Estimate};

use super::support::{open, open_recorded};

const COUNT: u32 = 20_000;

fn fill(db: &Db) {
    let mut numbers = Vec::from_iter(0..COUNT);
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    for number in numbers {
        db.put(number.to_be_bytes(), [7; 100]).unwrap();
    }
}

fn estimate(db: &Db, start: u32, end: u32) -> Estimate {
    db.estimate_range(start.to_be_bytes()..end.to_be_bytes()).unwrap()
}

#[track_caller]
fn assert_near(found: u64, expected: u64) {
    assert!(found.abs_diff(expected) <= expected / 10, "{found} is far from {expected}");
}

#[test]
fn estimates_are_close_within_a_memtable_and_within_a_table() {
    let db = open(Db::builder().background_threads(0));
    fill(&db);
    assert_eq!(estimate(&db, 100, 400).keys, 300);
    for is_flushed in [false, true] {
        let mut bytes_per_key = 104;
        if is_flushed {
            db.flush().unwrap();
            let stats = db.stats().unwrap().keyspaces.remove(0);
            assert_eq!(stats.levels[0].tables, 1);
            bytes_per_key = stats.bytes() / u64::from(COUNT);
        }
        for (start, end) in [(0, COUNT), (0, 1000), (7000, 7500), (3000, 18_000)] {
            let found = estimate(&db, start, end);
            assert_near(found.keys, (end - start).into());
            assert_near(found.bytes, u64::from(end - start) * bytes_per_key);
        }
        assert_near(db.estimate_prefix([0, 0, 9]).unwrap().keys, 256);
        assert_eq!(estimate(&db, COUNT + 1, 2 * COUNT), Estimate::default());
        assert_eq!(estimate(&db, 9, 3), Estimate::default());
    }
}

#[test]
fn an_estimate_reads_only_indexes() {
    let (db, storage) = open_recorded(Db::builder().background_threads(0));
    fill(&db);
    db.flush().unwrap();
    storage.take_reads();
    assert_eq!(db.estimate_range(..).unwrap().keys, u64::from(COUNT));
    assert!(storage.take_reads().is_empty());

    estimate(&db, 3000, 18_000);
    let caches = db.stats().unwrap().caches;
    assert_eq!(caches.block_hits + caches.block_misses, 0);
    // They are the header, the root and two partitions.
    assert!(storage.take_reads().len() <= 4);
    estimate(&db, 3000, 18_000);
    assert!(storage.take_reads().is_empty());
}

#[test]
fn separated_values_count_where_their_keys_are() {
    let db = open(Db::builder().background_threads(0));
    let mut rng = fastrand::Rng::with_seed(1);
    let large = Vec::from_iter((0..5000).map(|_| rng.u8(..)));
    for number in 0..4000_u32 {
        db.put(number.to_be_bytes(), if number < 2000 { &large[..10] } else { &large }).unwrap();
    }
    db.flush().unwrap();
    assert_near(estimate(&db, 2000, 4000).bytes, 2000 * 5000);
    assert!(estimate(&db, 0, 1500).bytes < 200_000);
}

#[test]
fn deletes_overwrites_and_a_transactions_own_writes_are_allowed_for() {
    let db = open(Db::builder().background_threads(0));
    fill(&db);
    fill(&db);
    assert_near(estimate(&db, 0, COUNT).keys, COUNT.into());
    db.flush().unwrap();
    for number in (0..4000_u32).step_by(2) {
        db.delete(number.to_be_bytes()).unwrap();
    }
    assert_near(estimate(&db, 0, 4000).keys, 2000);
    db.delete_prefix([0, 0, 30]).unwrap();
    assert_eq!(db.estimate_prefix([0, 0, 30]).unwrap(), Estimate::default());

    let snapshot = db.snapshot();
    db.clear().unwrap();
    let mut tx = db.transaction();
    tx.put("a", "1").unwrap();
    assert_eq!(db.estimate_range(..).unwrap(), Estimate::default());
    assert_eq!(tx.estimate_range(..).unwrap().keys, 1);
    assert_near(snapshot.estimate_range(..).unwrap().keys, 18_000);
}
