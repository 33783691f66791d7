//! The space of dead data comes back by itself, and on request.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use sealstone::{Builder, CompactionStyle, Db, ErrorKind, KeyspaceOptions, ValueSeparation};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::{Hooked, MemoryKeys};
use sealstone_testkit::{assert_refused, count_entries, eventually, key};

use super::support::{numbered, open, table_entries};

const WRITE_BUFFER_BYTES: usize = 256 << 10;
const VALUE: [u8; 8000] = [7; 8000];
const KEYS: u32 = 1000;

/// A full store whose data is all in the last level, under each kind of options.
fn for_each_full_store(test: impl Fn(&Db, &Disk)) {
    let inline = KeyspaceOptions::new().value_separation(ValueSeparation::Off);
    let builder = Db::builder()
        .write_buffer_size(WRITE_BUFFER_BYTES)
        .table_size(256 << 10)
        .upkeep_interval(Duration::from_millis(5));
    for builder in [
        builder.clone(),
        builder.clone().new_store_format(1),
        builder.clone().default_keyspace(inline),
        builder.default_keyspace(inline.compaction(CompactionStyle::Tiered)),
    ] {
        let disk = Disk::new(0);
        let db = builder.open_storage(disk.clone(), &key()).unwrap();
        for number in 0..KEYS {
            db.put(numbered(number), VALUE).unwrap();
        }
        db.compact().unwrap();
        test(&db, &disk);
    }
}

#[track_caller]
fn assert_shrinks_to_live_data(db: &Db, disk: &Disk, live_keys: usize) {
    let limit_bytes = live_keys * VALUE.len() * 3 / 2 + WRITE_BUFFER_BYTES;
    eventually(|| disk.used_bytes() <= limit_bytes);
    assert_eq!(count_entries(db.iter()), live_keys);
}

fn delete_nine_in_ten(db: &Db) {
    for number in (0..KEYS).filter(|number| number % 10 != 0) {
        db.delete(numbered(number)).unwrap();
    }
}

#[test]
fn it_comes_back_after_point_deletes_that_fill_no_write_buffer() {
    for_each_full_store(|db, disk| {
        delete_nine_in_ten(db);
        assert_shrinks_to_live_data(db, disk, 100);
    });
}

#[test]
fn it_comes_back_after_a_range_delete() {
    for_each_full_store(|db, disk| {
        db.delete_range(numbered(50)..numbered(950)).unwrap();
        assert_shrinks_to_live_data(db, disk, 100);
    });
}

#[test]
fn it_comes_back_after_large_values_are_overwritten_with_small_ones() {
    for_each_full_store(|db, disk| {
        for number in 0..KEYS {
            db.put(numbered(number), "").unwrap();
        }
        eventually(|| disk.used_bytes() <= 2 * WRITE_BUFFER_BYTES);
    });
}

#[test]
fn it_comes_back_from_the_last_level_once_a_snapshot_ends() {
    for_each_full_store(|db, disk| {
        let snapshot = db.snapshot();
        delete_nine_in_ten(db);
        db.compact().unwrap();
        assert_eq!(count_entries(snapshot.iter()), KEYS as usize);
        drop(snapshot);
        assert_shrinks_to_live_data(db, disk, 100);
    });
}

#[test]
fn it_comes_back_after_a_reopen() {
    for_each_full_store(|db, disk| {
        let _snapshot = db.snapshot();
        delete_nine_in_ten(db);
        db.compact().unwrap();
        db.close().unwrap();
        let builder = Db::builder()
            .write_buffer_size(WRITE_BUFFER_BYTES)
            .upkeep_interval(Duration::from_millis(5));
        let reopened = builder.open_storage(disk.clone(), &key()).unwrap();
        assert_shrinks_to_live_data(&reopened, disk, 100);
    });
}

#[test]
fn it_comes_back_after_an_outage_has_interrupted_that() {
    let refusals_left = Arc::new(AtomicU32::new(0));
    let counted = refusals_left.clone();
    let is_up =
        move |_| counted.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err();
    let disk = Disk::new(0);
    let db = Db::builder()
        .write_buffer_size(WRITE_BUFFER_BYTES)
        .table_size(16 << 10)
        .default_keyspace(KeyspaceOptions::new().value_separation(ValueSeparation::Off))
        .upkeep_interval(Duration::from_millis(5))
        .data_keys(Hooked::new(MemoryKeys::default(), is_up))
        .open_storage(disk.clone(), &key())
        .unwrap();
    for number in 0..KEYS {
        db.put(numbered(number), VALUE).unwrap();
    }
    let snapshot = db.snapshot();
    delete_nine_in_ten(&db);
    db.compact().unwrap();

    refusals_left.store(100, Relaxed);
    drop(snapshot);
    assert_shrinks_to_live_data(&db, &disk, 100);
    assert_eq!(refusals_left.load(Relaxed), 0);
}

fn by_hand() -> Builder {
    Db::builder().background_threads(0).write_buffer_size(32 << 10).table_size(16 << 10)
}

#[test]
fn compact_range_frees_its_range_and_leaves_the_rest_alone() {
    let db = open(by_hand());
    for number in 0..10_000 {
        db.put(numbered(number), [7; 100]).unwrap();
    }
    db.compact().unwrap();
    let before = db.stats().unwrap().writes.compacted_bytes;

    for number in (1000..2000).step_by(2) {
        db.delete(numbered(number)).unwrap();
    }
    db.compact_range(numbered(1000)..numbered(2000)).unwrap();
    assert_eq!(table_entries(&db), 9500);
    let compacted_bytes = db.stats().unwrap().writes.compacted_bytes - before;
    assert!(compacted_bytes < 200_000, "{compacted_bytes}");
}

#[test]
fn compacting_one_keyspace_leaves_the_others_alone() {
    let db = open(by_hand());
    let keyspaces = ["chosen", "other"].map(|name| db.keyspace(name).unwrap());
    for value in ["old", "new"] {
        for keyspace in &keyspaces {
            keyspace.put("key", value).unwrap();
        }
        db.flush().unwrap();
    }
    assert_eq!(table_entries(&db), 4);
    keyspaces[0].compact().unwrap();
    assert_eq!(table_entries(&db), 3);
}

#[test]
fn a_snapshot_cannot_be_compacted() {
    let db = open(by_hand());
    let snapshot = db.snapshot();
    let keyspace = snapshot.keyspace(db.default_keyspace()).unwrap();
    assert_refused(keyspace.compact(), ErrorKind::InvalidInput, "snapshot");
    assert_refused(keyspace.compact_range(..), ErrorKind::InvalidInput, "snapshot");
}
