//! What the feed yields, and when.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use sealstone::{ChangeKind, Db, Durability, ErrorKind, KeyspaceOptions, Sealing};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::{Hooked, ManualClock, MemoryAnchor};
use sealstone_testkit::{assert_refused, key, refusal, tiny};

use super::support::{describe, drain, from_now, open, put_numbers, retaining};

fn commit_one_of_each(db: &Db) {
    let users = db.keyspace("users").unwrap();
    db.batch().put("a/1", "x").put_in(&users, "a/2", "y").delete("b").commit().unwrap();
    users.delete_range("a".."c").unwrap();
    let mut load = users.bulk_load().unwrap();
    load.put("b/1", "").unwrap();
    load.put("b/2", "").unwrap();
    load.commit().unwrap();
    db.keyspace_with("users", KeyspaceOptions::new().sealing(Sealing::PerBlock)).unwrap();
    db.update("b", |_| Some("z")).unwrap();
    db.drop_keyspace("users").unwrap();
}

#[test]
fn every_kind_of_commit_comes_whole_and_in_order_also_after_a_restart() {
    let expected = [
        "users:CreateKeyspace",
        "default:a/1=x users:a/2=y default:-b",
        "users:-a..c",
        "users:load b/1..b/2\\x00",
        "users:SetKeyspaceOptions",
        "default:b=z",
        "users:DropKeyspace",
    ];
    for durability in [Durability::Buffered, Durability::Os] {
        let disk = Disk::new(0);
        let db = open(&retaining().durability(durability), &disk);
        let start = db.change_cursor().unwrap();
        commit_one_of_each(&db);
        assert_eq!(drain(&mut db.changes(&start).unwrap()), expected);

        let crashed = Disk::holding(&disk.image());
        db.close().unwrap();
        for disk in [disk, crashed] {
            let reader = open(&tiny().read_only(true), &disk);
            let commits = reader.changes(&start).unwrap().map(|commit| describe(&commit.unwrap()));
            assert_eq!(commits.collect::<Vec<_>>(), expected, "a read-only feed ends");
            drop(reader);
            assert_eq!(drain(&mut open(&tiny(), &disk).changes(&start).unwrap()), expected);
        }
    }
}

#[test]
fn filters_keep_a_keyspace_or_a_prefix_and_the_cursor_moves_over_the_rest() {
    let db = open(&retaining(), &Disk::new(0));
    let start = db.change_cursor().unwrap();
    commit_one_of_each(&db);

    let mut of_default = db.default_keyspace().changes(&start).unwrap();
    assert_eq!(drain(&mut of_default), ["default:a/1=x default:-b", "default:b=z"]);
    assert_eq!(of_default.cursor().sequence(), db.sequence());
    let mut of_prefix = db.changes(&start).unwrap().keyspace("users").prefix("a/");
    assert_eq!(
        drain(&mut of_prefix)[1..4],
        ["users:a/2=y", "users:-a/..a0", "users:SetKeyspaceOptions"]
    );
}

#[test]
fn a_put_carries_its_deadline_and_a_tick_is_no_commit() {
    let clock = ManualClock::default();
    let db = open(&retaining().clock(clock.clone()), &Disk::new(0));
    let mut changes = from_now(&db);
    let deadline = Some(clock.get() + Duration::from_secs(60));
    db.put_with_expiry("a", "1", deadline).unwrap();
    clock.advance(Duration::from_secs(90));
    db.heartbeat().unwrap();

    let put = changes.next_ready().unwrap().unwrap().into_changes().remove(0).kind;
    assert_eq!(put, ChangeKind::Put { key: "a".into(), value: "1".into(), deadline });
    assert!(changes.next_ready().unwrap().is_none());
    assert_eq!(changes.cursor().sequence(), 2);
}

#[test]
fn a_commit_comes_only_once_it_is_visible() {
    let is_up = Arc::new(AtomicBool::new(true));
    let gate = is_up.clone();
    let anchor = Hooked::new(MemoryAnchor::default(), move |_| gate.load(Relaxed));
    let db = open(&retaining().anchor(anchor), &Disk::new(0));
    let mut changes = from_now(&db);
    is_up.store(false, Relaxed);
    assert_eq!(refusal(db.put("a", "1")), ErrorKind::Indeterminate);
    assert!(changes.next_ready().unwrap().is_none());

    is_up.store(true, Relaxed);
    db.sync().unwrap();
    assert_eq!(drain(&mut changes), ["default:a=1"]);
}

