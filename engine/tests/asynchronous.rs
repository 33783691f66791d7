//! The tokio handles, on a runtime with one thread.
//!
//! Some tests block the storage until a task on that thread releases it. A call that wrote on the
//! runtime's thread would deadlock there, so the gate lets such a write pass and records it.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use sealstone::{AsyncDb, Builder, Db, Durability, EntryStream, ErrorKind, Result};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::{count_entries, eventually, key, refusal, tiny};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Blocks every write while it is closed.
#[derive(Default)]
struct Gate {
    is_closed: AtomicBool,
    waiting: AtomicUsize,
    /// Whether anything was written on the runtime's thread.
    has_blocked: AtomicBool,
}

impl Gate {
    async fn wait_for_blocked_write(&self) {
        while self.waiting.load(SeqCst) == 0 {
            sleep(Duration::from_millis(1)).await;
        }
    }
}

fn open(builder: Builder) -> (AsyncDb, Disk, Arc<Gate>) {
    let disk = Disk::new(0);
    let gate = Arc::new(Gate::default());
    let runtime_thread = thread::current().id();
    let db = builder.open_storage(disk.clone(), &key()).unwrap();
    let shared = gate.clone();
    disk.watch(move |_| {
        if thread::current().id() == runtime_thread {
            return shared.has_blocked.store(true, SeqCst);
        }
        shared.waiting.fetch_add(1, SeqCst);
        while shared.is_closed.load(SeqCst) {
            thread::sleep(Duration::from_millis(1));
        }
        shared.waiting.fetch_sub(1, SeqCst);
    });
    (db.into(), disk, gate)
}

async fn keys(mut entries: EntryStream) -> Result<Vec<Vec<u8>>> {
    let mut keys = Vec::new();
    while let Some((key, _)) = entries.try_next().await? {
        keys.push(key.to_vec());
    }
    Ok(keys)
}

/// Polls `future` up to `polls` times, letting the pool work in between, and then drops it.
async fn cancel_after<T>(polls: usize, pause: Duration, future: impl Future<Output = T>) {
    let mut future = pin!(future);
    for _ in 0..polls {
        if future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            return;
        }
        if !pause.is_zero() {
            sleep(pause).await;
        }
    }
}

#[tokio::test]
async fn a_hundred_tasks_commit_durably_while_a_timer_keeps_ticking() {
    let (db, disk, gate) = open(tiny().durability(Durability::Disk));
    gate.is_closed.store(true, SeqCst);
    let mut tasks = JoinSet::new();
    for number in 0..100_u8 {
        let db = db.clone();
        tasks.spawn(async move { db.put([number], [number; 50]).await });
    }
    gate.wait_for_blocked_write().await;
    let mut timer = tokio::time::interval(Duration::from_millis(1));
    for _ in 0..20 {
        timer.tick().await;
    }
    assert!(tasks.try_join_next().is_none());
    assert!(db.get([0]).await.unwrap().is_none());
    gate.is_closed.store(false, SeqCst);
    for outcome in tasks.join_all().await {
        outcome.unwrap();
    }

    disk.halt();
    assert!(db.close().await.is_err());
    assert!(!gate.has_blocked.load(SeqCst));
    disk.clear_faults();
    disk.cut_power();
    disk.watch(|_| ());
    assert_eq!(count_entries(tiny().open_storage(disk, &key()).unwrap().iter()), 100);
}

#[tokio::test]
async fn a_commit_dropped_at_any_await_is_all_or_nothing_and_still_checked() {
    let (db, ..) = open(tiny());
    let other = db.keyspace("other").await.unwrap();
    let pauses = [Duration::ZERO, Duration::from_millis(2)];
    for (round, (polls, pause)) in
        (0_u8..).zip((0..4).flat_map(|polls| pauses.map(|pause| (polls, pause))))
    {
        for is_overtaken in [false, true] {
            let key = [round, is_overtaken.into()];
            let tx = db.transaction().await;
            tx.get("read").await.unwrap();
            tx.put(key, "").await.unwrap();
            tx.keyspace(&other).unwrap().put(key, "").await.unwrap();
            if is_overtaken {
                db.put("read", "").await.unwrap();
            }
            cancel_after(polls, pause, tx.commit()).await;
            let found =
                [db.contains_key(key).await.unwrap(), other.contains_key(key).await.unwrap()];
            assert_eq!(found, [polls > 0 && !is_overtaken; 2]);
        }
    }
}

#[tokio::test]
async fn many_tasks_count_on_one_key_in_every_way() {
    let (db, _, gate) = open(tiny().durability(Durability::Disk));
    let plus_one = |old: Option<&[u8]>| {
        let count = old.map_or(0, |bytes| i64::from_be_bytes(bytes.try_into().unwrap()));
        Some((count + 1).to_be_bytes())
    };
    let mut tasks = JoinSet::new();
    for _ in 0..64 {
        let db = db.clone();
        tasks.spawn(async move {
            for _ in 0..5 {
                db.increment("n", 1).await.unwrap();
                db.update("n", plus_one).await.unwrap();
                db.transact(|tx| tx.increment("n", 1)).await.unwrap();
            }
        });
    }
    tasks.join_all().await;
    assert_eq!(db.increment("n", 0).await.unwrap(), 64 * 5 * 3);
    assert!(!gate.has_blocked.load(SeqCst));
}

