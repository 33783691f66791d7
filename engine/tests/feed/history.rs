//! Retention, and cursors and logs that do not fit the store's history.

use sealstone::{ChangeCursor, Db, Durability, ErrorKind, Result};
use sealstone_testkit::disk::{Disk, Fault};
use sealstone_testkit::fakes::{MemoryKeys, data_keys_of};
use sealstone_testkit::{assert_refused, key, refusal, tiny};

use super::support::{drain, from_now, open, put_numbers, retaining};

#[test]
fn retention_is_bounded_and_a_reader_beyond_it_gets_an_error() {
    let disk = Disk::new(0);
    let db = open(&tiny().retain_changes(20_000), &disk);
    let mut idle = from_now(&db);
    let all = put_numbers(&db, 0..3000);
    assert_eq!(refusal(idle.next_ready()), ErrorKind::Lagged);
    assert_eq!(refusal(idle.next().unwrap()), ErrorKind::Lagged);
    assert!(idle.next().is_none());

    let logs = disk.image().into_iter().filter(|(name, _)| name.ends_with(".wal"));
    let log_bytes: usize = logs.map(|(_, bytes)| bytes.len()).sum();
    assert!((20_000..25_000).contains(&log_bytes), "{log_bytes}");
    let retained = drain(&mut db.changes(&db.oldest_change_cursor().unwrap()).unwrap());
    assert!(retained.len() > 200 && all.ends_with(&retained));
}

#[test]
fn a_cursor_of_another_history_is_refused() {
    let disk = Disk::new(0);
    let db = open(&retaining(), &disk);
    put_numbers(&db, 0..5);
    let shared = db.change_cursor().unwrap();
    let earlier = Disk::holding(&disk.image());
    put_numbers(&db, 5..10);
    let same_epoch = db.change_cursor().unwrap();
    db.close().unwrap();
    let next_epoch = open(&tiny(), &disk).change_cursor().unwrap();

    let fork = open(&tiny(), &earlier);
    let forked = put_numbers(&fork, 100..120);
    assert_eq!(drain(&mut fork.changes(&shared).unwrap()), forked);
    assert_refused(fork.changes(&same_epoch), ErrorKind::Rollback, "lost");
    assert_refused(fork.changes(&next_epoch), ErrorKind::Rollback, "fork");

    let other = open(&retaining(), &Disk::new(0));
    assert_refused(other.changes(&shared), ErrorKind::Rollback, "another store");
    let altered: ChangeCursor = shared.to_string().replace(":1:5:", ":1:4:").parse().unwrap();
    assert_refused(fork.changes(&altered), ErrorKind::Rollback, "altered");
}

#[test]
fn a_retained_log_that_is_cut_or_removed_is_noticed_open_or_closed() {
    let disk = Disk::new(0);
    let db = open(&retaining(), &disk);
    let start = db.change_cursor().unwrap();
    put_numbers(&db, 0..100);
    let genuine = disk.image();
    let name = genuine.keys().filter(|name| name.ends_with(".wal")).nth(2).unwrap();

    let mut cut = genuine.clone();
    cut.get_mut(name).unwrap().pop();
    let mut removed = genuine.clone();
    removed.remove(name);
    for image in [cut, removed] {
        disk.overwrite(&image);
        let commits: Result<Vec<_>> = db.changes(&start).unwrap().take(100).collect();
        assert_refused(commits, ErrorKind::Tampered, name);
        assert_eq!(refusal(db.verify()), ErrorKind::Tampered);
        let reopened = tiny().open_storage(Disk::holding(&image), &key());
        assert_refused(reopened, ErrorKind::Tampered, name);
        // Giving the feed up is enough to go on.
        open(&tiny().retain_changes(0), &Disk::holding(&image)).verify().unwrap();
    }
}

#[test]
fn re_encryption_keeps_the_feed_and_retires_the_keys_of_its_logs() {
    let disk = Disk::new(0);
    let keys = MemoryKeys::default();
    let db = open(&retaining().data_keys(keys.clone()), &disk);
    let mut changes = from_now(&db);
    let mut expected = put_numbers(&db, 0..100);
    changes.next_ready().unwrap().unwrap();
    let (_, old_keys) = data_keys_of(&disk.image());

    db.reencrypt().unwrap();
    assert!(old_keys.iter().all(|id| !keys.ids().contains(id)));
    expected.extend(put_numbers(&db, 100..110));
    assert_eq!(drain(&mut changes), expected[1..]);
    db.verify().unwrap();
}

