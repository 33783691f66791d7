//! Which asynchronous reads go to the blocking pool, and that the others never block.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use sealstone::{AsyncDb, Db, ErrorKind, KeyspaceOptions};
use sealstone_testkit::fakes::{Hooked, ManualClock, MemoryAnchor, MemoryKeys, Stage};
use sealstone_testkit::refusal;

use super::support::{open, open_recorded};

const MINUTE: Duration = Duration::from_secs(60);

/// Runs `work` on a new runtime, whose pool starts a thread only once it is given a job.
fn pool_threads_started_by(work: impl Future<Output = ()>) -> usize {
    let started = Arc::new(AtomicUsize::new(0));
    let counter = started.clone();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.on_thread_start(move || _ = counter.fetch_add(1, SeqCst));
    builder.build().unwrap().block_on(work);
    started.load(SeqCst)
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

#[test]
fn a_miss_is_read_on_the_pool_and_a_hit_is_not() {
    let (db, storage) = open_recorded(Db::builder().background_threads(0));
    db.batch().put("table", "1").put("value file", [2; 8000]).commit().unwrap();
    db.flush().unwrap();
    db.put("memtable", "3").unwrap();
    let db = AsyncDb::from(db);
    storage.take_reads();

    // A block is admitted at its second miss.
    for (key, bytes, misses) in [("memtable", 1, 0), ("table", 1, 2), ("value file", 8000, 2)] {
        let get = || async { assert_eq!(db.get(key).await.unwrap().unwrap().len(), bytes) };
        for _ in 0..misses {
            assert!(pool_threads_started_by(get()) > 0, "{key}");
        }
        assert_eq!(pool_threads_started_by(get()), 0, "{key}");
    }
    let reads = storage.take_reads();
    assert!(!reads.is_empty() && reads.iter().all(|read| read.thread != thread::current().id()));

    let snapshot = block_on(db.snapshot());
    let tx = block_on(db.transaction());
    block_on(tx.put("own", "4")).unwrap();
    db.blocking().put("table", "5").unwrap();
    let hits = async {
        assert_eq!(db.get("absent").await.unwrap(), None);
        assert!(db.contains_key("value file").await.unwrap());
        assert_eq!(db.get_entry("table").await.unwrap().unwrap().value, "5");
        assert_eq!(snapshot.get("table").await.unwrap().unwrap(), "1");
        assert_eq!(tx.get("table").await.unwrap().unwrap(), "1");
        assert_eq!(tx.get("own").await.unwrap().unwrap(), "4");
    };
    assert_eq!(pool_threads_started_by(hits), 0);
    assert_eq!(refusal(block_on(tx.commit())), ErrorKind::Conflict);
}

#[test]
fn the_anchor_and_the_trusted_clock_are_called_only_on_the_pool() {
    let callers = Arc::new(Mutex::new(Vec::new()));
    let record = callers.clone();
    let hook = move |_: Stage| {
        record.lock().unwrap().push(thread::current().id());
        true
    };
    let clock = ManualClock::default();
    let builder = Db::builder().background_threads(0).clock(clock.clone());
    let builder = builder.trusted_clock(Hooked::new(clock.clone(), hook.clone()), 10 * MINUTE);
    let db = open(builder.anchor(Hooked::new(MemoryAnchor::default(), hook)));
    db.put_with_ttl("short", "", MINUTE).unwrap();
    db.put_with_ttl("long", "", 60 * MINUTE).unwrap();
    let db = AsyncDb::from(db);
    callers.lock().unwrap().clear();
    let finds = async |key, is_there| assert_eq!(db.get(key).await.unwrap().is_some(), is_there);
    let assert_called_on_the_pool = || {
        let callers = std::mem::take(&mut *callers.lock().unwrap());
        assert!(!callers.is_empty() && !callers.contains(&thread::current().id()));
    };

    assert_eq!(pool_threads_started_by(finds("short", true)), 0);
    clock.advance(MINUTE);
    assert!(pool_threads_started_by(finds("short", false)) > 0);
    assert_called_on_the_pool();

    clock.advance(10 * MINUTE);
    assert!(pool_threads_started_by(finds("long", true)) > 0);
    assert_called_on_the_pool();
    assert_eq!(pool_threads_started_by(finds("long", true)), 0);

    clock.advance(10 * MINUTE);
    let _snapshot = block_on(db.snapshot());
    assert_called_on_the_pool();
    clock.advance(10 * MINUTE);
    let _transaction = block_on(db.transaction());
    assert_called_on_the_pool();
}

#[test]
fn a_hit_does_not_wait_for_the_writers_lock() {
    let db = AsyncDb::from(open(Db::builder()));
    db.blocking().put_with_ttl("a", "1", 60 * MINUTE).unwrap();
    let get = async { assert_eq!(db.get("a").await.unwrap().unwrap(), "1") };
    let holding_the_lock = |_: Option<&[u8]>| {
        let reader = thread::scope(|scope| scope.spawn(|| pool_threads_started_by(get)).join());
        assert_eq!(reader.unwrap(), 0);
        Some("")
    };
    db.blocking().update("b", holding_the_lock).unwrap();
}

#[tokio::test]
async fn a_loop_of_hits_lets_other_tasks_run() {
    let db = AsyncDb::from(open(Db::builder()));
    let other = tokio::spawn(async {});
    for _ in 0..1000 {
        db.get("a").await.unwrap();
    }
    assert!(other.is_finished());
}

#[tokio::test]
async fn an_erased_keyspace_or_a_closed_store_gives_no_hit() {
    let db = AsyncDb::from(open(Db::builder().keyspace_secrets(MemoryKeys::default())));
    let tenant = db.keyspace_with("tenant", KeyspaceOptions::new().erasable(true)).await.unwrap();
    tenant.put("a", "").await.unwrap();
    db.put("a", "").await.unwrap();

    db.erase_keyspace("tenant").await.unwrap();
    assert_eq!(refusal(tenant.get("a").await), refusal(tenant.blocking().get("a")));
    assert_eq!(refusal(db.find_keyspace("tenant").await), ErrorKind::Erased);
    db.close().await.unwrap();
    assert_eq!(refusal(db.get("a").await), ErrorKind::Closed);
}
