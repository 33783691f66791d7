use fastrand::Rng;
use sealstone::volume::{BLOCK_BYTES, Builder};
use sealstone::{ErrorKind, RootKey};
use sealstone_testkit::disk::{Disk, Fault};
use sealstone_testkit::keepers::{Hooked, MemoryAnchor};
use sealstone_testkit::seeds::{explain_failure, for_each_seed};
use sealstone_testkit::{key, nonces};

use crate::{builder, change, read_all};

const BYTES: usize = 100 * BLOCK_BYTES;

fn new_key() -> RootKey {
    RootKey::from_bytes([8; 32])
}

/// Works until the first error. Returns the last flushed state, and the one that may have followed it.
fn work(builder: &Builder, disk: &Disk, seed: u64) -> Option<[Vec<u8>; 2]> {
    let (mut volume, mut rng) = (
        builder.clone().create_device(disk.device(), BYTES as u64, &key()).ok()?,
        Rng::with_seed(seed),
    );
    let [mut flushed, mut model] = [(); 2].map(|()| vec![0; BYTES]);
    for round in 0..8 {
        if let Err(error) = (0..5).try_for_each(|_| change(&volume, &mut model, &mut rng)) {
            assert_eq!(error.kind(), ErrorKind::Io, "{error}");
            disk.halt();
            return Some([flushed.clone(), flushed]);
        }
        let outcome = match round {
            2 => volume
                .close()
                .and_then(|()| builder.clone().open_device(disk.device(), &key()))
                .map(|new| volume = new),
            5 => volume.rotate_keys(&[&new_key()]),
            _ => volume.flush(),
        };
        if let Err(error) = outcome {
            assert!(
                matches!(
                    error.kind(),
                    ErrorKind::Io | ErrorKind::Indeterminate | ErrorKind::Unavailable
                ),
                "{error}"
            );
            disk.halt();
            return Some([flushed, model]);
        }
        flushed.clone_from(&model);
    }
    Some([flushed, model])
}

#[test]
fn a_fault_at_any_operation_leaves_one_whole_flush_and_none_that_returned_is_lost() {
    nonces::audit();
    for_each_seed(10, |seed| {
        let (fault, mut points) = (Fault::ALL[seed as usize / 2 % 5], 0);
        let strike = |point: u64| {
            let (disk, mut rng) = (Disk::new(seed << 32 | point), Rng::with_seed(point));
            let watched = disk.clone();
            let anchor = (seed % 2 == 1).then(|| {
                Hooked::new(MemoryAnchor::default(), move |_| watched.pass_point().is_ok())
            });
            let builder = anchor.into_iter().fold(builder(seed), Builder::anchor);
            disk.plan(fault, point);
            let (states, has_struck) = (work(&builder, &disk, seed), disk.has_struck());
            // The open is struck too, any number of times.
            let found = loop {
                disk.mend();
                if rng.u8(..3) > 0 {
                    disk.cut_power();
                }
                if rng.bool() {
                    disk.plan(Fault::ALL[rng.usize(..5)], rng.u64(..8));
                }
                let open = |key| builder.clone().open_device(disk.device(), &key);
                let opened = open(key()).or_else(|error| match error.kind() {
                    ErrorKind::WrongKey => open(new_key()),
                    ErrorKind::NotAStore if states.is_none() => {
                        builder.clone().create_device(disk.device(), BYTES as u64, &key())
                    }
                    _ => Err(error),
                });
                match opened.and_then(|volume| volume.verify().and_then(|()| read_all(&volume))) {
                    Ok(found) => break found,
                    Err(error) => assert!(
                        disk.has_struck()
                            && !matches!(error.kind(), ErrorKind::Tampered | ErrorKind::Rollback),
                        "{error:?}"
                    ),
                }
            };
            assert!(states.map_or(found == [0; BYTES], |states| states.contains(&found)));
            has_struck
        };
        while explain_failure(|| format!("{fault:?} at point {points}"), || strike(points)) {
            points += 1;
        }
        assert!(points > 10);
        println!("crash points: {points}");
    });
}

#[test]
fn a_full_disk_refuses_writes_and_serves_reads_and_work_goes_on_once_there_is_room() {
    let disk = Disk::new(0);
    let volume = builder(2).create_device(disk.device(), 1 << 20, &key()).unwrap();
    volume.write_at(&[1; 1 << 20], 0).and_then(|()| volume.flush()).unwrap();
    disk.plan(Fault::Full, 0);
    assert_eq!(
        volume.write_at(&[2; 1 << 20], 0).unwrap_err().io_kind(),
        Some(std::io::ErrorKind::StorageFull)
    );
    assert!(read_all(&volume).unwrap() == [1; 1 << 20]);
    disk.mend();
    volume.write_at(&[3; 1 << 20], 0).and_then(|()| volume.verify()).unwrap();
}