#[test]
fn a_commit_that_a_full_disk_kept_out_of_the_wal_is_in_the_feed() {
    let disk = Disk::new(0);
    let db = open(&retaining(), &disk);
    let start = db.change_cursor().unwrap();
    db.put("a", "1").unwrap();
    disk.plan(Fault::Full, 0);
    assert_eq!(refusal(db.batch().put("b", "2").put("c", "3").commit()), ErrorKind::Indeterminate);
    disk.clear_faults();
    db.put("d", "4").unwrap();

    let expected = ["default:a=1", "default:b=2 default:c=3", "default:d=4"];
    assert_eq!(drain(&mut db.changes(&start).unwrap()), expected);
    db.close().unwrap();
    assert_eq!(drain(&mut open(&tiny(), &disk).changes(&start).unwrap()), expected);
}

#[test]
fn a_restored_store_goes_on_from_the_end_of_its_backup() {
    let db = open(&retaining(), &Disk::new(0));
    let before = db.change_cursor().unwrap();
    put_numbers(&db, 0..50);
    let at_backup = db.change_cursor().unwrap();
    let backup = Disk::new(0);
    db.backup_storage(backup.clone()).unwrap();
    put_numbers(&db, 50..60);
    let after = db.change_cursor().unwrap();

    let restored = tiny().restore_storage(backup, Disk::new(0), &key()).unwrap();
    let expected = put_numbers(&restored, 100..120);
    assert_eq!(drain(&mut restored.changes(&at_backup).unwrap()), expected);
    assert_eq!(refusal(restored.changes(&before).unwrap().next_ready()), ErrorKind::Lagged);
    assert_eq!(refusal(restored.changes(&after)), ErrorKind::Rollback);
}

#[test]
fn a_keyspace_change_inside_a_log_takes_nothing_from_what_is_retained() {
    let disk = Disk::new(0);
    let builder = Db::builder().background_threads(0).retain_changes(40_000);
    let mut db = open(&builder, &disk);
    for round in 0..8 {
        for _ in 0..if round == 6 { 50 } else { 15 } {
            db.put("n", [1; 1000]).unwrap();
        }
        db.keyspace(round.to_string()).unwrap();
        if round % 2 == 0 {
            db.close().unwrap();
            db = open(&builder, &disk);
        } else {
            db.put("last", "").unwrap();
            db.flush().unwrap();
        }
        let retained = drain(&mut db.changes(&db.oldest_change_cursor().unwrap()).unwrap());
        let large = retained.iter().filter(|commit| commit.starts_with("default:n=")).count();
        assert!(round < 2 || (38..=65).contains(&large), "{large} in round {round}");
    }
}

#[test]
fn a_fixed_state_raises_no_alarm_over_a_log_that_the_writer_has_replaced() {
    let disk = Disk::new(0);
    let db = open(&retaining(), &disk);
    let start = db.change_cursor().unwrap();
    put_numbers(&db, 0..100);
    let replica = tiny().open_replica(disk.clone(), key()).unwrap();
    let mut fixed = replica.current().unwrap().changes(&start).unwrap();
    db.reencrypt().unwrap();
    assert_eq!(refusal(fixed.next_ready()), ErrorKind::Unavailable);
}

#[test]
fn on_a_full_disk_a_reader_gets_all_that_is_written_before_the_error() {
    let disk = Disk::new(0);
    let db = open(&retaining().durability(Durability::Buffered), &disk);
    let mut changes = from_now(&db);
    put_numbers(&db, 0..3);
    db.flush().unwrap();
    put_numbers(&db, 3..4);
    disk.plan(Fault::Full, 0);
    for _ in 0..3 {
        changes.next_ready().unwrap().unwrap();
    }
    assert_eq!(refusal(changes.next_ready()), ErrorKind::Io);
}

#[test]
fn retained_logs_do_not_make_a_closed_store_look_open_to_a_backup() {
    let (first, second) = (Disk::new(0), Disk::new(0));
    let db = open(&retaining(), &first);
    db.put("a", "1").unwrap();
    db.backup_storage(second.clone()).unwrap();
    db.close().unwrap();

    let db = open(&retaining(), &second);
    db.put("b", "2").unwrap();
    db.backup_storage(first.clone()).unwrap();
    assert_eq!(open(&retaining(), &first).len().unwrap(), 2);
}
