//! Pairs of features that must work together.

use std::io;

use sealstone::platform::{FileInfo, LogFile, ReadFile, TableFile};
use sealstone::volume::Shape;
use sealstone::{Db, ErrorKind, Keyspace, MemoryStorage, RootKey, Storage};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::{MemoryAnchor, MemoryKeys};
use sealstone_testkit::{assert_refused, key, refusal, tiny};

fn load(keyspace: &Keyspace, count: u32, key_bytes: usize, value: &str) {
    let mut load = keyspace.bulk_load().unwrap();
    for number in 0..count {
        load.put(format!("{number:0key_bytes$}"), value).unwrap();
    }
    load.commit().unwrap();
}

#[test]
fn small_trusted_memory_opens_any_manifest_that_it_wrote() {
    let builder = tiny().trusted_memory(8 << 20);
    let storage = MemoryStorage::new();
    let db = builder.clone().open_storage(storage.clone(), &key()).unwrap();
    // Each value fills a table, whose long bounds the manifest records.
    load(db.default_keyspace(), 1500, 1000, &"v".repeat(512));
    db.close().unwrap();
    assert!(
        storage
            .list()
            .unwrap()
            .iter()
            .any(|file| file.name.ends_with(".manifest") && file.size > 1 << 20)
    );
    assert!(builder.open_storage(storage, &key()).unwrap().contains_key("0".repeat(1000)).unwrap());
}

#[test]
fn a_replica_keeps_within_its_trusted_memory() {
    let storage = MemoryStorage::new();
    let writer = Db::builder().open_storage(storage.clone(), &key()).unwrap();
    let replica = Db::builder()
        .trusted_memory(8 << 20)
        .background_threads(0)
        .open_replica(storage, key())
        .unwrap();
    for number in 0..10_000 {
        writer.put(format!("{number:0900}"), "").unwrap();
    }
    assert_refused(replica.refresh(), ErrorKind::InvalidInput, "trusted memory");
    writer.flush().unwrap();
    replica.refresh().unwrap();
    assert!(replica.get("0".repeat(900)).unwrap().is_some());
}

#[test]
fn the_names_of_dropped_tables_never_return_to_a_replica_or_a_backup() {
    let storage = MemoryStorage::new();
    let copy = MemoryStorage::new();
    let open = || {
        Db::builder()
            .table_size(512)
            .background_threads(0)
            .open_storage(storage.clone(), &key())
            .unwrap()
    };
    let db = open();
    let replica = Db::builder().background_threads(0).open_replica(storage.clone(), key()).unwrap();
    let read_twice = |value: &str| {
        replica.refresh().unwrap();
        let keyspace = replica.current().unwrap().keyspace("loaded").unwrap();
        for number in 0..1000 {
            assert_eq!(keyspace.get(format!("{:03}", number / 2)).unwrap().unwrap(), value);
        }
    };
    load(&db.keyspace("loaded").unwrap(), 500, 3, "old");
    read_twice("old");
    db.backup_storage(copy.clone()).unwrap();
    db.drop_keyspace("loaded").unwrap();
    db.close().unwrap();

    let db = open();
    load(&db.keyspace("loaded").unwrap(), 500, 3, "new");
    read_twice("new");
    db.backup_storage(copy.clone()).unwrap();
    let backup = Db::builder().read_only(true).open_storage(copy, &key()).unwrap();
    assert_eq!(backup.keyspace("loaded").unwrap().get("000").unwrap().unwrap(), "new");
}

#[test]
fn recovery_keys_open_a_volume_that_was_restored_or_salvaged() {
    let folder = tempfile::tempdir().unwrap();
    let recovery = RootKey::from_bytes([9; 32]);
    let store = folder.path().join("1");
    let backup = folder.path().join("2");
    let restored = folder.path().join("3");
    let salvaged = folder.path().join("4");
    let builder = || tiny().volume(Shape::default());
    let db = builder().recovery_key(&recovery).open(&store, &key()).unwrap();
    db.put("a", "1").unwrap();
    db.backup(&backup).unwrap();
    db.close().unwrap();
    builder().restore(&backup, &restored, &key()).unwrap();
    builder().salvage(&store, &salvaged, &key()).unwrap();
    for path in [restored, salvaged] {
        assert!(builder().open(path, &recovery).unwrap().contains_key("a").unwrap());
    }
}

#[test]
fn a_refused_store_leaves_its_volume_as_it_was() {
    let disk = Disk::new(0);
    let builder = || tiny().volume(Shape::Splayed { probability: 1.0 });
    let heartbeat = || builder().open_device(disk.device(), &key())?.close_with_heartbeat();
    heartbeat().unwrap();
    let old = disk.image();
    let builder = builder()
        .expect_heartbeat(heartbeat().unwrap())
        .recovery_key(&RootKey::from_bytes([9; 32]));
    let disk = Disk::holding(&old);
    assert_eq!(refusal(builder.open_device(disk.device(), &key())), ErrorKind::Rollback);
    assert!(disk.image() == old);
}

#[test]
fn a_wrong_data_key_source_fences_nobody() {
    let builder = tiny().anchor(MemoryAnchor::default());
    let disk = Disk::new(0);
    let open = |disk| builder.clone().data_keys(MemoryKeys::default()).open_storage(disk, &key());
    let db = open(disk.clone()).unwrap();
    assert_eq!(refusal(open(Disk::holding(&disk.image()))), ErrorKind::WrongKey);
    db.confirm_fresh().unwrap();
}

/// Like a bucket, it opens any table, and only a read finds the server gone.
struct Remote(MemoryStorage);

struct Unreachable(u64);

impl Storage for Remote {
    fn location(&self) -> String {
        "remote".into()
    }

    fn create_table(&self, name: &str) -> io::Result<Box<dyn TableFile>> {
        self.0.create_table(name)
    }

    fn create_log(&self, name: &str) -> io::Result<Box<dyn LogFile>> {
        self.0.create_log(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadFile>> {
        let file = self.0.open(name)?;
        Ok(if name.ends_with(".table") { Box::new(Unreachable(file.size()?)) } else { file })
    }

    fn list(&self) -> io::Result<Vec<FileInfo>> {
        self.0.list()
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.0.delete(name)
    }
}

impl ReadFile for Unreachable {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0)
    }

    fn read_exact_at(&self, _: &mut [u8], _: u64) -> io::Result<()> {
        Err(io::Error::other(sealstone::Error::new(ErrorKind::Unavailable, "the server is down")))
    }
}

#[test]
fn a_salvage_takes_no_outage_for_lost_data() {
    let storage = MemoryStorage::new();
    tiny().open_storage(storage.clone(), &key()).and_then(|db| db.put("a", "1")).unwrap();
    let outcome = tiny().salvage_storage(Remote(storage), MemoryStorage::new(), &key());
    assert_eq!(refusal(outcome), ErrorKind::Unavailable);
}
