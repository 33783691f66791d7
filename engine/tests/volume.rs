//! A store inside a volume, on the same rig as any other.

use std::sync::Arc;

use fastrand::Rng;
use sealstone::volume::Shape;
use sealstone::{Db, ErrorKind, KeyspaceOptions, Result, RootKey};
use sealstone_testkit::commit::Commit;
use sealstone_testkit::crash::{Keepers, Sweep};
use sealstone_testkit::disk::{DEVICE, Disk, Fault};
use sealstone_testkit::keepers::{MemoryAnchor, MemoryKeys};
use sealstone_testkit::model::Model;
use sealstone_testkit::script::{Step, run_with};
use sealstone_testkit::seeds::{explain_failure, for_each_seed};
use sealstone_testkit::tamper::{Attack, Loot};
use sealstone_testkit::{key, refusal, tiny};

const SHAPES: [Shape; 3] = [
    Shape::Splayed { probability: 0.2 },
    Shape::Balanced { arity: 64 },
    Shape::Balanced { arity: 8 },
];

#[test]
fn it_agrees_with_the_model() {
    for_each_seed(3, |seed| {
        let (disk, mut rng) = (Disk::new(seed), Rng::with_seed(seed));
        let (builder, shape) =
            (tiny().background_threads(seed as usize % 2 * 3), SHAPES[seed as usize % 3]);
        let builder = builder.default_keyspace(KeyspaceOptions::new().proofs(seed == 2));
        let steps = std::iter::repeat_with(|| Step::random(&mut rng)).take(1500);
        run_with(
            &builder,
            |builder| builder.volume(shape).open_device(disk.device(), &key()).unwrap(),
            steps,
        );
    });
}

#[test]
fn it_survives_each_fault_at_any_operation() {
    for_each_seed(5, |seed| {
        let keepers = || Keepers {
            anchor: (seed % 2 == 1).then(|| Arc::new(MemoryAnchor::default()) as _),
            data_keys: (seed % 4 == 1).then(|| Arc::new(MemoryKeys::default()) as _),
            has_volume: true,
            has_worker: false,
        };
        let builder = tiny()
            .volume(SHAPES[seed as usize % 3])
            .default_keyspace(KeyspaceOptions::new().proofs(seed % 2 == 1));
        let fault =
            [Fault::Full, Fault::Halt, Fault::ShortWrite, Fault::FailedSync, Fault::FailedRead]
                [seed as usize % 5];
        let points = Sweep { builder, seed, steps: 6 }.run_with(fault, &keepers);
        assert!(points > 20);
        println!("crash points: {points}");
    });
}

#[test]
fn every_attack_on_its_device_gives_the_right_data_or_an_alarm() {
    for_each_seed(2, |seed| {
        let (builder, mut rng, mut loot) =
            (tiny().volume(SHAPES[seed as usize % 3]), Rng::with_seed(seed), Loot::default());
        let mut fill = |disk: &Disk| {
            let db = builder.clone().open_device(disk.device(), &key()).unwrap();
            (0..40).for_each(|_| Commit::random(&mut rng).run(&db).unwrap());
            (Model::read(&db).unwrap(), db.close_with_heartbeat().unwrap(), disk.image())
        };
        let disk = Disk::new(0);
        loot.others.push(fill(&Disk::new(0)).2);
        loot.old.push(fill(&disk).2);
        loot.others.push(fill(&Disk::holding(&loot.old[0])).2);
        let (model, heartbeat, image) = fill(&disk);
        loot.unit_offsets.insert(DEVICE.into(), (0..image[DEVICE].len()).step_by(4096).collect());

        let mut alarms = 0;
        for attack in Attack::ALL.into_iter().cycle().take(17 * 20) {
            let mut tampered = image.clone();
            loot.tamper(attack, &mut tampered, &mut rng);
            let read = || -> Result<_> {
                let db = builder
                    .clone()
                    .expect_heartbeat(heartbeat.clone())
                    .open_device(Disk::holding(&tampered).device(), &key())?;
                Model::read(&db).and_then(|found| db.verify().map(|()| found))
            };
            explain_failure(
                || format!("{attack:?}"),
                || match read() {
                    Ok(found) => assert!(found == model),
                    Err(error) => {
                        assert!(
                            matches!(error.kind(), ErrorKind::Tampered | ErrorKind::Rollback),
                            "{error:?}"
                        );
                        alarms += 1;
                    }
                },
            );
        }
        assert!(alarms > 100, "{alarms}");
    });
}

#[test]
fn its_keys_are_the_volumes_too() {
    let (disk, [new, recovery]) =
        (Disk::new(0), [8, 9].map(|byte| RootKey::from_bytes([byte; 32])));
    let open = |key: &RootKey| Db::builder().open_device(disk.device(), key);
    let db = Db::builder().recovery_key(&recovery).open_device(disk.device(), &key()).unwrap();
    db.put("a", "1").and_then(|()| db.rotate_keys(&[&new])).and_then(|()| db.reencrypt()).unwrap();
    db.close().unwrap();
    assert!([&new, &recovery].into_iter().all(|key| open(key).unwrap().contains_key("a").unwrap()));
    let files = sealstone::volume::Volume::builder().open_storage(disk.device(), &key(), false);
    assert_eq!(refusal(files), ErrorKind::WrongKey);
}

#[test]
fn the_option_is_refused_where_it_would_hide_nothing() {
    let (builder, storage) = (|| tiny().volume(Shape::default()), sealstone::MemoryStorage::new);
    let refusals = [
        refusal(builder().open_storage(storage(), &key())),
        refusal(builder().open_replica(storage(), key())),
        refusal(builder().restore_storage(storage(), storage(), &key())),
        refusal(builder().salvage_storage(storage(), storage(), &key())),
    ];
    assert_eq!(refusals, [ErrorKind::InvalidInput; 4]);
}

#[test]
#[cfg(unix)]
fn one_option_puts_it_in_one_file_that_shows_no_names() {
    let (folder, builder) = (tempfile::tempdir().unwrap(), tiny().volume(Shape::default()));
    let [path, backup, restored] =
        ["store", "backup", "restored"].map(|name| folder.path().join(name));
    let db = builder.clone().open(&path, &key()).unwrap();
    (0..100).for_each(|number| db.put(format!("{number}"), "value").unwrap());
    assert_eq!(refusal(builder.clone().open(&path, &key())), ErrorKind::Locked);
    db.backup(&backup).and_then(|_| db.close()).unwrap();

    let bytes = std::fs::read(&path).unwrap();
    assert!(!bytes.windows(6).any(|window| window == b".table" || window == b"SEALST"));
    assert_eq!(builder.clone().open(&path, &key()).unwrap().iter().count(), 100);
    assert_eq!(builder.restore(&backup, &restored, &key()).unwrap().iter().count(), 100);
    assert!(restored.is_file());
}
