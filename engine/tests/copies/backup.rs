//! Backups and restores: incremental, interrupted, and beside writers.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use sealstone::{ErrorKind, Heartbeat, Result, RootKey};
use sealstone_testkit::disk::{Disk, Fault, Image};
use sealstone_testkit::model::Model;
use sealstone_testkit::seeds::{explain_failure, for_each_seed};
use sealstone_testkit::tamper::kind;
use sealstone_testkit::{key, nonces, refusal, tiny};

use super::support::{data_files, open, write};

fn read(disk: &Disk, heartbeat: &Heartbeat) -> Result<Model> {
    let builder = tiny().expect_heartbeat(heartbeat.clone()).read_only(true);
    let db = builder.open_storage(disk.clone(), &key())?;
    db.verify()?;
    Model::read(&db)
}

#[test]
#[cfg(unix)]
fn a_backup_amid_writers_holds_every_earlier_commit_and_no_gap() {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use sealstone::Db;
    use sealstone_testkit::{count_entries, folder};

    let scratch = tempfile::tempdir().unwrap();
    let live = scratch.path().join("live");
    let copy = scratch.path().join("copy");
    let restored = scratch.path().join("restored");
    let builder = tiny().write_buffer_size(16 << 10).table_size(8 << 10).background_threads(3);
    let db = builder.open(&live, &key()).unwrap();
    let committed = AtomicU32::new(0);
    let heartbeat = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for number in 0..5000_u32 {
                db.put(number.to_be_bytes(), [0; 60]).unwrap();
                committed.store(number + 1, SeqCst);
            }
        });
        loop {
            let is_last = writer.is_finished();
            let before = committed.load(SeqCst);
            let heartbeat = db.backup(&copy).unwrap();
            let backup =
                Db::builder().expect_heartbeat(heartbeat.clone()).open(&copy, &key()).unwrap();
            let keys: Vec<_> = backup.iter().map(|entry| entry.unwrap().0.to_vec()).collect();
            assert!(keys.len() >= before as usize);
            assert!(keys.into_iter().zip(0_u32..).all(|(key, number)| key == number.to_be_bytes()));
            if is_last {
                break heartbeat;
            }
        }
    });
    let before = folder::image(&copy);
    let db = Db::builder().expect_heartbeat(heartbeat).restore(&copy, restored, &key()).unwrap();
    db.put("after", "").unwrap();
    assert_eq!(count_entries(db.iter()), 5001);
    assert!(folder::image(&copy) == before);
}

#[test]
fn a_repeated_backup_writes_only_what_is_new_or_damaged_and_drops_what_is_gone() {
    let live = Disk::new(0);
    let copy = Disk::new(0);
    let mut rng = Rng::with_seed(3);
    let db = open(&live);
    write(&db, &mut rng, 300);
    let first = db.backup_storage(copy.clone()).unwrap();
    let old_image = copy.image();
    let mut image = copy.image();
    let model = write(&db, &mut rng, 5);
    db.flush().unwrap();
    let (mut expected, kept): (Vec<_>, Vec<_>) =
        data_files(&live.image()).into_iter().partition(|name| !image.contains_key(name));
    assert!(kept.len() > expected.len());
    assert!(!expected.is_empty());
    image.get_mut(&kept[0]).unwrap()[70] ^= 1;
    image.remove(&kept[1]);
    copy.overwrite(&image);
    expected.extend_from_slice(&kept[..2]);
    expected.sort();

    let written = Arc::new(Mutex::new(Image::new()));
    let seen = written.clone();
    copy.watch(move |name| drop(seen.lock().unwrap().insert(name.into(), Vec::new())));
    let second = db.backup_storage(copy.clone()).unwrap();
    assert_eq!(data_files(&written.lock().unwrap()), expected);
    assert_eq!(data_files(&copy.image()), data_files(&live.image()));
    assert!([first, second.clone()].iter().all(|beat| read(&copy, beat).unwrap() == model));
    assert_eq!(refusal(read(&Disk::holding(&old_image), &second)), ErrorKind::Rollback);
}

