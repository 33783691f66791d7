//! Many threads on one key: updates, increments, and the fairness of `transact`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use sealstone::{
    Builder, Db, Durability, Error, ErrorKind, KeyspaceOptions, MemoryStorage, Result, RootKey,
    Transaction,
};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::fakes::{Hooked, MemoryAnchor, Stage};
use sealstone_testkit::{assert_refused, count_entries, eventually, key, refusal, tiny};

/// An enclave has a fixed number of threads, which all running tests share.
const THREADS: usize = if cfg!(target_env = "sgx") { 16 } else { 64 };
const DURABILITIES: [Durability; 4] =
    [Durability::Buffered, Durability::Os, Durability::Disk, Durability::Anchored];

fn open(builder: Builder) -> Db {
    builder.open_storage(MemoryStorage::new(), &key()).unwrap()
}

/// Each swap takes long enough for other threads to run.
fn slowly_anchored() -> Builder {
    Db::builder().anchor(Hooked::new(MemoryAnchor::default(), |stage| {
        if stage == Stage::Before("swap") {
            thread::sleep(Duration::from_micros(200));
        }
        true
    }))
}

fn number(value: Option<&[u8]>) -> i64 {
    value.map_or(0, |bytes| i64::from_be_bytes(bytes.try_into().unwrap()))
}

fn count(db: &Db) -> i64 {
    number(db.get("n").unwrap().as_deref())
}

fn add_by_update(db: &Db) -> Result<i64> {
    let new = db.update("n", |old| Some((number(old) + 1).to_be_bytes()))?;
    Ok(number(new.as_deref()))
}

fn never_called(_: Option<&[u8]>) -> Option<Vec<u8>> {
    panic!("the closure has run")
}

/// Has each thread call `add` with its index, and checks that every sum was returned exactly once.
fn assert_counts_exactly(db: &Db, rounds: usize, add: impl Fn(usize) -> Result<i64> + Sync) {
    let run = |index| (0..rounds).map(|_| add(index).unwrap()).collect::<Vec<_>>();
    let mut sums: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|index| scope.spawn(move || run(index))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    sums.sort_unstable();
    let total = (THREADS * rounds) as i64;
    assert!(sums.into_iter().eq(1..=total));
    assert_eq!(count(db), total);
}

/// Runs `work` while four threads repeat `rival`.
fn amid_rivals<T>(rival: impl Fn() -> Result<()> + Sync, work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    rival().unwrap();
                    thread::yield_now();
                }
            });
        }
        let outcome = work();
        is_done.store(true, SeqCst);
        outcome
    })
}

#[test]
fn an_update_creates_changes_and_deletes_in_and_outside_a_transaction() {
    let db = open(tiny());
    let tx = db.transaction();
    let inside = tx.keyspace(db.default_keyspace()).unwrap();
    for keyspace in [db.default_keyspace(), &inside] {
        let append = || keyspace.update("a", |old| Some([old.unwrap_or_default(), b"x"].concat()));
        assert_eq!(append().unwrap().unwrap(), "x");
        assert_eq!(append().unwrap().unwrap(), "xx");

        let own_error = keyspace
            .try_update("a", |_| Err::<Option<&str>, Box<dyn std::error::Error>>("no".into()));
        assert_eq!(own_error.unwrap_err().to_string(), "no");
        assert_eq!(keyspace.get("a").unwrap().unwrap(), "xx");

        for _ in 0..2 {
            assert_eq!(keyspace.update("a", |_| None::<&str>).unwrap(), None);
            assert!(!keyspace.contains_key("a").unwrap());
        }
    }
    assert_eq!(db.stats().unwrap().sequence, 3);
    assert_eq!(refusal(tx.commit()), ErrorKind::Conflict);
}

