//! What a removed key, or the keys of a finished compaction, can still do with every old file.

use std::time::Duration;

use sealstone::{Builder, Db, ErrorKind, Heartbeat, Result};
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::fakes::MemoryAnchor;
use sealstone_testkit::forger::{FORGED, Forger, Recording, Sequences};
use sealstone_testkit::model::Model;
use sealstone_testkit::offload::with_watched_worker;
use sealstone_testkit::{eventually, refusal, tiny};

use super::support::{fill, names, open, root};

const REMOVED: u8 = 1;
const KEPT: u8 = 2;
/// Large enough to go to a value file.
const SEPARATED: [u8; 5000] = [b'0'; 5000];

/// Room for the commits of these tests, so that only they decide what is flushed.
fn large_buffers() -> Builder {
    tiny().write_buffer_size(64 << 10).table_size(8 << 10).block_size(1 << 10)
}

fn is_alarm(outcome: &Result<impl Sized>) -> bool {
    let Err(error) = outcome else { return false };
    let alarms = [ErrorKind::Tampered, ErrorKind::Rollback, ErrorKind::WrongKey];
    assert!(alarms.contains(&error.kind()), "{error:?}");
    true
}

/// The final state of a store, which the host's copies are compared with.
struct Latest {
    anchor: MemoryAnchor,
    heartbeat: Heartbeat,
    model: Model,
}

impl Latest {
    fn close(db: &Db, anchor: MemoryAnchor) -> Self {
        let model = Model::read(db).unwrap();
        Self { anchor, heartbeat: db.close_with_heartbeat().unwrap(), model }
    }

    /// No copy that passes for the latest may hold other data, or use a file that the forger knows.
    fn assert_no_forgery_passes(&self, forger: &Forger, images: &[Image], last_known: u64) {
        let mut accepted = 0;
        for image in images {
            let mut copies = forger.extend_wals(image, last_known, self.heartbeat.sequence());
            copies.extend([image.clone(), forger.alter_tables(image, Sequences::Genuine)]);
            for copy in copies {
                let disk = Disk::holding(&copy);
                let opened = open(&large_buffers().anchor(self.anchor.fork()), &disk, &root(KEPT));
                if !is_alarm(&opened) {
                    assert!(Model::read(&opened.unwrap()).unwrap() == self.model);
                    assert_eq!(forger.known_files(&disk.image()), [""; 0]);
                    accepted += 1;
                }
            }
        }
        assert!(accepted > 0, "not even the latest copy opens");
    }
}

#[test]
fn the_forger_succeeds_while_its_key_is_valid() {
    let disk = Disk::new(0);
    let db = open(&large_buffers(), &disk, &root(REMOVED)).unwrap();
    db.put("flushed", "0").unwrap();
    db.put("separated", SEPARATED).unwrap();
    db.flush().unwrap();
    db.put("logged", "0").unwrap();
    let image = disk.image();
    let forger = Forger::with_key(std::slice::from_ref(&image), &root(REMOVED));
    db.put("later", "0").unwrap();
    let builder = large_buffers().expect_heartbeat(db.heartbeat().unwrap());

    let extended = forger.extend_wals(&image, 3, 4).remove(0);
    let copy = Disk::holding(&forger.alter_tables(&extended, Sequences::Genuine));
    let forged = open(&builder, &copy, &root(REMOVED)).unwrap();
    assert_eq!(forged.get(FORGED).unwrap().unwrap(), FORGED);
    assert_eq!(forged.get("flushed").unwrap().unwrap(), "1");
    assert!(forged.get("separated").unwrap().unwrap().ends_with(b"01"));
}

#[test]
fn a_removed_key_forges_nothing_after_a_reencryption() {
    for (is_idle, commits_later) in [(false, true), (true, true), (false, false)] {
        let disk = Disk::new(0);
        let anchor = MemoryAnchor::default();
        let db = open(&large_buffers().anchor(anchor.clone()), &disk, &root(REMOVED)).unwrap();
        fill(&db, "a").unwrap();
        db.put("separated", SEPARATED).unwrap();
        db.flush().unwrap();
        let recording = Recording::start(&disk);
        if !is_idle {
            db.put("role", "admin").unwrap();
        }
        let last_known = db.sequence();
        db.rotate_keys(&[&root(KEPT)]).unwrap();
        db.reencrypt().unwrap();
        if commits_later {
            db.delete("role").unwrap();
            db.put("balance", "genuine").unwrap();
        }
        let latest = Latest::close(&db, anchor);
        let images = recording.stop(&disk);
        let forger = Forger::with_key(&images, &root(REMOVED));
        assert!(forger.known_files(&images[0]).len() > 1);
        latest.assert_no_forgery_passes(&forger, &images, last_known);
    }
}