#[test]
fn no_backup_restore_or_salvage_overwrites_what_it_should_not() {
    let live = Disk::new(0);
    let mut rng = Rng::with_seed(2);
    let db = open(&live);
    write(&db, &mut rng, 30);
    let other = Disk::new(0);
    let written_to = Disk::new(0);
    let ahead = Disk::new(0);
    write(&open(&other), &mut rng, 30);
    db.backup_storage(written_to.clone()).unwrap();
    open(&written_to).put("its own", "").unwrap();
    let old = Disk::holding(&live.image());
    db.put("later", "").unwrap();
    db.backup_storage(ahead.clone()).unwrap();
    let without_manifest =
        other.image().into_iter().filter(|(name, _)| kind(name) == "table").collect();
    let foreign = Disk::holding(&[("notes.txt".into(), vec![1])].into());

    // A later state of the store whose manifest is cut short, and an earlier one that crashed.
    let newer = Disk::holding(&live.image());
    open(&newer).put("newer", "").unwrap();
    let mut damaged = newer.image();
    for (_, bytes) in damaged.iter_mut().filter(|(name, _)| kind(name) == "manifest") {
        bytes.truncate(300);
    }
    let damaged = Disk::holding(&damaged);
    let crashed = Disk::holding(&old.image());

    let rolled_back = open(&old);
    let stores =
        [other, written_to, ahead, Disk::holding(&without_manifest), damaged, crashed, old];
    let stores = stores.map(|disk| (disk, ErrorKind::InvalidInput));
    for (target, expected) in stores.into_iter().chain([(foreign, ErrorKind::NotAStore)]) {
        let changes = target.changes();
        let outcomes = [
            rolled_back.backup_storage(target.clone()).map(drop),
            tiny().restore_storage(live.clone(), target.clone(), &key()).map(drop),
            tiny().salvage_storage(live.clone(), target.clone(), &key()).map(drop),
        ];
        assert_eq!(outcomes.map(refusal), [expected; 3]);
        assert_eq!(target.changes(), changes);
    }
    let stranger = RootKey::from_bytes([9; 32]);
    let target = Disk::new(0);
    assert_eq!(
        refusal(tiny().restore_storage(live.clone(), target.clone(), &stranger)),
        ErrorKind::WrongKey
    );
    assert_eq!(
        refusal(tiny().salvage_storage(live, target.clone(), &stranger)),
        ErrorKind::WrongKey
    );
    assert_eq!(target.changes(), 0);
}

#[test]
fn a_backup_or_restore_that_is_struck_anywhere_loses_no_backup_and_can_be_repeated() {
    nonces::audit();
    let mut points = 0;
    for_each_seed(2, |seed| {
        let live = Disk::new(0);
        let earlier = Disk::new(0);
        let mut rng = Rng::with_seed(seed);
        let db = open(&live);
        let old = write(&db, &mut rng, 40);
        let old_beat = db.backup_storage(earlier.clone()).unwrap();
        if seed % 2 == 1 {
            open(&earlier).compact().unwrap();
        }
        write(&db, &mut rng, 40);
        db.put("only in the WAL", "").unwrap();
        let new = Model::read(&db).unwrap();
        let beat = db.heartbeat().unwrap();
        let crashed = Disk::holding(&live.image());
        let restore = |target: &Disk| {
            tiny().restore_storage(crashed.clone(), target.clone(), &key()).map(drop)
        };

        // Returns on how many of the two targets the fault has fired.
        let run_with_fault = |fault, point: u64| {
            let copy = Disk::new(seed << 32 | point);
            let restored = Disk::new(seed << 32 | point);
            copy.overwrite(&earlier.image());
            copy.plan(fault, point);
            restored.plan(fault, point);
            let backed_up = db.backup_storage(copy.clone()).map(drop);
            let was_restored = restore(&restored);

            let mut fired = 0;
            for (disk, outcome) in [(&copy, &backed_up), (&restored, &was_restored)] {
                if let Err(error) = outcome {
                    assert!(disk.fault_has_fired(), "{error:?}");
                    assert!(error.kind() == ErrorKind::Io, "{error:?}");
                }
                fired += usize::from(disk.fault_has_fired());
                disk.clear_faults();
                disk.cut_power();
            }
            let found = read(&copy, &old_beat).unwrap();
            assert!(found == new || found == old && backed_up.is_err());

            db.backup_storage(copy.clone()).unwrap();
            if was_restored.is_err() && read(&restored, &beat).is_err() {
                restore(&restored).unwrap();
            }
            assert!([&copy, &restored].iter().all(|disk| read(disk, &beat).unwrap() == new));
            fired
        };
        for fault in Fault::ALL {
            for point in 0.. {
                let fired = explain_failure(
                    || format!("{fault:?} at {point}"),
                    || run_with_fault(fault, point),
                );
                if fired == 0 {
                    break;
                }
                points += fired;
            }
        }
    });
    assert!(points > 100);
    println!("crash points: {points}");
}

#[test]
fn a_damaged_table_of_a_backup_is_kept_while_the_original_is_damaged_too() {
    let live = Disk::new(0);
    let copy = Disk::new(0);
    let db = open(&live);
    db.put("a", "1").unwrap();
    db.backup_storage(copy.clone()).unwrap();
    for (disk, at) in [(&live, 90), (&copy, 64)] {
        let mut image = disk.image();
        image.get_mut(&data_files(&disk.image())[0]).unwrap()[at] ^= 1;
        disk.overwrite(&image);
    }
    let before = copy.image();
    assert_eq!(refusal(db.backup_storage(copy.clone())), ErrorKind::Tampered);
    assert!(copy.image() == before);
}

#[test]
fn a_target_that_refuses_deletions_is_no_alarm() {
    let db = open(&Disk::new(0));
    let target = Disk::new(0);
    db.put("a", "1").unwrap();
    db.backup_storage(target.clone()).unwrap();
    // As an interrupted backup leaves it: the table is there, and the manifest is not.
    let mut image = target.image();
    image.retain(|name, _| kind(name) == "table");
    target.overwrite(&image);
    target.refuse_deletions(true);
    sealstone_testkit::assert_refused(db.backup_storage(target.clone()), ErrorKind::Io, "delete");
    target.refuse_deletions(false);
    let heartbeat = db.backup_storage(target.clone()).unwrap();
    assert!(read(&target, &heartbeat).unwrap() == Model::read(&db).unwrap());
}
