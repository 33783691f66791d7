//! Everything that a hostile host can do to the files, while the store is closed and while it is
//! open. The checks are in `sealstone_testkit::tamper_check`.

use fastrand::Rng;
use sealstone::{Db, ErrorKind, Suite};
use sealstone_testkit::allocations::measure;
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::seeds::{explain_failure, for_each_seed};
use sealstone_testkit::tamper::{Attack, kind};
use sealstone_testkit::tamper_check::{Recipe, Shutdown, TamperTarget};
use sealstone_testkit::{count_entries, key, refusal, tiny, with_random_layout};

/// The largest log frame and its read-ahead, with room to spare.
const MAX_ALLOCATION_BYTES: usize = 1 << 20;

/// Two seeds in five have all features. That is coprime with each other choice that a seed makes.
fn varied(seed: u64) -> Recipe {
    let builder = match seed % 3 {
        0 => tiny(),
        1 => tiny().write_buffer_size(3 << 10).cache_size(0).max_open_files(1),
        _ => tiny().write_buffer_size(2 << 10).suite(Suite::Aes256GcmHmacSha3),
    };
    Recipe { builder: with_random_layout(builder, seed), has_all_features: seed % 5 >= 3 }
}

#[derive(Default)]
struct Tally {
    tamperings: u64,
    alarms: u64,
}

impl Tally {
    fn check(&mut self, what: impl Fn() -> String, check: impl FnOnce() -> bool) -> bool {
        let mut has_alarm = false;
        explain_failure(what, || {
            let usage = measure(|| has_alarm = check());
            assert!(usage.largest_bytes <= MAX_ALLOCATION_BYTES, "{usage:?}");
        });
        self.tamperings += 1;
        self.alarms += u64::from(has_alarm);
        has_alarm
    }

    /// Some tamperings are harmless, such as bytes after a log's end. Most cannot be.
    fn report(self) {
        assert!(self.alarms > self.tamperings / 2, "{} alarms in {}", self.alarms, self.tamperings);
        println!("tamperings: {} ({} raised an alarm)", self.tamperings, self.alarms);
    }
}

/// One attack, or now and then two. `None` if nothing changed.
fn attacked(target: &TamperTarget, attack: Attack, rng: &mut Rng) -> Option<Image> {
    let mut image = target.image.clone();
    target.attacker.tamper(attack, &mut image, rng);
    if rng.u8(..4) == 0 {
        target.attacker.tamper(rng.choice(Attack::ALL).unwrap(), &mut image, rng);
    }
    (image != target.image).then_some(image)
}

#[test]
fn an_untouched_store_raises_no_alarm() {
    for_each_seed(8, |seed| {
        let target = TamperTarget::new(varied(seed), seed, 60, Shutdown::for_seed(seed));
        assert!(!target.check_closed(&Disk::holding(&target.image), &mut Rng::with_seed(seed)));
    });
}

#[test]
fn every_byte_of_every_file_is_flipped() {
    let mut tally = Tally::default();
    for_each_seed(4, |seed| {
        let mut rng = Rng::with_seed(seed);
        let target = TamperTarget::new(varied(seed), seed, 16, Shutdown::for_seed(seed));
        for (name, bytes) in &target.image {
            // The manifest's last record only confirms the one before it.
            let last_frame = target.attacker.unit_offsets[name].last().map(|offset| offset - 16);
            for at in 0..bytes.len() {
                let mut image = target.image.clone();
                image.get_mut(name).unwrap()[at] ^= 1 << rng.u8(..8);
                let may_pass = kind(name) == "manifest" && Some(at) >= last_frame;
                let check = || target.check_closed(&Disk::holding(&image), &mut rng);
                tally.check(|| format!("byte {at} of {name}"), check);
                // A writable open may compact, and drop an overwritten value without reading it.
                let reader = target.open_read_only(&Disk::holding(&image));
                let has_alarm = reader.and_then(|db| db.verify()).is_err();
                assert!(has_alarm || may_pass, "byte {at} of {name} went unnoticed");
            }
        }
    });
    tally.report();
}

/// No heartbeat helps here, and the state before the edit is whole. Only the record that confirms
/// the edit keeps it from passing for a torn write, and its tables from being deleted as orphans.
#[test]
fn damage_to_the_last_manifest_edit_never_passes_for_a_torn_write() {
    let disk = Disk::new(0);
    let db = tiny().open_storage(disk.clone(), &key()).unwrap();
    let (name, before) =
        disk.image().into_iter().find(|(name, _)| kind(name) == "manifest").unwrap();
    let mut load = db.bulk_load().unwrap();
    load.put("a", "1").unwrap();
    load.commit().unwrap();
    let genuine = disk.image();
    assert!(genuine[&name].len() > before.len() + 100);
    for at in before.len()..genuine[&name].len() {
        let mut image = genuine.clone();
        image.get_mut(&name).unwrap()[at] ^= 1;
        match tiny().open_storage(Disk::holding(&image), &key()) {
            Ok(reopened) => assert!(reopened.contains_key("a").unwrap(), "byte {at} lost the load"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Tampered),
        }
    }
}

