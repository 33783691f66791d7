//! Tests that files of two format versions can stand side by side in one store.

use std::sync::Arc;

use sealstone_crypto::SecretKey;
use sealstone_platform::{
    Compactor, DataKeyId, ErrorKind, KeyCourier, KeyProvider, Result, Storage,
};

use super::reader::{LoadedManifest, load};
use crate::keys::{FormatVersion, HEADER_BYTES};
use crate::options::Options;
use crate::storage::{FileName, Files};
use crate::sync::Lock;
use crate::table::{Table, TableContext, TableMeta};
use crate::{CompactionWorker, Db, MemoryStorage, RootKey};

const V1: FormatVersion = FormatVersion::V1;
const V2: FormatVersion = FormatVersion::V2;

fn root_key() -> RootKey {
    RootKey::from_bytes([7; 32])
}

fn open(storage: &MemoryStorage) -> Db {
    let builder = Db::builder().background_threads(0).new_store_format(1);
    builder.open_storage(storage.clone(), &root_key()).unwrap()
}

fn files(storage: &MemoryStorage) -> Arc<Files> {
    Files::new(Box::new(storage.clone()))
}

/// Adds one table to the store, which holds `key`.
fn write_table(storage: &MemoryStorage, key: &str) {
    let db = open(storage);
    db.put(key, "value").unwrap();
    db.flush().unwrap();
    db.close().unwrap();
}

fn newest_manifest(storage: &MemoryStorage) -> LoadedManifest {
    let files = files(storage);
    let (name, _) = files.list().unwrap().newest_manifest().unwrap();
    let provider: &dyn KeyProvider = &root_key();
    load(&files, name, &provider).unwrap().unwrap()
}

/// A format 2 store with the key `old` in a format 1 table, and `new` in a format 2 table.
fn mixed_store() -> MemoryStorage {
    let storage = MemoryStorage::new();
    write_table(&storage, "old");
    open(&storage).upgrade_format().unwrap();
    write_table(&storage, "new");
    storage
}

/// The versions that the manifest records for its tables, oldest table first.
fn table_formats(manifest: &LoadedManifest) -> Vec<FormatVersion> {
    manifest.state.tables.values().map(|(_, meta)| meta.key.header.format).collect()
}

fn assert_holds_both_keys(db: &Db) {
    assert_eq!(db.get("old").unwrap().unwrap(), "value");
    assert_eq!(db.get("new").unwrap().unwrap(), "value");
    db.verify().unwrap();
}

fn replace_header(storage: &MemoryStorage, name: FileName, header: &[u8]) {
    let file = files(storage).open(name).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read(0, &mut bytes).unwrap();
    bytes[..HEADER_BYTES].copy_from_slice(header);

    storage.delete(&name.to_string()).unwrap();
    storage.create_log(&name.to_string()).unwrap().append(&bytes).unwrap();
}

#[test]
fn a_store_stays_in_format_1_though_the_build_knows_a_newer_one() {
    let storage = MemoryStorage::new();
    write_table(&storage, "old");
    write_table(&storage, "new");

    let manifest = newest_manifest(&storage);
    assert_eq!(manifest.fingerprint.header.format, V1);
    assert_eq!(table_formats(&manifest), [V1, V1]);
}

#[test]
fn a_format_2_manifest_gives_tables_of_both_formats_their_keys() {
    let storage = mixed_store();

    let manifest = newest_manifest(&storage);
    assert_eq!(manifest.fingerprint.header.format, V2);
    assert_eq!(table_formats(&manifest), [V1, V2]);
    assert_holds_both_keys(&open(&storage));
}

#[test]
fn the_version_is_bound_into_a_files_key() {
    let storage = mixed_store();
    let context = TableContext::new(files(&storage), &Options::default()).unwrap();

    for (_, meta) in newest_manifest(&storage).state.tables.values() {
        Table::new(meta.clone(), &context).verify().unwrap();

        // The record and the file's header agree on the other version, so only the key can differ.
        let mut relabelled = TableMeta::clone(meta);
        relabelled.key.header.format = if meta.key.header.format == V1 { V2 } else { V1 };
        let name = meta.key.name();
        replace_header(&storage, name, &relabelled.key.header.encode());
        assert!(relabelled.key.checked_opener(&context.files.open(name).unwrap()).is_ok());

        let fresh_context = TableContext::new(files(&storage), &Options::default()).unwrap();
        let refusal = Table::new(Arc::new(relabelled), &fresh_context).verify().unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Tampered);
    }
}

#[test]
fn a_backup_and_its_restore_keep_the_formats_of_the_store_and_its_files() {
    let backup = MemoryStorage::new();
    open(&mixed_store()).backup_storage(backup.clone()).unwrap();
    let restored = MemoryStorage::new();
    let db = Db::builder().restore_storage(backup.clone(), restored.clone(), &root_key()).unwrap();
    assert_holds_both_keys(&db);
    db.close().unwrap();

    for copy in [backup, restored] {
        let manifest = newest_manifest(&copy);
        assert_eq!(manifest.fingerprint.header.format, V2);
        assert_eq!(table_formats(&manifest), [V1, V2]);
    }
}

#[test]
fn a_salvage_writes_every_file_in_the_format_of_the_damaged_store() {
    let salvaged = MemoryStorage::new();
    Db::builder().salvage_storage(mixed_store(), salvaged.clone(), &root_key()).unwrap();

    let manifest = newest_manifest(&salvaged);
    assert_eq!(manifest.fingerprint.header.format, V2);
    assert_eq!(table_formats(&manifest), [V2, V2]);
    assert_holds_both_keys(&open(&salvaged));
}

/// Passes a job's keys to a worker in the same process.
#[derive(Clone, Default)]
struct LocalCourier(Arc<Lock<Vec<(DataKeyId, SecretKey)>>>);

impl KeyCourier for LocalCourier {
    fn dispatch(&self, keys: &[(DataKeyId, SecretKey)]) -> Result<Vec<u8>> {
        *self.0.lock() = keys.to_vec();
        Ok(Vec::new())
    }

    fn collect(&self, _ticket: &[u8]) -> Result<Vec<(DataKeyId, SecretKey)>> {
        Ok(std::mem::take(&mut self.0.lock()))
    }
}

struct LocalCompactor(CompactionWorker);

impl Compactor for LocalCompactor {
    fn run(&self, job: &[u8], progress: &(dyn Fn() -> Result<()> + Sync)) -> Result<Vec<u8>> {
        self.0.run(job, progress)
    }
}

#[test]
fn a_worker_merges_tables_of_both_formats_into_the_format_of_the_store() {
    let storage = mixed_store();
    let courier = LocalCourier::default();
    let compactor = LocalCompactor(CompactionWorker::new(storage.clone(), courier.clone()));
    let builder = Db::builder().background_threads(0).compactor(compactor, courier);
    let db = builder.open_storage(storage.clone(), &root_key()).unwrap();

    // This table overlaps both others, so none of them can just be moved.
    db.batch().put("a", "value").put("z", "value").commit().unwrap();
    db.compact().unwrap();
    let stats = db.stats().unwrap();
    assert_eq!(stats.offloaded_compactions, 1);
    assert_eq!(stats.failed_offloads, 0);
    assert_holds_both_keys(&db);
    db.close().unwrap();

    assert_eq!(table_formats(&newest_manifest(&storage)), [V2]);
}
