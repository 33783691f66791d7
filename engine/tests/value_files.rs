//! Large values in value files: what that saves, and what it works with.

use fastrand::Rng;
use sealstone::{Builder, Db, ErrorKind, KeyspaceOptions, ValueSeparation};
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::fakes::{MemoryKeys, data_keys_of};
use sealstone_testkit::model::Model;
use sealstone_testkit::offload::with_watched_worker;
use sealstone_testkit::tamper::kind;
use sealstone_testkit::{key, refusal};

const VALUE_BYTES: usize = 8 << 10;

fn builder() -> Builder {
    Db::builder().background_threads(0).write_buffer_size(128 << 10).table_size(128 << 10)
}

fn open(builder: Builder) -> (Db, Disk) {
    let disk = Disk::new(0);
    (builder.open_storage(disk.clone(), &key()).unwrap(), disk)
}

fn value(byte: u8) -> Vec<u8> {
    vec![byte; VALUE_BYTES]
}

fn value_files(disk: &Disk) -> Image {
    disk.image().into_iter().filter(|(name, _)| kind(name) == "values").collect()
}

/// Writes to random keys among `key_count`.
fn overwrite(db: &Db, key_count: u32, write_count: u32) {
    let mut rng = Rng::with_seed(u64::from(write_count));
    for _ in 0..write_count {
        db.put(rng.u32(..key_count).to_be_bytes(), value(rng.u8(..))).unwrap();
    }
}

#[test]
fn only_values_from_the_threshold_on_are_separated() {
    let separated_files = |separation, value_bytes| {
        let options = KeyspaceOptions::new().value_separation(separation);
        let (db, disk) = open(builder().default_keyspace(options));
        db.put("key", vec![0; value_bytes]).unwrap();
        db.flush().unwrap();
        assert_eq!(db.get("key").unwrap().unwrap().len(), value_bytes);
        value_files(&disk).len()
    };
    assert_eq!(separated_files(ValueSeparation::Automatic, 4095), 0);
    assert_eq!(separated_files(ValueSeparation::Automatic, 4096), 1);
    assert_eq!(separated_files(ValueSeparation::AtLeast(100), 99), 0);
    assert_eq!(separated_files(ValueSeparation::AtLeast(100), 100), 1);
    assert_eq!(separated_files(ValueSeparation::Off, 100_000), 0);
}

#[test]
fn a_compaction_moves_pointers_and_no_values() {
    let (db, disk) = open(builder());
    for number in 0..200_u32 {
        db.put((number * 7 % 200).to_be_bytes(), value(1)).unwrap();
    }
    db.flush().unwrap();
    let before = value_files(&disk);
    db.compact().unwrap();
    assert!(value_files(&disk) == before);
    assert!(db.stats().unwrap().writes.compacted_bytes < 200 * VALUE_BYTES as u64 / 10);
}

#[test]
fn overwrites_write_at_most_half_as_much_and_their_garbage_stays_bounded() {
    let [separated, inline] =
        [ValueSeparation::Automatic, ValueSeparation::Off].map(|separation| {
            let options = KeyspaceOptions::new().value_separation(separation);
            let (db, disk) = open(builder().default_keyspace(options));
            overwrite(&db, 1000, 6000);
            assert!(disk.used_bytes() < 3 * 1000 * VALUE_BYTES, "{}", disk.used_bytes());
            let writes = db.stats().unwrap().writes;
            writes.wal_bytes + writes.flushed_bytes + writes.compacted_bytes
        });
    assert!(2 * separated <= inline, "{separated} and {inline}");
}

#[test]
fn the_last_pointer_takes_its_file_with_it_but_not_from_under_a_reader() {
    let (db, disk) = open(builder());
    db.put("key", value(1)).unwrap();
    db.flush().unwrap();
    let mut scan = db.iter();
    db.delete("key").unwrap();
    db.compact().unwrap();
    assert!(scan.next().unwrap().unwrap().1 == value(1));
    drop(scan);
    db.compact().unwrap();
    assert!(value_files(&disk).is_empty());
}

#[test]
fn an_older_value_of_the_same_key_does_not_fit_a_newer_pointer() {
    let (db, disk) = open(builder().cache_size(0));
    for byte in [1, 2] {
        db.put("key", value(byte)).unwrap();
        db.flush().unwrap();
    }
    let mut files = value_files(&disk);
    let (newer_name, newer) = files.pop_last().unwrap();
    let (_, older) = files.pop_last().unwrap();
    let header_bytes = 64;
    let behind_newer_header = [&newer[..header_bytes], &older[header_bytes..]].concat();

    for stand_in in [older, behind_newer_header] {
        let mut image = disk.image();
        image.insert(newer_name.clone(), stand_in);
        disk.overwrite(&image);
        assert_eq!(refusal(db.get("key")), ErrorKind::Tampered);
        assert_eq!(refusal(db.iter().next().unwrap()), ErrorKind::Tampered);
        assert_eq!(refusal(db.verify()), ErrorKind::Tampered);
    }
}

#[test]
fn a_missing_value_file_stops_the_open() {
    let (db, disk) = open(builder());
    db.put("key", value(1)).unwrap();
    db.close().unwrap();
    let mut image = disk.image();
    image.retain(|name, _| kind(name) != "values");
    let opened = builder().open_storage(Disk::holding(&image), &key());
    assert_eq!(refusal(opened), ErrorKind::Tampered);
}

