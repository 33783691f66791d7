//! A scan does little work for deleted keys and for old versions.

use std::time::Duration;

use sealstone::{Builder, Db, Keyspace, MemoryStorage};
use sealstone_testkit::model::Direction;
use sealstone_testkit::{count_entries, eventually, key};

use super::support::{numbered, open, table_entries};

/// Without background threads, nothing but the scans themselves can make scans cheaper.
fn unaided() -> Builder {
    Db::builder().background_threads(0)
}

/// The dead entries that scans step over during `work`.
fn steps(db: &Db, work: impl FnOnce()) -> u64 {
    let before = db.stats().unwrap().dead_entries_stepped;
    work();
    db.stats().unwrap().dead_entries_stepped - before
}

#[derive(Clone, Copy, Debug)]
enum Removal {
    Point,
    OneKeyRange,
    WholeHead,
}

/// Adds job `number`, and takes the one that is 10 older.
fn run_job(queue: &Keyspace, number: u32, direction: Direction, removal: Removal) {
    let key_of = |number: u32| match direction {
        Direction::Forward => numbered(number),
        Direction::Backward => numbered(!number),
    };
    queue.put(key_of(number), "job").unwrap();
    let Some(oldest) = number.checked_sub(10) else { return };

    let (key, _) = direction.next_of(&mut queue.iter()).unwrap().unwrap();
    assert_eq!(key, key_of(oldest)[..]);
    match (removal, direction) {
        (Removal::Point, _) => queue.delete(key),
        (Removal::OneKeyRange, _) => queue.delete_range(key.clone()..=key),
        (Removal::WholeHead, Direction::Forward) => queue.delete_range(..=key),
        (Removal::WholeHead, Direction::Backward) => queue.delete_range(key..),
    }
    .unwrap();
}

#[test]
fn a_job_of_a_queue_steps_over_few_of_the_jobs_before_it() {
    const JOBS: u32 = 10_000;
    for removal in [Removal::Point, Removal::OneKeyRange, Removal::WholeHead] {
        for direction in [Direction::Forward, Direction::Backward] {
            for write_buffer_bytes in [64 << 10, 64 << 20] {
                let db = open(unaided().write_buffer_size(write_buffer_bytes));
                // It keeps every dead entry from being dropped.
                let _snapshot = db.snapshot();
                let steps = steps(&db, || {
                    for number in 0..JOBS {
                        run_job(db.default_keyspace(), number, direction, removal);
                    }
                });
                assert!(steps < 20 * u64::from(JOBS), "{removal:?} {direction:?}: {steps}");
            }
        }
    }
}

#[test]
fn a_queue_with_priorities_or_unordered_ids_stays_cheap() {
    const JOBS: u32 = 20_000;
    let in_bursts = |number: u32| number / 20 % 2;
    let scattered = |number: u32| number.wrapping_mul(0x9e37_79b9) >> 28;
    let unordered = |number: u32| number.wrapping_mul(0x9e37_79b9);
    for (index, priority_of) in [in_bursts, scattered, unordered].into_iter().enumerate() {
        let db = open(unaided());
        let steps = steps(&db, || {
            for number in 0..JOBS {
                let key = [numbered(priority_of(number)), numbered(number)].concat();
                db.put(&key, "job").unwrap();
                assert_eq!(db.iter().next().unwrap().unwrap().0, key);
                db.delete(key).unwrap();
            }
        });
        assert!(steps < 50 * u64::from(JOBS), "{index}: {steps}");
    }
}

#[test]
fn a_replica_does_not_step_over_the_same_jobs_after_each_refresh() {
    let storage = MemoryStorage::new();
    let db = unaided().open_storage(storage.clone(), &key()).unwrap();
    let replica = unaided().open_replica(storage, key()).unwrap();
    for number in 0..2000 {
        run_job(db.default_keyspace(), number, Direction::Forward, Removal::Point);
        replica.refresh().unwrap();
        let current = replica.current().unwrap();
        let steps = steps(&current, || {
            let (head, _) = current.iter().next().unwrap().unwrap();
            assert_eq!(head, numbered(number.saturating_sub(9))[..]);
        });
        assert!(steps < 50, "{number}: {steps}");
    }
}

#[test]
fn a_queue_that_is_read_in_transactions_is_as_cheap() {
    let db = open(unaided());
    let steps = steps(&db, || {
        for number in 0..5000 {
            db.put(numbered(number), "job").unwrap();
            let mut transaction = db.transaction();
            let (key, _) = transaction.iter().next().unwrap().unwrap();
            assert_eq!(key, numbered(number)[..]);
            transaction.delete(key).unwrap();
            transaction.commit().unwrap();
        }
    });
    assert!(steps < 20 * 5000, "{steps}");
}

#[test]
fn a_key_that_is_put_among_dead_ones_is_found() {
    let db = open(unaided());
    for number in 0..1000 {
        db.put(numbered(number), "").unwrap();
        db.delete(numbered(number)).unwrap();
    }
    assert_eq!(count_entries(db.iter()), 0);
    let before = db.snapshot();
    db.put(numbered(500), "back").unwrap();
    for tidy in [|_: &Db| Ok(()), Db::flush, Db::compact] {
        tidy(&db).unwrap();
        assert_eq!(count_entries(db.iter()), 1);
        assert_eq!(count_entries(db.iter().rev()), 1);
        assert_eq!(count_entries(before.iter()), 0);
    }
}

#[test]
fn a_scan_jumps_over_a_range_delete_of_the_same_memtable_or_table() {
    for flushes in [false, true] {
        let db = open(unaided());
        for number in 0..50_000 {
            db.put(numbered(number), "").unwrap();
        }
        let _snapshot = db.snapshot();
        db.delete_range(numbered(1)..numbered(49_999)).unwrap();
        if flushes {
            db.flush().unwrap();
        }
        let steps = steps(&db, || {
            assert_eq!(count_entries(db.iter()), 2);
            assert_eq!(count_entries(db.iter().rev()), 2);
        });
        assert!(steps < 20, "{steps}");
    }
}

#[test]
fn a_scan_jumps_over_the_old_versions_of_a_key() {
    let db = open(unaided());
    db.put("a", "").unwrap();
    db.put("z", "").unwrap();
    for number in 0..50_000 {
        db.put("hot", numbered(number)).unwrap();
    }
    let steps = steps(&db, || {
        assert_eq!(count_entries(db.iter()), 3);
        assert_eq!(count_entries(db.iter().rev()), 3);
    });
    assert!(steps < 100, "{steps}");
}

/// Each dead key lies between live ones, so no scan can jump over it.
#[test]
fn scans_that_meet_many_scattered_deletes_bring_a_compaction() {
    let builder = Db::builder().background_threads(1).upkeep_interval(Duration::from_millis(5));
    let db = open(builder);
    for number in 0..20_000 {
        db.put(numbered(number), "").unwrap();
    }
    db.flush().unwrap();
    for number in (0..20_000).step_by(2) {
        db.delete(numbered(number)).unwrap();
    }
    eventually(|| steps(&db, || assert_eq!(count_entries(db.iter()), 10_000)) == 0);
    assert_eq!(table_entries(&db), 10_000);
}
