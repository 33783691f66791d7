//! A server on files that the host has changed gives the right data or an error, and raises the alarm.

use fastrand::Rng;
use sealstone::ErrorKind;
use sealstone_testkit::disk::{Disk, Image};
use sealstone_testkit::seeds::for_each_seed;
use sealstone_testkit::tamper::{Attack, Attacker};
use sealstone_testkit::{key, tiny};

use crate::harness::{Served, info_field};
use crate::workload;

/// Runs a workload on a new store. Returns its disk, and its files halfway.
fn fill(served: &mut Served, seed: u64) -> (Disk, Image) {
    let disk = Disk::new(seed);
    served.replace(tiny().open_storage(disk.clone(), &key()).unwrap());
    let mut client = served.client();
    let mut halfway = Image::new();
    for (index, step) in workload::steps(seed, 120).iter().enumerate() {
        workload::run(&mut client, step);
        if index == 60 {
            halfway = disk.image();
        }
    }
    (disk, halfway)
}

#[test]
fn no_attack_changes_a_reply_and_each_that_is_met_raises_the_alarm() {
    let mut served = Served::new();
    sealstone_testkit::nonces::audit();
    let mut alarm_count = 0;
    for_each_seed(2, |seed| {
        let other_store = fill(&mut served, seed + 1000).0.image();
        let (disk, halfway) = fill(&mut served, seed);
        let expected = workload::dump(&mut served.client()).unwrap();
        let heartbeat = served.db.close_with_heartbeat().unwrap();
        let genuine = disk.image();
        let attacker = Attacker {
            old_copies: vec![halfway],
            other_stores: vec![other_store],
            unit_offsets: genuine
                .keys()
                .map(|name| (name.clone(), disk.unit_offsets(name)))
                .collect(),
        };

        let mut rng = Rng::with_seed(seed);
        for attack in Attack::ALL.repeat(4) {
            let mut image = genuine.clone();
            attacker.tamper(attack, &mut image, &mut rng);
            // The files change under a store that is open. The engine's own tests cover the open.
            let disk = Disk::holding(&genuine);
            served.replace(
                tiny()
                    .expect_heartbeat(heartbeat.clone())
                    .open_storage(disk.clone(), &key())
                    .unwrap(),
            );
            disk.overwrite(&image);

            let mut client = served.client();
            match workload::dump(&mut client) {
                Ok(found) => assert_eq!(found, expected, "{attack:?}"),
                Err(reply) => {
                    assert!(reply.starts_with("-TAMPERED"), "{attack:?}: {reply}");
                    assert_eq!(served.server.status().alarm.unwrap().kind(), ErrorKind::Tampered);
                    assert_eq!(info_field(&mut client, "alarm"), "tampered");
                    alarm_count += 1;
                }
            }
        }
    });
    assert!(alarm_count > 10, "{alarm_count}");
}
