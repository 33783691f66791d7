//! Retention, and cursors and logs that do not fit the store's history.

use sealstone::{ChangeCursor, ErrorKind, Result};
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
    assert_eq!(refusal(idle.try_next()), ErrorKind::Lagged);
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
    changes.try_next().unwrap().unwrap();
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
    assert_eq!(refusal(restored.changes(&before).unwrap().try_next()), ErrorKind::Lagged);
    assert_eq!(refusal(restored.changes(&after)), ErrorKind::Rollback);
}