#[test]
fn every_attack_on_a_closed_store() {
    let mut tally = Tally::default();
    for_each_seed(8, |seed| {
        let mut rng = Rng::with_seed(seed);
        let target = TamperTarget::new(varied(seed), seed, 60, Shutdown::for_seed(seed));
        for attack in Attack::ALL.repeat(30) {
            if let Some(image) = attacked(&target, attack, &mut rng) {
                tally.check(
                    || format!("{attack:?}"),
                    || target.check_closed(&Disk::holding(&image), &mut rng),
                );
            }
        }
    });
    tally.report();
}

#[test]
fn every_attack_before_a_restore_or_a_salvage() {
    let mut tally = Tally::default();
    for_each_seed(8, |seed| {
        let mut rng = Rng::with_seed(seed);
        let target = TamperTarget::new(varied(seed), seed, 60, Shutdown::for_seed(seed));
        let untouched = Disk::holding(&target.image);
        let (report, found) = target.check_salvage(&untouched).unwrap();
        assert!(report.doubts.is_empty());
        assert!(found == target.model);
        assert!(!target.check_restore(&untouched));
        for attack in Attack::ALL.repeat(10) {
            let Some(image) = attacked(&target, attack, &mut rng) else { continue };
            let disk = Disk::holding(&target.image);
            if rng.u8(..4) == 0 {
                disk.fake_reads(image, 0.5)
            } else {
                disk.overwrite(&image)
            }
            let check = || {
                target.check_salvage(&disk);
                target.check_restore(&disk)
            };
            tally.check(|| format!("{attack:?}"), check);
        }
    });
    tally.report();
}

#[test]
fn every_attack_on_an_open_store() {
    let mut tally = Tally::default();
    for_each_seed(18, |seed| {
        let mut rng = Rng::with_seed(seed);
        for attack in Attack::ALL {
            let (target, store) = TamperTarget::still_open(varied(seed), seed, 30);
            if rng.bool() {
                assert!(
                    !target.check_reads(&store.db, &mut rng),
                    "warming the caches raised an alarm"
                );
            }
            let Some(image) = attacked(&target, attack, &mut rng) else { continue };
            store.disk.overwrite(&image);
            tally.check(
                || format!("{attack:?}"),
                || target.check_open(&store.db, &store.disk, &mut rng),
            );
        }
    });
    tally.report();
}

#[test]
fn reads_that_answer_differently_each_time() {
    let mut tally = Tally::default();
    for_each_seed(8, |seed| {
        let mut rng = Rng::with_seed(seed);
        let target = TamperTarget::new(varied(seed), seed, 60, Shutdown::for_seed(seed));
        for attack in Attack::ALL.repeat(10) {
            let Some(fake) = attacked(&target, attack, &mut rng) else { continue };
            let disk = Disk::new(rng.u64(..));
            disk.overwrite(&target.image);
            disk.fake_reads(fake, [0.1, 0.5, 0.9][rng.usize(..3)]);
            tally.check(|| format!("{attack:?}"), || target.check_closed(&disk, &mut rng));
        }
    });
    tally.report();
}

#[test]
fn a_passing_lie_is_not_kept_in_the_cache() {
    for_each_seed(3, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (target, store) = TamperTarget::still_open(&tiny().cache_size(1 << 20), seed, 60);
        let mut fake = target.image.clone();
        for bytes in fake.values_mut() {
            for byte in bytes.iter_mut().step_by(40).skip(2) {
                *byte ^= 1;
            }
        }
        for (share, expects_alarm) in [(0.3, true), (0.3, true), (0.0, false)] {
            store.disk.fake_reads(fake.clone(), share);
            assert_eq!(target.check_reads(&store.db, &mut rng), expects_alarm);
        }
    });
}

#[test]
fn damage_in_the_middle_of_a_table_ends_no_scan_or_compaction_as_if_complete() {
    let disk = Disk::new(0);
    let db = Db::builder().cache_size(0).open_storage(disk.clone(), &key()).unwrap();
    for number in 0..5000_u32 {
        db.put(number.to_be_bytes(), [1; 100]).unwrap();
    }
    db.compact().unwrap();
    let genuine = disk.image();
    let mut image = genuine.clone();
    let (name, table) = image.iter_mut().find(|(name, _)| kind(name) == "table").unwrap();
    let name = name.clone();
    let middle = table.len() / 2;
    table[middle] ^= 1;
    disk.overwrite(&image);

    for scan in [db.iter().collect::<Vec<_>>(), db.iter().rev().collect()] {
        assert!((2000..3000).contains(&scan.len()));
        assert_eq!(refusal(scan[scan.len() - 1].clone()), ErrorKind::Tampered);
    }
    db.put([0, 0, 1], "").unwrap();
    assert_eq!([db.verify(), db.compact()].map(refusal), [ErrorKind::Tampered; 2]);
    drop(db);

    // The failed compaction dropped nothing, so repairing the byte brings everything back.
    let mut image = disk.image();
    image.insert(name.clone(), genuine[&name].clone());
    let db = Db::builder().open_storage(Disk::holding(&image), &key()).unwrap();
    assert_eq!(count_entries(db.iter()), 5001);
}
