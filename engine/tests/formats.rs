//! A store stays in format 1 until it is asked to leave it, and leaves it without a rewrite.

use sealstone::{Builder, Db, ErrorKind, KeyspaceOptions};
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::tamper::kind;
use sealstone_testkit::{SEPARATE_EARLY, assert_refused, key, refusal};

const LARGE: [u8; 10_000] = [7; 10_000];

fn builder() -> Builder {
    Db::builder().background_threads(0)
}

fn store_of_format_1() -> (Db, Disk) {
    let disk = Disk::new(0);
    let db = builder().new_store_format(1).open_storage(disk.clone(), &key()).unwrap();
    db.put("flushed", LARGE).unwrap();
    db.flush().unwrap();
    db.put("logged", LARGE).unwrap();
    (db, disk)
}

fn files_of_kind(disk: &Disk, wanted: &str) -> Image {
    disk.image().into_iter().filter(|(name, _)| kind(name) == wanted).collect()
}

#[test]
fn a_new_store_has_format_2() {
    assert_eq!(builder().open_storage(Disk::new(0), &key()).unwrap().format_version(), 2);
    for format in [0, 3] {
        let opened = builder().new_store_format(format).open_storage(Disk::new(0), &key());
        assert_refused(opened, ErrorKind::InvalidInput, "format");
    }
}

#[test]
fn ordinary_use_leaves_a_store_in_format_1() {
    let (db, disk) = store_of_format_1();
    db.close().unwrap();
    let db = builder().open_storage(disk.clone(), &key()).unwrap();
    db.keyspace("new").unwrap().put("key", LARGE).unwrap();
    db.increment("counter", 1).unwrap();
    db.delete_range("x"..).unwrap();
    db.compact_range(.."m").unwrap();
    db.reencrypt().unwrap();
    assert_eq!(db.format_version(), 1);
    assert!(files_of_kind(&disk, "values").is_empty());

    let copy = Disk::new(0);
    db.backup_storage(copy.clone()).unwrap();
    assert_eq!(builder().open_storage(copy, &key()).unwrap().format_version(), 1);
}

#[test]
fn an_upgrade_changes_only_the_manifest_and_old_files_live_beside_new_ones() {
    let (db, disk) = store_of_format_1();
    let tables = files_of_kind(&disk, "table");
    db.upgrade_format().unwrap();
    assert!(files_of_kind(&disk, "table") == tables);

    db.keyspace("new").unwrap();
    db.put("later", LARGE).unwrap();
    let crashed = builder().open_storage(Disk::holding(&disk.image()), &key()).unwrap();
    for db in [db, crashed] {
        db.flush().unwrap();
        assert_eq!(db.format_version(), 2);
        assert!(db.stats().unwrap().keyspaces[0].value_files.files > 0);
        for key in ["flushed", "logged", "later"] {
            assert!(db.get(key).unwrap().unwrap() == LARGE[..]);
        }
        db.verify().unwrap();
    }
    let after = disk.image();
    assert!(tables.iter().all(|(name, bytes)| after.get(name) == Some(bytes)));
}

#[test]
fn asking_for_value_separation_upgrades() {
    let (db, _) = store_of_format_1();
    db.keyspace_with("large", KeyspaceOptions::new().value_separation(SEPARATE_EARLY)).unwrap();
    assert_eq!(db.format_version(), 2);
}

#[test]
fn a_read_only_store_is_not_upgraded() {
    let (db, disk) = store_of_format_1();
    db.close().unwrap();
    let reader = builder().read_only(true).open_storage(disk, &key()).unwrap();
    assert_eq!(refusal(reader.upgrade_format()), ErrorKind::ReadOnly);
    assert_eq!(reader.format_version(), 1);
}
