//! A store stays within its budget of trusted memory, and keeps only ciphertext outside it.

use sealstone::tee::Tee;
use sealstone::tee::sim::{Sim, SimVerifier, TrustedMeter};
use sealstone::{Builder, Compression, Db, ErrorKind, KeyspaceOptions, MemoryStorage};
use sealstone_testkit::tee::{Subject, check_backend};
use sealstone_testkit::{assert_refused, count_entries, key, refusal};

use super::support::{BUDGET, run_alone};

#[global_allocator]
static METER: TrustedMeter = TrustedMeter;

/// Resets the peak, and returns the bytes in use.
fn start_measuring() -> usize {
    METER.take_peak_bytes();
    METER.used_bytes()
}

fn small(sim: &Sim) -> Builder {
    Db::builder().trusted_memory(BUDGET).host_memory(sim.host_memory())
}

#[test]
fn the_simulator_is_a_backend() {
    let _alone = run_alone();
    check_backend(&|machine| {
        let sim = Sim::new().unwrap().cpu([machine.cpu]).code([machine.code]);
        let tee = Box::new(sim.security_version(machine.version.into()).debug(machine.is_debug));
        Subject {
            tee,
            verifier: Box::new(SimVerifier),
            measurement: sealstone_crypto::hash(&[machine.code]).into(),
        }
    });
}

#[test]
fn ten_times_the_budget_of_any_shape_is_loaded_compacted_and_read_within_it() {
    let _alone = run_alone();
    let limits =
        small(&Sim::new().unwrap()).open_storage(MemoryStorage::new(), &key()).unwrap().limits();
    for (key_bytes, value_bytes) in
        [(8, 16), (16, 100), (limits.key_bytes, 40), (16, limits.value_bytes)]
    {
        let sim = Sim::new().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let value = vec![7; value_bytes];
        let count = (10 * BUDGET / (key_bytes + value_bytes + 100)) as u64;
        // Long keys differ only at their end, which is the worst case for the index.
        let key = |number: u64| {
            [&vec![0; key_bytes - 8][..], &number.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes()]
                .concat()
        };
        let before = start_measuring();
        let db = small(&sim).open(folder.path(), &sim).unwrap();
        for number in 0..count {
            db.put(key(number), &value).unwrap();
        }
        assert!((0..count).step_by(7).all(|number| db.get(key(number)).unwrap().unwrap() == value));
        db.compact().unwrap();
        assert_eq!(count_entries(db.iter()) as u64, count);
        let peak = METER.take_peak_bytes() - before;
        assert!(peak < BUDGET, "{key_bytes} + {value_bytes} bytes took {peak}");
    }
}

/// A range delete of two keys of 16 bytes, which lies between the keys of [`put_between_ranges`].
fn small_range(number: u64) -> std::ops::Range<String> {
    let start = number.wrapping_mul(0x9e37_79b9_7f4a_7c15) & !0xf;
    format!("{start:016x}")..format!("{:016x}", start + 1)
}

fn put_between_ranges(db: &Db) {
    for number in 0..1000 {
        db.put(small_range(number).end, "value").unwrap();
    }
    db.flush().unwrap();
}

#[test]
fn range_deletes_take_at_most_four_times_their_size() {
    let _alone = run_alone();
    const COUNT: u64 = 200_000;
    // As a batch counts it: two keys, and 16 bytes.
    const SIZE: usize = 48;
    for batch_count in [1, 200, COUNT] {
        let folder = tempfile::tempdir().unwrap();
        let db = Db::builder().background_threads(0).open(folder.path(), &key()).unwrap();
        put_between_ranges(&db);
        let before = start_measuring();
        for first in (0..COUNT).step_by((COUNT / batch_count) as usize) {
            let mut batch = db.batch();
            for number in first..first + COUNT / batch_count {
                batch.delete_range(small_range(number));
            }
            batch.commit().unwrap();
        }
        assert_eq!(count_entries(db.iter()), 1000);
        let peak = METER.take_peak_bytes() - before;
        assert!(peak < 4 * SIZE * COUNT as usize, "{batch_count} batches took {peak}");
    }
}

