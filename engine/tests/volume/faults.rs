//! The model, crash and tamper tests, on a store inside a volume.

use std::sync::Arc;

use fastrand::Rng;
use sealstone::volume::Shape;
use sealstone::{ErrorKind, KeyspaceOptions, Result};
use sealstone_testkit::commit::Commit;
use sealstone_testkit::crash::{CrashSweep, Environment};
use sealstone_testkit::disk::{DEVICE, Disk, Fault};
use sealstone_testkit::fakes::{MemoryAnchor, MemoryKeys};
use sealstone_testkit::features::Features;
use sealstone_testkit::model::Model;
use sealstone_testkit::script::{Step, run_with, run_with_features};
use sealstone_testkit::seeds::{explain_failure, for_each_seed};
use sealstone_testkit::tamper::{Attack, Attacker};
use sealstone_testkit::{key, tiny};

const SHAPES: [Shape; 3] = [
    Shape::Splayed { probability: 0.2 },
    Shape::Balanced { arity: 64 },
    Shape::Balanced { arity: 8 },
];

#[test]
fn it_agrees_with_the_model() {
    for_each_seed(3, |seed| {
        let disk = Disk::new(seed);
        let mut rng = Rng::with_seed(seed);
        let builder = tiny().background_threads(seed as usize % 2 * 3);
        let shape = SHAPES[seed as usize % 3];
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
fn it_agrees_with_the_model_with_all_features() {
    for_each_seed(1, |seed| {
        let disk = Disk::new(seed);
        let mut rng = Rng::with_seed(seed);
        let shape = SHAPES[seed as usize % 3];
        let steps = std::iter::repeat_with(|| Step::random_with_all_features(&mut rng)).take(1000);
        let outcome = run_with_features(
            &tiny().background_threads(2),
            &Features::retaining(4 << 10),
            |builder| builder.volume(shape).open_device(disk.device(), &key()).unwrap(),
            steps,
        );
        assert!(outcome.consumed_commits > 0);
    });
}

#[test]
fn it_survives_each_fault_at_any_operation() {
    for_each_seed(5, |seed| {
        let environment = || Environment {
            anchor: (seed % 2 == 1).then(|| Arc::new(MemoryAnchor::default()) as _),
            data_keys: (seed % 4 == 1).then(|| Arc::new(MemoryKeys::default()) as _),
            has_volume: true,
            ..Environment::default()
        };
        let builder = tiny()
            .volume(SHAPES[seed as usize % 3])
            .default_keyspace(KeyspaceOptions::new().proofs(seed % 2 == 1));
        let fault =
            [Fault::Full, Fault::Halt, Fault::ShortWrite, Fault::FailedSync, Fault::FailedRead]
                [seed as usize % 5];
        let points = CrashSweep { builder, seed, steps: 6 }.run(fault, &environment);
        assert!(points > 20);
        println!("crash points: {points}");
    });
}

#[test]
fn it_resumes_each_time_that_its_full_disk_has_room_again() {
    for_each_seed(6, |seed| {
        let disk = Disk::new(seed);
        let mut rng = Rng::with_seed(seed);
        let device = disk.sparse_device(1000);
        // Each finished table flushes the volume. With tiny tables, each value would get its own, and
        // every compaction would take hundreds of flushes.
        let builder = tiny().write_buffer_size(16 << 10).table_size(16 << 10).block_size(1 << 10);
        let builder = builder.volume(SHAPES[seed as usize % 3]);
        let builder = if seed % 2 == 0 { builder } else { builder.anchor(MemoryAnchor::default()) };
        let db = builder.clone().open_device(device.clone(), &key()).unwrap();
        let mut acknowledged = Vec::new();
        let mut numbers = 0_u32..;
        for _ in 0..12 {
            device.set_free_pages(rng.usize(..30));
            let error = loop {
                let name = numbers.next().unwrap().reverse_bits().to_be_bytes();
                match db.put(name, vec![1; rng.usize(..3000)]) {
                    Ok(()) => acknowledged.push(name),
                    Err(error) => break error,
                }
            };
            assert_eq!(error.io_kind(), Some(std::io::ErrorKind::StorageFull), "{error}");
            device.set_free_pages(10_000);
            db.put("resumed", "1").unwrap();
        }
        assert!(db.stats().unwrap().writes.compactions > 12);
        db.sync().unwrap();
        disk.halt();
        drop(db);
        disk.clear_faults();
        disk.cut_power();
        let db = builder.open_device(device, &key()).unwrap();
        assert!(acknowledged.iter().all(|name| db.contains_key(name).unwrap()));
        db.verify().unwrap();
    });
}

#[test]
fn every_attack_on_its_device_gives_the_right_data_or_an_alarm() {
    for_each_seed(2, |seed| {
        let builder = tiny().volume(SHAPES[seed as usize % 3]);
        let mut rng = Rng::with_seed(seed);
        let mut fill = |disk: &Disk| {
            let db = builder.clone().open_device(disk.device(), &key()).unwrap();
            for _ in 0..40 {
                Commit::random(&mut rng).run(&db).unwrap();
            }
            (Model::read(&db).unwrap(), db.close_with_heartbeat().unwrap(), disk.image())
        };
        let disk = Disk::new(0);
        let (.., other_store) = fill(&Disk::new(0));
        let (.., old) = fill(&disk);
        let (.., fork) = fill(&Disk::holding(&old));
        let (model, heartbeat, image) = fill(&disk);
        let mut attacker = Attacker {
            old_copies: vec![old],
            other_stores: vec![other_store, fork],
            ..Attacker::default()
        };
        attacker
            .unit_offsets
            .insert(DEVICE.into(), (0..image[DEVICE].len()).step_by(4096).collect());

        let mut alarms = 0;
        for attack in Attack::ALL.repeat(20) {
            let mut tampered = image.clone();
            attacker.tamper(attack, &mut tampered, &mut rng);
            let read = || -> Result<_> {
                let db = builder
                    .clone()
                    .expect_heartbeat(heartbeat.clone())
                    .open_device(Disk::holding(&tampered).device(), &key())?;
                let found = Model::read(&db)?;
                db.verify()?;
                Ok(found)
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