#[test]
fn an_increment_refuses_other_values_and_overflow_without_quoting_them() {
    let db = open(tiny());
    db.put("secret", "secret").unwrap();
    let tx = db.transaction();
    let inside = tx.keyspace(db.default_keyspace()).unwrap();
    for keyspace in [db.default_keyspace(), &inside] {
        let error = keyspace.increment("secret", 1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(!format!("{error:?}").contains("secret"));

        assert_eq!(keyspace.increment("n", i64::MIN).unwrap(), i64::MIN);
        assert_refused(keyspace.increment("n", -1), ErrorKind::InvalidInput, "overflow");
        assert_eq!(keyspace.increment("n", i64::MAX).unwrap(), -1);
        assert_eq!(keyspace.get("n").unwrap().unwrap()[..], [0xff; 8]);
    }
}

#[test]
fn a_typed_update_keeps_a_value_of_another_type() {
    let db = open(tiny());
    let numbers = db.default_keyspace().typed::<String, u32>();
    let texts = db.default_keyspace().typed::<String, String>();
    assert_eq!(numbers.update("a", |old| old.or(Some(4))).unwrap(), Some(4));
    assert_eq!(refusal(texts.update("a", |_| None)), ErrorKind::Undecodable);
    assert_eq!(numbers.update("a", |old| Some(old? + 1)).unwrap(), Some(5));
    assert_eq!(numbers.update("a", |_| None).unwrap(), None);
    assert_eq!(count_entries(db.iter()), 0);
}

#[test]
fn a_handle_that_takes_no_writes_refuses_before_the_closure_runs() {
    let disk = Disk::new(0);
    let db = tiny().open_storage(disk.clone(), &key()).unwrap();
    let dropped = db.keyspace("dropped").unwrap();
    db.drop_keyspace("dropped").unwrap();
    let past = db.snapshot().keyspace(db.default_keyspace()).unwrap();
    let assert_refuses = |keyspace: &sealstone::Keyspace, kind| {
        assert_eq!(refusal(keyspace.update("n", never_called)), kind);
        assert_eq!(refusal(keyspace.increment("n", 1)), kind);
    };
    assert_refuses(&dropped, ErrorKind::InvalidInput);
    assert_refuses(&past, ErrorKind::ReadOnly);
    db.close().unwrap();
    assert_refuses(db.default_keyspace(), ErrorKind::Closed);

    let reader = tiny().read_only(true).open_storage(disk, &key()).unwrap();
    assert_refuses(reader.default_keyspace(), ErrorKind::ReadOnly);
}

#[test]
fn the_limits_on_keys_and_values_apply() {
    let db = open(Db::builder().trusted_memory(8 << 20));
    let limits = db.limits();
    let set_length = |bytes| db.update("a", |_| Some(vec![0; bytes]));
    set_length(limits.value_bytes).unwrap();
    assert_refused(set_length(limits.value_bytes + 1), ErrorKind::InvalidInput, "over the limit");
    assert_eq!(db.get("a").unwrap().unwrap().len(), limits.value_bytes);

    let long_key = vec![0; limits.key_bytes + 1];
    assert_eq!(refusal(db.update(&long_key, |_| Some(""))), ErrorKind::InvalidInput);
    assert_eq!(refusal(db.increment(&long_key, 1)), ErrorKind::InvalidInput);
}

#[test]
fn every_sum_is_returned_once_at_each_durability() {
    for durability in DURABILITIES {
        let builder = slowly_anchored().write_buffer_size(16 << 10).durability(durability);
        let db = open(builder);
        assert_counts_exactly(&db, 40, |index| match index % 2 {
            0 => db.increment("n", 1),
            _ => add_by_update(&db),
        });
    }
}

#[test]
fn increments_share_a_swap_and_none_is_answered_before_it() {
    let is_held = Arc::new(AtomicBool::new(false));
    let swaps = Arc::new(AtomicUsize::new(0));
    let gate = is_held.clone();
    let counter = swaps.clone();
    let anchor = Hooked::new(MemoryAnchor::default(), move |stage| {
        if stage == Stage::Before("swap") {
            counter.fetch_add(1, SeqCst);
            eventually(|| !gate.load(SeqCst));
        }
        true
    });
    let db = open(Db::builder().background_threads(0).anchor(anchor));
    db.increment("n", 0).unwrap();
    let bytes_of_one = db.stats().unwrap().writes.committed_bytes;
    let staged = || db.stats().unwrap().writes.committed_bytes / bytes_of_one - 1;

    swaps.store(0, SeqCst);
    is_held.store(true, SeqCst);
    thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(|| db.increment("n", 1).unwrap()));
        eventually(|| staged() == THREADS as u64);
        assert!(threads.iter().all(|thread| !thread.is_finished()));
        assert_eq!(count(&db), 0);
        is_held.store(false, SeqCst);
    });
    assert_eq!(count(&db), THREADS as i64);
    // The last group may have been staged, and not yet written, when the second swap began.
    assert!(swaps.load(SeqCst) <= 3);
}