#[test]
fn more_range_deletes_than_the_budget_holds_are_written_read_and_compacted_within_it() {
    let _alone = run_alone();
    let sim = Sim::new().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let before = start_measuring();
    let db = small(&sim).open(folder.path(), &sim).unwrap();
    put_between_ranges(&db);
    // It keeps the tombstones from being dropped in the last level.
    let _snapshot = db.snapshot();
    for number in 0..(2 * BUDGET / 32) as u64 {
        db.delete_range(small_range(number)).unwrap();
    }
    db.compact().unwrap();
    assert!((0..1000).all(|number| db.contains_key(small_range(number).end).unwrap()));
    assert_eq!(count_entries(db.iter()), 1000);
    let peak = METER.take_peak_bytes() - before;
    assert!(peak < BUDGET, "{peak}");
}

#[test]
fn host_memory_holds_no_plaintext_and_tampering_with_it_is_caught() {
    let _alone = run_alone();
    let sim = Sim::new().unwrap();
    let storage = MemoryStorage::new();
    let value = "a secret that is long enough to be kept outside";
    let flip = || {
        sim.memory().tamper(|bytes| {
            assert!(!bytes.windows(6).any(|window| window == b"secret"));
            if let Some(byte) = bytes.first_mut() {
                *byte ^= 1;
            }
        });
    };
    let db = small(&sim).open_storage(storage.clone(), &sim).unwrap();
    db.put("secret key", value).unwrap();
    db.put("twin", value).unwrap();
    assert_eq!(sim.memory().used_bytes(), 2 * value.len());
    sim.memory().tamper(|bytes| bytes.rotate_left(bytes.len() / 2));
    assert_eq!(refusal(db.get("twin")), ErrorKind::Tampered);
    sim.memory().tamper(|bytes| bytes.rotate_left(bytes.len() / 2));
    flip();
    assert_refused(db.get("secret key"), ErrorKind::Tampered, "host memory");
    assert_eq!(
        [db.iter().next().unwrap().map(drop), db.flush(), db.close()].map(refusal),
        [ErrorKind::Tampered; 3]
    );

    let db = small(&sim).open_storage(storage, &sim).unwrap();
    for _ in 0..3 {
        assert_eq!(db.get("secret key").unwrap().unwrap(), value);
    }
    assert_eq!(db.stats().unwrap().caches.block_hits, 1);
    flip();
    assert_eq!(refusal(db.get("secret key")), ErrorKind::Tampered);
    assert_eq!(db.get("secret key").unwrap().unwrap(), value);
}

#[test]
fn what_is_too_large_for_the_budget_is_refused_coming_in_and_going_out() {
    let _alone = run_alone();
    let sim = Sim::new().unwrap();
    let storage = MemoryStorage::new();
    let huge = vec![0; 2 * BUDGET];
    let roomy = Db::builder().open_storage(storage.clone(), &sim).unwrap();
    let packed = roomy
        .keyspace_with("packed", KeyspaceOptions::new().compression(Compression::Lz4))
        .unwrap();
    roomy.put("huge", &huge).unwrap();
    packed.put("huge", &huge).unwrap();
    roomy.put("small", "1").unwrap();
    roomy.close().unwrap();

    let db = small(&sim).open_storage(storage, &sim).unwrap();
    let limits = db.limits();
    let before = start_measuring();
    let largest = &huge[..limits.value_bytes];
    let mut batch = db.batch();
    let mut transaction = db.transaction();
    for _ in 0..100 {
        batch.put("a", largest);
    }
    for outcome in [
        db.put("a", &huge[..=limits.value_bytes]),
        db.put(&huge[..=limits.key_bytes], ""),
        db.bulk_load().unwrap().put("a", &huge),
        batch.commit(),
        (0..100).try_for_each(|_| transaction.put("a", largest)),
    ] {
        assert_refused(outcome, ErrorKind::InvalidInput, "over the limit");
    }
    for outcome in [
        db.get("huge"),
        db.keyspace("packed").unwrap().get("huge"),
        db.iter().next().unwrap().map(|_| None),
    ] {
        assert_refused(outcome, ErrorKind::InvalidInput, "more trusted_memory");
    }
    assert!(METER.take_peak_bytes() - before < BUDGET / 2);
    db.put(&huge[..limits.key_bytes], largest).unwrap();
    assert_eq!(db.get("small").unwrap().unwrap(), "1");
    assert_refused(
        small(&sim).trusted_memory(1 << 20).open_storage(MemoryStorage::new(), &sim),
        ErrorKind::InvalidInput,
        "trusted_memory",
    );
}
