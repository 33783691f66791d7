//! Commits that only the manifest records: changes of keyspaces, and bulk loads. They flush nothing,
//! and are as safe as commits in the WAL.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealstone::{Builder, CompactionStyle, Compression, Db, ErrorKind, Keyspace, KeyspaceOptions};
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
fn a_fifo_keyspace_drops_the_writes_before_a_load_sooner_than_the_load() {
    let db = open(&Disk::new(0));
    let options = KeyspaceOptions::new().compaction(CompactionStyle::Fifo { max_bytes: 1 << 20 });
    let log = db.keyspace_with("log", options).unwrap();
    let large = vec![7; 600 << 10];
    log.put("earlier", &large).unwrap();
    let mut load = log.bulk_load().unwrap();
    load.put("loaded", &large).unwrap();
    load.commit().unwrap();
    db.compact().unwrap();
    assert_eq!(["earlier", "loaded"].map(|key| log.contains_key(key).unwrap()), [false, true]);
}

#[test]
fn very_many_of_them_bring_a_flush_so_that_the_manifest_can_forget_them() {
    let db = builder().write_buffer_size(1 << 20).open_storage(Disk::new(0), &key()).unwrap();
    db.put("key", "value").unwrap();
    for _ in 0..300 {
        db.keyspace("passing").unwrap();
        db.drop_keyspace("passing").unwrap();
    }
    assert_eq!(db.stats().unwrap().writes.flushes, 1);
}

/// Every byte of a record is sealed, so one in each few reaches all records.
#[test]
fn a_salvage_keeps_the_wal_whichever_of_them_is_damaged() {
    let disk = Disk::new(0);
    let db = open(&disk);
    add_active_keyspaces(&db, 2);
    db.put("flushed", "1").unwrap();
    load(db.default_keyspace(), "loaded");
    db.flush().unwrap();
    db.put("logged", "1").unwrap();
    let (name, before) =
        disk.image().into_iter().find(|(name, _)| kind(name) == "manifest").unwrap();
    for commit in COMMITS {
        commit(&db);
    }

    let genuine = disk.image();
    for at in (before.len()..genuine[&name].len()).step_by(10) {
        let mut image = genuine.clone();
        image.get_mut(&name).unwrap()[at] ^= 1;
        let copy = Disk::new(0);
        builder().salvage_storage(Disk::holding(&image), copy.clone(), &key()).unwrap();
        assert!(open(&copy).contains_key("logged").unwrap(), "byte {at}");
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