#[test]
fn while_the_anchor_is_down_nothing_is_told_of_a_sum_that_it_lacks() {
    let is_down = Arc::new(AtomicBool::new(false));
    let switch = is_down.clone();
    let db =
        open(tiny().anchor(Hooked::new(MemoryAnchor::default(), move |_| !switch.load(SeqCst))));
    is_down.store(true, SeqCst);
    assert_eq!(refusal(db.increment("n", i64::MAX)), ErrorKind::Indeterminate);

    let calls = [
        db.increment("n", 1).map(drop),
        db.update("n", never_called).map(drop),
        db.batch().require_absent("n").commit(),
    ];
    assert_eq!(calls.map(refusal), [ErrorKind::Unavailable; 3]);
    assert_eq!(count(&db), 0);

    is_down.store(false, SeqCst);
    assert_eq!(db.increment("n", -1).unwrap(), i64::MAX - 1);
}

#[test]
#[cfg(panic = "unwind")]
fn a_panic_in_the_closure_reaches_its_caller_and_spares_the_store() {
    let db = open(tiny());
    db.increment("n", 1).unwrap();
    let update = std::panic::AssertUnwindSafe(|| db.update("n", never_called));
    let panic = std::panic::catch_unwind(update).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"the closure has run"));
    assert_eq!(add_by_update(&db).unwrap(), 2);
    db.close().unwrap();
}

#[test]
fn a_closure_that_would_wait_for_itself_is_refused() {
    let calls: [fn(&Db) -> Result<()>; 16] = [
        |db| db.put("a", ""),
        |db| db.put("a", vec![0; 100_000]),
        |db| db.batch().delete("a").commit(),
        |db| db.increment("a", 1).map(drop),
        |db| db.update("a", never_called).map(drop),
        |db| db.transact(|tx| tx.put("a", "")),
        |db| db.bulk_load()?.commit().map(drop),
        |db| db.keyspace("new").map(drop),
        |db| db.rotate_keys(&[&RootKey::from_bytes([1; 32])]),
        |db| db.digest().map(drop),
        |db| db.heartbeat().map(drop),
        Db::sync,
        Db::flush,
        Db::compact,
        Db::reencrypt,
        Db::close,
    ];
    let db = open(tiny().default_keyspace(KeyspaceOptions::new().proofs(true)));
    for call in calls {
        let outcome = db.try_update("n", |_| call(&db).map(|()| Some("")));
        assert_refused(outcome, ErrorKind::InvalidInput, "the closure of an update");
    }
    assert_eq!(db.increment("n", 1).unwrap(), 1);
    assert_eq!(count_entries(db.iter()), 1);
}

#[test]
fn a_closure_may_read_its_store_and_write_to_another() {
    let db = open(tiny());
    let other = open(tiny());
    db.put("a", "1").unwrap();
    db.flush().unwrap();
    let copied = db.try_update("b", |_| {
        assert_eq!(count_entries(db.snapshot().iter()), 1);
        db.stats()?;
        db.verify()?;
        other.increment("n", 1)?;
        db.transact(|tx| tx.get("a"))
    });
    assert_eq!(copied.unwrap().unwrap(), "1");
    assert_eq!(count(&other), 1);
}