#[test]
fn a_salvage_doubts_only_the_key_whose_value_is_damaged() {
    let (db, disk) = open(builder());
    for name in ["a", "b", "c"] {
        db.put(name, value(1)).unwrap();
    }
    db.close().unwrap();
    let mut image = disk.image();
    let (_, file) = image.iter_mut().find(|(name, _)| kind(name) == "values").unwrap();
    let middle = file.len() / 2;
    file[middle] ^= 1;

    let copy = Disk::new(0);
    let report = builder().salvage_storage(Disk::holding(&image), copy.clone(), &key()).unwrap();
    assert_eq!(report.doubts.len(), 1);
    let salvaged = builder().open_storage(copy, &key()).unwrap();
    let kept = ["a", "b", "c"].map(|name| salvaged.contains_key(name).unwrap());
    assert_eq!(kept, [true, false, true]);
}

#[test]
fn a_backup_and_a_replica_follow_the_collection_of_garbage() {
    let (db, disk) = open(builder());
    let replica = builder().open_replica(disk.clone(), key()).unwrap();
    let copy = Disk::new(0);
    for write_count in [200, 300, 400] {
        overwrite(&db, 100, write_count);
        let expected = Model::read(&db).unwrap();
        replica.refresh().unwrap();
        assert!(replica.read(Model::read).unwrap() == expected);

        db.backup_storage(copy.clone()).unwrap();
        let backup = builder().read_only(true).open_storage(copy.clone(), &key()).unwrap();
        assert!(Model::read(&backup).unwrap() == expected);
        assert!(value_files(&copy).keys().eq(value_files(&disk).keys()));
    }
}

#[test]
fn a_reencryption_replaces_value_files_and_retires_their_keys() {
    let source = MemoryKeys::default();
    let (db, disk) = open(builder().data_keys(source.clone()));
    overwrite(&db, 50, 100);
    db.flush().unwrap();
    let expected = Model::read(&db).unwrap();
    let before = value_files(&disk);

    let first = before.keys().next().unwrap();
    assert!(db.reencrypt_file(first).unwrap());
    assert!(!value_files(&disk).contains_key(first));
    db.reencrypt().unwrap();
    assert!(value_files(&disk).keys().all(|name| !before.contains_key(name)));
    assert!(Model::read(&db).unwrap() == expected);

    db.close().unwrap();
    let live = source.ids();
    assert!(data_keys_of(&before).1.iter().all(|id| !live.contains(id)));
    assert!(data_keys_of(&value_files(&disk)).1.iter().all(|id| live.contains(id)));
}

#[test]
fn a_worker_compacts_pointers_without_the_keys_of_the_values() {
    let disk = Disk::new(0);
    let (builder, given_keys) = with_watched_worker(builder(), disk.clone());
    let db = builder.open_storage(disk.clone(), &key()).unwrap();
    for number in 0..200_u32 {
        db.put((number * 7 % 200).to_be_bytes(), value(1)).unwrap();
    }
    db.compact().unwrap();
    assert!(db.stats().unwrap().offloaded_compactions > 0);
    db.verify().unwrap();

    let (_, value_keys) = data_keys_of(&value_files(&disk));
    assert!(!value_keys.is_empty());
    assert!(given_keys.lock().unwrap().iter().all(|id| !value_keys.contains(id)));
}

#[test]
fn a_compaction_separates_the_values_that_were_stored_before_and_does_so_once() {
    let inline = KeyspaceOptions::new().value_separation(ValueSeparation::Off);
    for (format, options) in [(1, KeyspaceOptions::new()), (2, inline)] {
        let disk = Disk::new(0);
        let (builder, _) = with_watched_worker(builder().new_store_format(format), disk.clone());
        let open = || builder.clone().open_storage(disk.clone(), &key()).unwrap();
        let db = open();
        db.keyspace_with("large", options).unwrap().put("key", value(1)).unwrap();
        db.compact().unwrap();
        db.close().unwrap();
        assert!(value_files(&disk).is_empty());

        let db = open();
        db.upgrade_format().unwrap();
        db.keyspace_with("large", KeyspaceOptions::new()).unwrap();
        for _ in 0..2 {
            db.compact().unwrap();
            assert_eq!(value_files(&disk).len(), 1);
            assert_eq!(db.stats().unwrap().writes.compactions, 1);
        }
    }
}

#[test]
fn turning_separation_off_brings_the_values_back_into_tables() {
    let (db, disk) = open(builder());
    let keyspace = db.keyspace("large").unwrap();
    keyspace.put("key", value(1)).unwrap();
    db.flush().unwrap();
    let inline = KeyspaceOptions::new().value_separation(ValueSeparation::Off);
    db.keyspace_with("large", inline).unwrap();
    db.compact().unwrap();
    assert!(value_files(&disk).is_empty());
    assert!(keyspace.get("key").unwrap().unwrap() == value(1));
}

#[test]
fn values_that_come_back_into_tables_make_no_huge_table() {
    let (db, disk) = open(builder());
    let keyspace = db.keyspace("large").unwrap();
    for number in 0..500_u32 {
        keyspace.put(number.to_be_bytes(), value(1)).unwrap();
    }
    db.compact().unwrap();
    let inline = KeyspaceOptions::new().value_separation(ValueSeparation::Off);
    db.keyspace_with("large", inline).unwrap();

    let salvaged = Disk::new(0);
    builder().salvage_storage(Disk::holding(&disk.image()), salvaged.clone(), &key()).unwrap();
    db.compact().unwrap();
    for disk in [disk, salvaged] {
        assert!(disk.image().values().all(|file| file.len() < 512 << 10));
    }
}
