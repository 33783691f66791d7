//! Commits that only the manifest records: changes of keyspaces, and bulk loads. They flush nothing,
//! and are as safe as commits in the WAL.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealstone::{Builder, Compression, Db, ErrorKind, Keyspace, KeyspaceOptions};
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::model::Model;
use sealstone_testkit::tamper::kind;
use sealstone_testkit::{key, refusal};

fn builder() -> Builder {
    Db::builder().background_threads(0)
}

fn open(disk: &Disk) -> Db {
    builder().open_storage(disk.clone(), &key()).unwrap()
}

fn load(keyspace: &Keyspace, key: &str) {
    let mut load = keyspace.bulk_load().unwrap();
    load.put(key, "loaded").unwrap();
    load.commit().unwrap();
}

fn add_active_keyspaces(db: &Db, count: usize) {
    for number in 0..count {
        db.keyspace(format!("tenant {number}")).unwrap().put("key", "value").unwrap();
    }
}

/// Each kind of commit, in an order that works.
const COMMITS: [fn(&Db); 4] = [
    |db| drop(db.keyspace("new").unwrap()),
    |db| {
        db.keyspace_with("new", KeyspaceOptions::new().compression(Compression::Lz4)).unwrap();
    },
    |db| load(&db.keyspace("tenant 0").unwrap(), "other key"),
    |db| assert!(db.drop_keyspace("tenant 1").unwrap()),
];

#[test]
fn they_flush_nothing_and_cost_the_same_among_many_keyspaces() {
    let costs = [2, 200].map(|count| {
        let disk = Disk::new(0);
        let db = open(&disk);
        add_active_keyspaces(&db, count);
        let costs = COMMITS.map(|commit| {
            let before = disk.changes();
            commit(&db);
            disk.changes() - before
        });
        assert_eq!(db.stats().unwrap().writes.flushes, 0);
        costs
    });
    assert_eq!(costs[0], costs[1]);
    assert!(costs[0].iter().all(|operations| *operations <= 10), "{costs:?}");
}

#[test]
fn a_load_over_unflushed_writes_wins_over_them() {
    let disk = Disk::new(0);
    let db = open(&disk);
    db.put("key", "logged").unwrap();
    load(db.default_keyspace(), "key");
    assert_eq!(db.get("key").unwrap().unwrap(), "loaded");
    assert_eq!(open(&Disk::holding(&disk.image())).get("key").unwrap().unwrap(), "loaded");
}

#[test]
fn a_write_after_a_load_wins_over_it_although_its_memtable_is_older() {
    let disk = Disk::new(0);
    let db = open(&disk);
    db.put("a", "logged").unwrap();
    load(db.default_keyspace(), "key");
    db.put("key", "later").unwrap();
    for db in [open(&Disk::holding(&disk.image())), db] {
        for tidy in [|_: &Db| Ok(()), Db::flush, Db::compact] {
            tidy(&db).unwrap();
            assert_eq!(db.get("key").unwrap().unwrap(), "later");
        }
    }
}

#[test]
fn the_work_of_compact_grows_in_proportion_to_the_keyspaces() {
    let [few, many] = [50, 400].map(|count| {
        let disk = Disk::new(0);
        let db = open(&disk);
        add_active_keyspaces(&db, count);
        let appends = Arc::new(AtomicU64::new(0));
        let counted = appends.clone();
        disk.watch(move |_| {
            counted.fetch_add(1, Relaxed);
        });
        db.compact().unwrap();
        appends.load(Relaxed)
    });
    assert!(many <= 9 * few, "{few} and {many}");
}

/// `image` with its files of one kind taken from `other`.
fn with_files_of(image: &Image, wanted: &str, other: &Image) -> Disk {
    let kept = image.iter().filter(|(name, _)| kind(name) != wanted);
    let taken = other.iter().filter(|(name, _)| kind(name) == wanted);
    Disk::holding(&kept.chain(taken).map(|(name, bytes)| (name.clone(), bytes.clone())).collect())
}

/// No heartbeat helps here: the WAL and the manifest vouch for each other.
#[test]
fn the_host_can_drop_neither_one_of_them_nor_the_writes_before_it() {
    let disk = Disk::new(0);
    let db = open(&disk);
    add_active_keyspaces(&db, 2);
    for commit in COMMITS {
        let before = disk.image();
        db.put("before", "1").unwrap();
        commit(&db);
        db.put("after", "1").unwrap();
        let after = disk.image();

        for old_kind in ["wal", "manifest"] {
            let opened = builder().open_storage(with_files_of(&after, old_kind, &before), &key());
            assert_eq!(refusal(opened), ErrorKind::Tampered, "{old_kind}");
        }
        let recovered = open(&Disk::holding(&after));
        assert!(Model::read(&recovered).unwrap() == Model::read(&db).unwrap());
    }
}

#[test]
fn a_heartbeat_covers_one_that_is_the_last_commit() {
    let disk = Disk::new(0);
    let db = open(&disk);
    add_active_keyspaces(&db, 2);
    for commit in COMMITS {
        let before = Disk::holding(&disk.image());
        commit(&db);
        let expecting = builder().expect_heartbeat(db.heartbeat().unwrap());
        assert_eq!(refusal(expecting.clone().open_storage(before, &key())), ErrorKind::Rollback);
        expecting.open_storage(Disk::holding(&disk.image()), &key()).unwrap();
    }
}
