//! What a salvage keeps of a damaged store, and what it reports.

use fastrand::Rng;
use sealstone::{Db, ErrorKind, Heartbeat};
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::model::Model;
use sealstone_testkit::tamper::kind;
use sealstone_testkit::tamper_check::{Shutdown, TamperTarget};
use sealstone_testkit::{count_entries, key, tiny};

use super::support::{open, tables, write};

#[test]
fn salvage_loses_only_what_the_damage_touches() {
    let disk = Disk::new(0);
    let db = Db::builder().open_storage(disk.clone(), &key()).unwrap();
    for value in [[1; 100], [2; 100]] {
        for number in 0..10_000_u32 {
            db.put(number.to_be_bytes(), value).unwrap();
        }
        db.flush().unwrap();
    }
    db.close().unwrap();
    let newer = tables(&disk.image()).pop().unwrap();
    let salvage = |damage: &dyn Fn(&mut Vec<u8>)| {
        let mut image = disk.image();
        let copy = Disk::new(0);
        damage(image.get_mut(&newer).unwrap());
        let report =
            Db::builder().salvage_storage(Disk::holding(&image), copy.clone(), &key()).unwrap();
        let db = Db::builder().open_storage(copy, &key()).unwrap();
        let count = |byte| db.iter().filter(|entry| entry.as_ref().unwrap().1[0] == byte).count();
        assert!(!report.may_lack_commits);
        assert!(report.faults.len() == report.doubts.len().min(1));
        (report.doubts.len(), count(1), count(2))
    };
    // The header is not needed. A lost value is left out, not replaced by the one before it.
    assert_eq!(salvage(&|table| table[20] ^= 1), (0, 0, 10_000));
    assert_eq!(salvage(&|table| table[70] ^= 1), (1, 0, 9_999));
    let (doubts, old, new) = salvage(&|table| table[100_000..108_000].fill(0));
    assert!(doubts > 0);
    assert!((1..100).contains(&old));
    assert!((9_850..10_000).contains(&new));
    assert_eq!(salvage(&|table| table.truncate(1000)), (1, 10_000, 0));
}

#[test]
fn salvage_reads_on_past_damage_in_a_log_and_vouches_for_nothing() {
    let target = TamperTarget::new(&tiny().write_buffer_size(4 << 10), 3, 60, Shutdown::Crash);
    let entries =
        |model: &Model| model.0.values().map(|contents| contents.entries.len()).sum::<usize>();
    for wanted in ["manifest", "wal"] {
        let logs = target.attacker.unit_offsets.iter().filter(|(name, _)| kind(name) == wanted);
        let (name, units) = logs.max_by_key(|(_, units)| units.len()).unwrap();
        let mut image = target.image.clone();
        // The manifest's second record only confirms the first, so nothing is really lost there.
        image.get_mut(name).unwrap()[units[1] - 8] ^= 1;
        let (report, found) = target.check_salvage(&Disk::holding(&image)).unwrap();
        assert!(report.may_lack_commits);
        assert!(report.doubts.len() == found.0.len());
        assert!(entries(&found) > entries(&target.model) * 3 / 4, "{wanted}");
    }
    let mut image = target.image.clone();
    image.retain(|name, _| kind(name) != "manifest");
    assert!(target.check_salvage(&Disk::holding(&image)).is_none());
}

#[test]
fn a_backup_is_salvaged_whole_when_the_record_that_confirms_it_is_damaged() {
    let db = open(&Disk::new(0));
    let copy = Disk::new(0);
    let model = write(&db, &mut Rng::with_seed(4), 50);
    db.backup_storage(copy.clone()).unwrap();
    for from_end in 1..=32 {
        let mut image = copy.image();
        let target = Disk::new(0);
        let (_, manifest) = image.iter_mut().find(|(name, _)| kind(name) == "manifest").unwrap();
        *manifest.iter_mut().nth_back(from_end - 1).unwrap() ^= 1;
        tiny().salvage_storage(Disk::holding(&image), target.clone(), &key()).unwrap();
        assert!(Model::read(&open(&target)).unwrap() == model);
    }
}

/// A crashed store whose WAL has 1,000 commits of 52 bytes each, none of which records a sync.
fn crashed_with_long_wal() -> (Image, String, Heartbeat) {
    let disk = Disk::new(0);
    let db = Db::builder().background_threads(0).open_storage(disk.clone(), &key()).unwrap();
    db.put("flushed", "1").unwrap();
    db.flush().unwrap();
    for number in 0..1000_u32 {
        db.put(number.to_be_bytes(), "value").unwrap();
    }
    let heartbeat = db.heartbeat().unwrap();
    let image = disk.image();
    let wal = image.keys().find(|name| kind(name) == "wal").unwrap().clone();
    (image, wal, heartbeat)
}

fn salvaged_entries(builder: sealstone::Builder, damaged: Disk) -> (usize, bool) {
    let target = Disk::new(0);
    let report = builder.salvage_storage(damaged, target.clone(), &key()).unwrap();
    assert_eq!(report.may_lack_commits, !report.faults.is_empty());
    (count_entries(open(&target).iter()), report.may_lack_commits)
}

#[test]
fn salvage_keeps_the_commits_after_damage_that_passes_for_a_torn_tail() {
    let (mut image, wal, heartbeat) = crashed_with_long_wal();
    let mut torn = image.clone();
    image.get_mut(&wal).unwrap()[90] ^= 1;
    for builder in [tiny(), tiny().expect_heartbeat(heartbeat)] {
        assert_eq!(salvaged_entries(builder, Disk::holding(&image)), (1000, true));
    }
    torn.get_mut(&wal).unwrap().pop();
    assert_eq!(salvaged_entries(tiny(), Disk::holding(&torn)), (1000, false));
}

#[test]
fn a_bad_sector_in_a_log_costs_a_salvage_only_the_records_that_touch_it() {
    let (image, wal, _) = crashed_with_long_wal();
    for offset in [0, 20_000, image[&wal].len() - 1] {
        let disk = Disk::holding(&image);
        disk.add_bad_sector(&wal, offset);
        let (entries, may_lack_commits) = salvaged_entries(tiny(), disk);
        assert!((1001 - 12..1001).contains(&entries), "{entries} at {offset}");
        assert!(may_lack_commits, "{entries} at {offset}");
    }

    let target = TamperTarget::new(&tiny(), 3, 60, Shutdown::Clean);
    let (manifest, bytes) = target.image.iter().find(|(name, _)| kind(name) == "manifest").unwrap();
    let disk = Disk::holding(&target.image);
    disk.add_bad_sector(manifest, bytes.len() - 1);
    assert!(target.check_salvage(&disk).unwrap().0.may_lack_commits);
    disk.add_bad_sector(manifest, 0);
    let outcome = tiny().salvage_storage(disk, Disk::new(0), &key());
    sealstone_testkit::assert_refused(outcome, ErrorKind::Io, "a bad sector");
}
