//! A read touches few of many range tombstones. `trusted_memory/` measures their memory.

use sealstone::Db;
use sealstone_testkit::count_entries;

use super::support::{numbered, open};

const DELETES: u32 = 100_000;

/// Deletes the keys whose number is a multiple of 4, each by a range of its own.
fn with_many_range_deletes(db: &Db) {
    for number in (0..4 * DELETES).step_by(50) {
        db.put(numbered(number), "value").unwrap();
    }
    db.flush().unwrap();
    for chunk in 0..DELETES / 1000 {
        let mut batch = db.batch();
        for number in (0..1000).map(|index| 4 * (index * (DELETES / 1000) + chunk)) {
            batch.delete_range(numbered(number)..numbered(number + 1));
        }
        batch.commit().unwrap();
    }
}

fn assert_every_other_key_is_left(db: &Db) {
    for number in (0..4 * DELETES).step_by(50) {
        assert_eq!(db.contains_key(numbered(number)).unwrap(), number % 4 != 0, "{number}");
    }
    assert_eq!(count_entries(db.iter()), DELETES as usize / 25);
    assert_eq!(count_entries(db.iter().rev()), DELETES as usize / 25);
}

#[test]
fn they_hide_the_same_keys_in_a_memtable_in_tables_and_in_either_format() {
    for format in [1, 2] {
        let db = open(Db::builder().background_threads(0).new_store_format(format));
        with_many_range_deletes(&db);
        for tidy in [|_: &Db| Ok(()), Db::flush, Db::compact] {
            tidy(&db).unwrap();
            assert_every_other_key_is_left(&db);
        }
    }
}

#[test]
fn a_get_loads_a_small_part_of_them() {
    let db = open(Db::builder().background_threads(0));
    with_many_range_deletes(&db);
    db.flush().unwrap();

    let before = db.stats().unwrap().caches;
    assert!(!db.contains_key(numbered(200_000)).unwrap());
    let after = db.stats().unwrap().caches;
    let tombstone_bytes = 8 * u64::from(DELETES);
    assert!(after.index_bytes - before.index_bytes < tombstone_bytes / 10, "{after:?}");
}

#[test]
fn they_do_not_thrash_an_index_cache_that_is_smaller_than_they_are() {
    let db = open(Db::builder().background_threads(0).index_cache_size(256 << 10));
    with_many_range_deletes(&db);
    db.flush().unwrap();

    let misses = || {
        for number in (200_000..201_000).step_by(50) {
            db.get(numbered(number)).unwrap();
        }
        db.stats().unwrap().caches.index_misses
    };
    assert_eq!(misses(), misses());
}

#[test]
fn their_index_is_a_small_part_of_them_however_long_their_keys() {
    const COUNT: u32 = 20_000;
    for (prefix_bytes, suffix_bytes) in [(200, 0), (0, 200)] {
        let key = |number| {
            [&vec![b'p'; prefix_bytes][..], &numbered(number), &vec![b's'; suffix_bytes]].concat()
        };
        let db = open(Db::builder().background_threads(0));
        let _snapshot = db.snapshot();
        for number in 0..COUNT {
            db.delete_range(key(4 * number)..key(4 * number + 1)).unwrap();
        }
        db.flush().unwrap();
        assert!(!db.contains_key(key(COUNT)).unwrap());
        let index_bytes = db.stats().unwrap().caches.index_bytes;
        assert!(index_bytes < 400 * u64::from(COUNT) / 40, "{index_bytes}");
    }
}
