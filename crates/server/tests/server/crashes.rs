//! A fault at each operation of the disk, under commands on all types.

use sealstone::{Durability, MemoryStorage};
use sealstone_testkit::disk::{Disk, Fault};
use sealstone_testkit::seeds::{explain_failure, for_each_seed};
use sealstone_testkit::{key, tiny};

use crate::harness::Served;
use crate::workload;

const STEPS: usize = 24;

/// Whether the reply is the store's failure, and not the client's mistake.
fn is_failure(reply: &str) -> bool {
    reply.starts_with('-') && !reply.starts_with("-ERR") && !reply.starts_with("-WRONGTYPE")
}

/// What a store holds after `steps`, without any fault.
fn dump_after<'a>(served: &mut Served, steps: impl Iterator<Item = &'a Vec<String>>) -> String {
    served.replace(
        tiny().write_buffer_size(1 << 20).open_storage(MemoryStorage::new(), &key()).unwrap(),
    );
    let mut client = served.client();
    for step in steps {
        workload::run(&mut client, step);
    }
    workload::dump(&mut client).unwrap()
}

/// Returns false if the workload ends before `point`.
fn run_trial(served: &mut Served, steps: &[Vec<String>], fault: Fault, point: u64) -> bool {
    let disk = Disk::new(point);
    let open = || tiny().durability(Durability::Disk).open_storage(disk.clone(), &key()).unwrap();
    served.replace(open());
    disk.plan(fault, point);

    let mut client = served.client();
    let Some(failed) = steps.iter().position(|step| is_failure(&workload::run(&mut client, step)))
    else {
        return disk.fault_has_fired();
    };
    // Once a full disk has room again, the store goes on without being reopened.
    let mut last = failed;
    if fault == Fault::Full {
        disk.clear_faults();
        // Until the next write, the failed step could still take effect at any time.
        client.expect("SET settled 1 => +OK\nDEL settled => :1");
        last = steps.len() - 1;
        for step in &steps[failed + 1..] {
            assert!(!is_failure(&workload::run(&mut client, step)));
        }
    }

    disk.halt();
    let _ = served.db.close();
    disk.cut_power();
    disk.clear_faults();
    served.replace(open());
    let found = workload::dump(&mut served.client()).unwrap();

    // The step that failed has taken effect whole, or not at all.
    let without_failed =
        dump_after(served, steps[..failed].iter().chain(&steps[failed + 1..=last]));
    if found != without_failed {
        assert_eq!(found, dump_after(served, steps[..=last].iter()), "{:?} failed", steps[failed]);
    }
    true
}

#[test]
fn after_any_fault_the_store_holds_exactly_the_commands_that_were_answered() {
    let mut served = Served::with_cache(tiny().open_storage(MemoryStorage::new(), &key()).unwrap());
    for_each_seed(1, |seed| {
        let steps = workload::steps(seed, STEPS);
        for fault in [Fault::Halt, Fault::Full, Fault::FailedSync] {
            let mut point = 0;
            while explain_failure(
                || format!("{fault:?} at point {point}"),
                || run_trial(&mut served, &steps, fault, point),
            ) {
                point += 1;
            }
            assert!(point > STEPS as u64 / 2, "{fault:?}");
        }
    });
}