#[test]
fn a_snapshot_and_its_cursor_fit_together_amid_writers() {
    let db = open(&retaining().background_threads(2).write_buffer_size(16 << 10), &Disk::new(0));
    const EACH: i64 = 2000;
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..EACH {
                    db.increment("n", 1).unwrap();
                }
            });
        }
        let number = |bytes: &[u8]| i64::from_be_bytes(bytes.try_into().unwrap());
        let snapshot = db.snapshot();
        let copied = snapshot.get("n").unwrap().map_or(0, |value| number(&value));
        let changes = db.changes(&snapshot.change_cursor().unwrap()).unwrap();
        for (expected, commit) in (copied + 1..=3 * EACH).zip(changes) {
            let change = commit.unwrap().into_changes().remove(0);
            let ChangeKind::Put { value, .. } = change.kind else { panic!("{change:?}") };
            assert_eq!(number(&value), expected);
        }
    });
}

#[test]
fn a_waiting_reader_gets_the_next_commit_and_then_the_close() {
    let db = open(&retaining(), &Disk::new(0));
    let mut changes = from_now(&db);
    assert!(changes.next_timeout(Duration::from_millis(5)).unwrap().is_none());
    let (send, received) = std::sync::mpsc::channel();
    let reader = std::thread::spawn(move || {
        for commit in changes {
            send.send(commit.map(|commit| describe(&commit))).unwrap();
        }
    });
    db.put("a", "1").unwrap();
    assert_eq!(received.recv().unwrap().unwrap(), "default:a=1");
    db.close().unwrap();
    assert_eq!(refusal(received.recv().unwrap()), ErrorKind::Closed);
    reader.join().unwrap();
}

#[test]
fn a_replica_follows_through_flushes_key_changes_and_restarts() {
    for threads in [0, 1] {
        let disk = Disk::new(0);
        let db = open(&retaining(), &disk);
        let builder = tiny().background_threads(threads).upkeep_interval(Duration::from_millis(2));
        let replica = builder.open_replica(disk.clone(), key()).unwrap();
        put_numbers(&db, 0..3);
        let mut changes = replica.changes(&db.change_cursor().unwrap()).unwrap();

        let mut expected = put_numbers(&db, 0..50);
        replica.refresh().unwrap();
        db.reencrypt().unwrap();
        expected.extend(put_numbers(&db, 50..100));
        db.close().unwrap();
        expected.extend(put_numbers(&open(&tiny(), &disk), 100..110));
        let found = changes.by_ref().take(110).map(|commit| describe(&commit.unwrap()));
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_new_reader_does_not_decrypt_the_log_from_its_start() {
    let disk = Disk::new(0);
    let db = open(&retaining().write_buffer_size(1 << 20), &disk);
    let start = db.change_cursor().unwrap();
    put_numbers(&db, 0..10);
    let cursor = db.changes(&start).unwrap().nth(9).unwrap().unwrap().cursor();
    let later = put_numbers(&db, 10..20);

    // Only a reader that begins at the start can stumble over this.
    let mut image = disk.image();
    let (_, bytes) = image.iter_mut().find(|(name, _)| name.ends_with(".wal")).unwrap();
    bytes[100] ^= 1;
    disk.overwrite(&image);
    assert_eq!(drain(&mut db.changes(&cursor).unwrap()), later);
    assert_eq!(refusal(db.changes(&start).unwrap().next_ready()), ErrorKind::Tampered);
}

#[test]
fn the_feed_is_off_until_it_is_asked_for_and_then_raises_format_1() {
    let disk = Disk::new(0);
    let db = open(&tiny().new_store_format(1), &disk);
    assert_refused(db.change_cursor(), ErrorKind::InvalidInput, "retain_changes");
    db.put("before", "").unwrap();

    let disk = Disk::holding(&disk.image());
    let db = open(&retaining(), &disk);
    assert_eq!(db.format_version(), 2);
    let oldest = db.oldest_change_cursor().unwrap();
    db.put("after", "").unwrap();
    assert_eq!(drain(&mut db.changes(&oldest).unwrap()), ["default:after="]);
    db.close().unwrap();

    let db = open(&tiny().retain_changes(0), &disk);
    assert_eq!(refusal(db.changes(&oldest)), ErrorKind::InvalidInput);
    assert_eq!(disk.image().keys().filter(|name| name.ends_with(".wal")).count(), 1);
    assert!("sealfeed1:nonsense".parse::<sealstone::ChangeCursor>().is_err());
}

#[test]
fn each_further_filter_narrows_the_feed() {
    let db = open(&retaining(), &Disk::new(0));
    let other = db.keyspace("other").unwrap();
    let start = db.change_cursor().unwrap();
    db.batch()
        .put("ab", "1")
        .put("ac", "2")
        .put("b", "3")
        .put_in(&other, "ab", "4")
        .commit()
        .unwrap();
    db.clear().unwrap();

    let of_default = || db.default_keyspace().changes(&start).unwrap();
    assert_eq!(
        drain(&mut of_default().prefix("ab").prefix("a")),
        ["default:ab=1", "default:-ab..ac"]
    );
    assert!(drain(&mut of_default().prefix("a").prefix("b")).is_empty());
    assert!(drain(&mut of_default().keyspace("other")).is_empty());
}