#[test]
fn transactions_on_one_key_all_commit_at_each_durability() {
    for durability in DURABILITIES {
        let db = open(slowly_anchored().durability(durability));
        assert_counts_exactly(&db, 10, |_| {
            db.transact(|tx| {
                let sum = tx.increment("n", 1);
                thread::yield_now();
                sum
            })
        });
    }
}

#[test]
fn transactions_updates_and_increments_count_together() {
    let db = open(slowly_anchored());
    assert_counts_exactly(&db, 20, |index| match index % 3 {
        0 => db.increment("n", 1),
        1 => add_by_update(&db),
        _ => db.transact(|tx| tx.increment("n", 1)),
    });
}

#[test]
fn a_slow_transaction_gets_through_every_kind_of_rival() {
    let rivals: [fn(&Db) -> Result<()>; 6] = [
        |db| db.put("n", 0_i64.to_be_bytes()),
        |db| db.delete_range("m".."o"),
        |db| db.increment("n", 1).map(drop),
        |db| add_by_update(db).map(drop),
        |db| db.transact(|tx| tx.increment("n", 1)).map(drop),
        |db| {
            let mut load = db.bulk_load()?;
            load.put("n", 0_i64.to_be_bytes())?;
            load.commit().map(drop)
        },
    ];
    // It takes longer than the least patience.
    let slow_copy = |tx: &mut Transaction| {
        let value = tx.get("n")?;
        thread::sleep(Duration::from_millis(70));
        tx.put("copy", value.unwrap_or_default())
    };
    for rival in rivals {
        let db = open(slowly_anchored());
        amid_rivals(|| rival(&db), || db.transact(slow_copy)).unwrap();
        assert!(db.contains_key("copy").unwrap());
    }
}

#[test]
fn a_transaction_that_reads_another_key_each_time_gets_through() {
    let db = open(slowly_anchored());
    let mut attempts = 0_u32;
    let wander = |tx: &mut Transaction| {
        attempts += 1;
        tx.get(attempts.to_be_bytes())?;
        thread::sleep(Duration::from_millis(10));
        tx.put("own", "")
    };
    amid_rivals(|| db.delete_range([0]..[1]), || db.transact(wander)).unwrap();
    assert!(db.contains_key("own").unwrap());
}

#[test]
fn transactions_that_all_take_the_first_job_empty_the_queue() {
    let db = open(slowly_anchored());
    for job in 0..THREADS as u32 * 5 {
        db.batch().put(job.to_be_bytes(), "").durability(Durability::Buffered).commit().unwrap();
    }
    let take_first = |tx: &mut Transaction| {
        let (job, _) = tx.iter().next().unwrap()?;
        tx.delete(job)
    };
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| (0..5).try_for_each(|_| db.transact(take_first)).unwrap());
        }
    });
    assert_eq!(count_entries(db.iter()), 0);
}

#[test]
fn a_closure_that_causes_its_own_conflicts_still_ends() {
    let spoilers: [fn(&Db) -> Result<i64>; 3] = [
        |db| db.increment("n", 1),
        |db| db.transact(|tx| tx.increment("n", 1)),
        |db| thread::scope(|scope| scope.spawn(|| db.increment("n", 1)).join().unwrap()),
    ];
    for spoil in spoilers {
        let db = open(Db::builder());
        let outcome = db.transact(|tx| {
            tx.get("n")?;
            spoil(&db)?;
            tx.put("own", "")
        });
        assert_eq!(refusal(outcome), ErrorKind::Conflict);
        assert_eq!(count(&db), 200);
    }
}

#[test]
fn a_transaction_that_fails_in_its_turn_leaves_nothing_reserved() {
    let db = open(Db::builder());
    let mut attempts = 0;
    let outcome = db.transact(|tx| {
        attempts += 1;
        tx.increment("n", 1)?;
        match attempts {
            ..4 => db.increment("n", 1),
            _ => Err(Error::new(ErrorKind::Undecodable, "it gives up")),
        }
    });
    assert_eq!(refusal(outcome), ErrorKind::Undecodable);
    let sum = thread::scope(|scope| scope.spawn(|| db.increment("n", 1)).join().unwrap());
    assert_eq!(sum.unwrap(), 4);
}