#[test]
fn a_removed_key_changes_no_later_commit_even_without_a_reencryption() {
    // Postdated, an entry would outlive a later range delete, and a tombstone would hide a later put.
    check_without_reencryption(|db| db.put("role", "admin"));
    check_without_reencryption(|db| db.delete_range("b".."c"));
}

/// `write` makes the commit of the one table that the removed key goes on to forge.
fn check_without_reencryption(write: fn(&Db) -> Result<()>) {
    let disk = Disk::new(0);
    let db = open(&large_buffers(), &disk, &root(REMOVED)).unwrap();
    let recording = Recording::start(&disk);
    write(&db).unwrap();
    db.flush().unwrap();
    let last_known = db.sequence();
    db.rotate_keys(&[&root(KEPT)]).unwrap();
    db.delete_range("r".."s").unwrap();
    db.put("balance", "genuine").unwrap();
    let heartbeat = db.close_with_heartbeat().unwrap();
    let images = recording.stop(&disk);
    let forger = Forger::with_key(&images, &root(REMOVED));

    let builder = large_buffers().expect_heartbeat(heartbeat.clone());
    let mut accepted = 0;
    for image in &images {
        let mut copies = forger.extend_wals(image, last_known, heartbeat.sequence());
        copies.push(forger.alter_tables(image, Sequences::Genuine));
        copies.push(forger.alter_tables(image, Sequences::Postdated));
        for copy in copies {
            let read = open(&builder, &Disk::holding(&copy), &root(KEPT)).and_then(|db| {
                db.compact()?;
                db.get_many([&b"balance"[..], b"role", FORGED])
            });
            if !is_alarm(&read) {
                assert_eq!(read.unwrap(), [Some("genuine".into()), None, None]);
                accepted += 1;
            }
        }
    }
    assert!(accepted > 0, "not even the latest copy opens");
}

#[test]
fn a_finished_job_s_keys_change_no_later_commit_and_nothing_after_a_reencryption() {
    let disk = Disk::new(0);
    let anchor = MemoryAnchor::default();
    let (builder, given) =
        with_watched_worker(large_buffers().anchor(anchor.clone()), disk.clone());
    let db = open(&builder, &disk, &root(KEPT)).unwrap();
    // Without a snapshot the outputs' sequences would all be zero, which leaves no room to forge one.
    let snapshot = db.snapshot();
    fill(&db, "a").unwrap();
    db.put("balance", "old").unwrap();
    db.flush().unwrap();
    fill(&db, "b").unwrap();
    db.compact().unwrap();
    drop(snapshot);
    assert!(db.stats().unwrap().offloaded_compactions > 0);
    let job_keys = given.lock().unwrap().clone();
    let forger = Forger::with_key(&[disk.image()], &root(KEPT)).limited_to(&job_keys);
    assert_eq!(Vec::from_iter(names(&disk.image(), ".table")), forger.known_files(&disk.image()));

    db.put("balance", "genuine").unwrap();
    let postdated = Disk::holding(&forger.alter_tables(&disk.image(), Sequences::Postdated));
    let copy = open(&large_buffers().anchor(anchor.fork()), &postdated, &root(KEPT)).unwrap();
    assert_eq!(copy.get("balance").unwrap().unwrap(), "genuine");
    assert_eq!(refusal(copy.compact()), ErrorKind::Tampered);

    let recording = Recording::start(&disk);
    db.reencrypt().unwrap();
    Latest::close(&db, anchor).assert_no_forgery_passes(&forger, &recording.stop(&disk), 0);
}