#[tokio::test]
async fn a_cancelled_commit_never_lands_on_top_of_a_later_one() {
    let (db, _, gate) = open(tiny());
    gate.is_closed.store(true, SeqCst);
    let (is_released, release) = std::sync::mpsc::channel();
    let release = Mutex::new(release);
    let slow = db.transact(move |tx| {
        release.lock().unwrap().recv().unwrap();
        tx.put("a", "cancelled")
    });
    assert!(timeout(Duration::from_millis(1), slow).await.is_err());
    gate.is_closed.store(false, SeqCst);

    let mut later = pin!(db.put("a", "later"));
    assert!(timeout(Duration::from_millis(50), &mut later).await.is_err());
    is_released.send(()).unwrap();
    later.await.unwrap();
    assert_eq!(db.get("a").await.unwrap().unwrap(), "later");
}

#[tokio::test]
async fn dropping_the_last_handle_of_any_kind_closes_off_the_runtime() {
    for last in 0..5 {
        let (db, disk, gate) = open(tiny().write_buffer_size(1 << 20));
        let mut batch = db.batch();
        for number in 0..100_u8 {
            batch.put([number], "");
        }
        db.commit(batch).await.unwrap();
        let mut begun = db.iter();
        begun.try_next().await.unwrap();
        let mut handles: Vec<Box<dyn Send>> = vec![
            Box::new(db.keyspace("default").await.unwrap()),
            Box::new(db.snapshot().await),
            Box::new(db.transaction().await),
            Box::new(begun),
            Box::new(db),
        ];
        let last = handles.remove(last);
        drop(handles);
        sleep(Duration::from_millis(20)).await;
        gate.is_closed.store(true, SeqCst);
        drop(last);
        assert!(!gate.has_blocked.load(SeqCst));
        gate.wait_for_blocked_write().await;
        gate.is_closed.store(false, SeqCst);

        // A close flushes, so the store that it leaves has nothing to replay.
        let open_copy =
            || tiny().read_only(true).open_storage(Disk::holding(&disk.image()), &key());
        eventually(|| open_copy().unwrap().open_report().replayed_operations == 0);
        assert_eq!(count_entries(open_copy().unwrap().iter()), 100);
    }
}

#[tokio::test]
async fn streams_are_whole_in_both_directions_or_end_with_an_error() {
    let (db, disk, _) = open(tiny().write_buffer_size(1 << 20).table_size(1 << 20).cache_size(0));
    let all: Vec<_> = (0..3000_u16).map(|number| number.to_be_bytes().to_vec()).collect();
    let mut batch = db.batch();
    for key in &all {
        batch.put(key, [0; 20]);
    }
    db.commit(batch).await.unwrap();
    let snapshot = db.snapshot().await;
    db.delete_range([1]..).await.unwrap();
    db.delete([0, 0]).await.unwrap();

    assert_eq!(keys(snapshot.iter()).await.unwrap(), all);
    assert!(keys(snapshot.prefix([2]).rev()).await.unwrap().iter().eq(all[512..768].iter().rev()));
    assert_eq!(keys(db.range(..=[0, 2])).await.unwrap(), all[1..3]);
    assert_eq!(db.get_many([[0, 0], [0, 1]]).await.unwrap(), [None, Some(vec![0; 20].into())]);

    db.run(|db| db.flush()).await.unwrap();
    let mut image = disk.image();
    for (_, bytes) in image.iter_mut().filter(|(name, _)| name.ends_with("table")) {
        bytes[50_000] ^= 1;
    }
    disk.overwrite(&image);
    assert_eq!(refusal(keys(snapshot.iter()).await), ErrorKind::Tampered);
}

/// How many entries the tables of a keyspace hold, with deletes and old versions.
fn stored_entries(db: &AsyncDb, name: &str) -> u64 {
    let stats = db.blocking().stats().unwrap();
    let keyspace = stats.keyspaces.iter().find(|keyspace| keyspace.name == name).unwrap();
    keyspace.levels.iter().map(|level| level.entries).sum()
}

#[tokio::test]
async fn a_range_a_keyspace_or_the_whole_store_is_compacted() {
    let (db, _, gate) = open(Db::builder().background_threads(0));
    let first = db.keyspace("first").await.unwrap();
    let second = db.keyspace("second").await.unwrap();
    for keyspace in [&first, &second, &*db] {
        keyspace.put("key", "value").await.unwrap();
    }
    db.run(Db::flush).await.unwrap();
    for keyspace in [&first, &second, &*db] {
        keyspace.delete("key").await.unwrap();
    }
    db.run(Db::flush).await.unwrap();
    let entries = || ["first", "second", "default"].map(|name| stored_entries(&db, name));

    db.compact_range("x"..).await.unwrap();
    assert_eq!(entries(), [2, 2, 2]);
    db.compact_range(.."x").await.unwrap();
    assert_eq!(entries(), [2, 2, 0]);
    first.compact().await.unwrap();
    assert_eq!(entries(), [0, 2, 0]);
    db.compact().await.unwrap();
    assert_eq!(entries(), [0, 0, 0]);

    assert_eq!(refusal(db.snapshot().await.compact().await), ErrorKind::InvalidInput);
    assert!(!gate.has_blocked.load(SeqCst));
}

#[tokio::test]
async fn the_format_is_upgraded_on_the_pool() {
    let (db, _, gate) = open(tiny().new_store_format(1));
    assert_eq!(db.format_version().await, 1);
    db.upgrade_format().await.unwrap();
    assert_eq!(db.format_version().await, 2);
    assert!(!gate.has_blocked.load(SeqCst));
}