#[test]
fn no_replacement_of_a_data_key_can_be_undone() {
    let first = |disk: &Disk, suffix| names(&disk.image(), suffix).pop_first().unwrap();
    let second = Duration::from_secs(1);
    let aging =
        large_buffers().background_threads(1).max_data_key_age(second).upkeep_interval(second / 50);
    type Replace<'a> = &'a dyn Fn(&Db, &Disk);
    let ways: [(Builder, Replace); 6] = [
        (large_buffers(), &|db, _| db.reencrypt().unwrap()),
        (large_buffers(), &|db, disk| assert!(db.reencrypt_file(first(disk, ".table")).unwrap())),
        (large_buffers(), &|db, disk| assert!(db.reencrypt_file(first(disk, ".wal")).unwrap())),
        (large_buffers(), &|db, disk| {
            let table = first(disk, ".table");
            db.compact().unwrap();
            assert!(!db.reencrypt_file(table).unwrap());
        }),
        (large_buffers(), &|db, disk| {
            let table = first(disk, ".table");
            eventually(|| {
                db.reencrypt_older_than(Duration::ZERO).unwrap();
                !disk.image().contains_key(&table)
            });
        }),
        (aging, &|_, disk| {
            let table = first(disk, ".table");
            eventually(|| !disk.image().contains_key(&table));
        }),
    ];
    for (number, (builder, replace)) in ways.into_iter().enumerate() {
        let disk = Disk::new(0);
        let db = open(&builder, &disk, &root(KEPT)).unwrap();
        // The snapshots keep the first table from being reclaimed as garbage.
        let _snapshots = ["a", "b"].map(|value| {
            fill(&db, value).unwrap();
            db.flush().unwrap();
            db.snapshot()
        });
        let kept_by_host = Disk::holding(&disk.image());
        replace(&db, &disk);
        let builder = large_buffers().expect_heartbeat(db.close_with_heartbeat().unwrap());
        let undone = open(&builder, &kept_by_host, &root(KEPT));
        assert_eq!(refusal(undone), ErrorKind::Rollback, "{number}");
        open(&builder, &disk, &root(KEPT)).unwrap();
    }
}

#[test]
fn a_call_that_finds_no_old_key_begins_no_epoch() {
    let db = open(&large_buffers(), &Disk::new(0), &root(KEPT)).unwrap();
    fill(&db, "a").unwrap();
    db.compact().unwrap();
    let before = db.heartbeat().unwrap();
    db.reencrypt_older_than(Duration::from_secs(3600)).unwrap();
    assert_eq!(db.heartbeat().unwrap(), before);
    for _ in 0..3 {
        assert!(!db.reencrypt_file("00".repeat(16)).unwrap());
    }
    // One, for the files that the compaction has dropped.
    assert_eq!(db.heartbeat().unwrap().epoch(), before.epoch() + 1);
}

#[test]
fn a_key_that_is_older_than_its_epoch_is_covered_too() {
    let disk = Disk::new(0);
    let db = open(&large_buffers(), &disk, &root(KEPT)).unwrap();
    let mut load = db.bulk_load().unwrap();
    load.put("a", "1").unwrap();
    // Keys' ages count in seconds. After this, only the load's key is surely older than a second.
    std::thread::sleep(Duration::from_secs(2));
    db.reencrypt().unwrap();
    load.commit().unwrap();
    let kept_by_host = Disk::holding(&disk.image());
    db.reencrypt_older_than(Duration::from_secs(1)).unwrap();
    let builder = large_buffers().expect_heartbeat(db.close_with_heartbeat().unwrap());
    assert_eq!(refusal(open(&builder, &kept_by_host, &root(KEPT))), ErrorKind::Rollback);
}

/// Such a manifest names two WALs before the epoch's first flush, as a rotation's in 0.1.0 did.
#[test]
fn a_manifest_that_is_renewed_early_in_an_epoch_raises_no_doubt() {
    let disk = Disk::new(0);
    let db = open(&large_buffers(), &disk, &root(REMOVED)).unwrap();
    db.rotate_keys(&[&root(KEPT)]).unwrap();
    db.put("a", "1").unwrap();
    let builder = large_buffers().expect_heartbeat(db.heartbeat().unwrap());
    // The flush's edit finds the disk full, so the next attempt begins with a new manifest.
    let watched = disk.clone();
    disk.watch(move |name| {
        if name.ends_with(".manifest") && !names(&watched.image(), ".table").is_empty() {
            watched.set_capacity(0);
        }
    });
    assert_eq!(refusal(db.flush()), ErrorKind::Io);
    let manifests = names(&disk.image(), ".manifest");
    let recording = Recording::start(&disk);
    disk.set_capacity(usize::MAX);
    db.flush().unwrap();
    assert!(names(&disk.image(), ".manifest").is_disjoint(&manifests));
    for image in recording.stop(&disk) {
        let db = open(&builder, &Disk::holding(&image), &root(KEPT)).unwrap();
        assert_eq!(db.get("a").unwrap().unwrap(), "1");
    }
}
