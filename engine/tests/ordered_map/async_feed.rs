//! The change feed as a stream.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use sealstone::{
    AsyncDb, Builder, Bytes, ChangeKind, ChangeStream, Commit, Db, ErrorKind, MemoryStorage, Result,
};
use sealstone_testkit::{key, refusal};
use tokio::task::{JoinSet, yield_now};

use super::support::open;

fn with_feed() -> Builder {
    Db::builder().retain_changes(1 << 20)
}

fn key_put_by(commit: Result<Option<Commit>>) -> Bytes {
    match commit.unwrap().unwrap().into_changes().remove(0).kind {
        ChangeKind::Put { key, .. } => key,
        other => panic!("{other:?} is no put"),
    }
}

fn poll_once(changes: &mut ChangeStream) -> Poll<Result<Option<Commit>>> {
    pin!(changes.try_next()).poll(&mut Context::from_waker(Waker::noop()))
}

#[tokio::test]
async fn a_snapshot_and_a_filtered_stream_fit_together() {
    let db = AsyncDb::from(open(with_feed()));
    let jobs = db.keyspace("jobs").await.unwrap();
    jobs.put("new/1", "").await.unwrap();
    let snapshot = db.snapshot().await;
    db.put("new/2", "").await.unwrap();
    jobs.put("old/3", "").await.unwrap();
    jobs.put("new/4", "").await.unwrap();

    let cursor = snapshot.change_cursor().await.unwrap();
    let mut everything = db.changes(&cursor).await.unwrap();
    let mut by_handle = jobs.changes(&cursor).await.unwrap();
    let mut by_name = db.changes(&cursor).await.unwrap().keyspace("jobs").prefix("new/");
    assert_eq!(key_put_by(everything.try_next().await), "new/2");
    assert_eq!(key_put_by(by_handle.try_next().await), "old/3");
    assert_eq!(key_put_by(by_name.try_next().await), "new/4");
    let oldest = db.oldest_change_cursor().await.unwrap();
    assert!(oldest.sequence() < cursor.sequence());
}

#[test]
fn idle_streams_hold_no_thread_of_the_pool() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.max_blocking_threads(1).build().unwrap().block_on(async {
        let db = AsyncDb::from(open(with_feed()));
        let cursor = db.change_cursor().await.unwrap();
        let mut waiting = JoinSet::new();
        for _ in 0..8 {
            let mut changes = db.changes(&cursor).await.unwrap().prefix("wanted");
            waiting.spawn(async move { key_put_by(changes.try_next().await) });
        }
        // Each of these needs the pool's only thread.
        for name in ["other", "another", "wanted"] {
            yield_now().await;
            assert!(waiting.try_join_next().is_none());
            db.put(name, "").await.unwrap();
        }
        assert_eq!(waiting.join_all().await, ["wanted"; 8]);
    });
}

#[tokio::test]
async fn cancelled_polls_lose_no_commit_and_the_cursor_never_runs_ahead() {
    let db = AsyncDb::from(open(with_feed()));
    let start = db.change_cursor().await.unwrap();
    let mut changes = db.changes(&start).await.unwrap();
    let mut cancelled = 0;
    let mut seen = 0;
    for number in 0..=255_u8 {
        db.put([number], "").await.unwrap();
        match poll_once(&mut changes) {
            Poll::Ready(commit) => {
                assert_eq!(key_put_by(commit)[..], [seen as u8]);
                seen += 1;
            }
            Poll::Pending => cancelled += 1,
        }
        assert_eq!(changes.cursor().sequence(), start.sequence() + seen);
    }
    assert!(cancelled > 0);
    for number in seen..256 {
        assert_eq!(key_put_by(changes.try_next().await)[..], [number as u8]);
    }
    assert!(poll_once(&mut changes).is_pending());
}

#[tokio::test]
async fn a_close_wakes_a_stream_and_a_read_only_one_ends() {
    let storage = MemoryStorage::new();
    let db = AsyncDb::from(with_feed().open_storage(storage.clone(), &key()).unwrap());
    let start = db.change_cursor().await.unwrap();
    db.put("a", "").await.unwrap();
    let mut changes = db.changes(&db.change_cursor().await.unwrap()).await.unwrap();
    let waiting = tokio::spawn(async move { changes.try_next().await });
    yield_now().await;
    db.close().await.unwrap();
    assert_eq!(refusal(waiting.await.unwrap()), ErrorKind::Closed);

    let db = Db::builder().read_only(true).open_storage(storage, &key()).unwrap();
    let mut changes = ChangeStream::from(db.changes(&start).unwrap());
    assert_eq!(key_put_by(changes.try_next().await), "a");
    assert!(changes.try_next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_replicas_stream_is_woken_by_its_refresh() {
    let storage = MemoryStorage::new();
    let builder = with_feed().replica_lag(Duration::from_secs(60)).background_threads(0);
    let writer = builder.clone().open_storage(storage.clone(), &key()).unwrap();
    let replica = builder.open_replica(storage, key()).unwrap();
    let mut changes = replica.changes_async(&writer.change_cursor().unwrap()).await.unwrap();
    let waiting = tokio::spawn(async move { changes.try_next().await });

    writer.put("a", "").unwrap();
    yield_now().await;
    assert!(!waiting.is_finished());
    replica.refresh().unwrap();
    assert_eq!(key_put_by(waiting.await.unwrap()), "a");
}

#[tokio::test]
async fn a_stream_is_drained_without_waiting() {
    let db = AsyncDb::from(open(with_feed()));
    let mut changes = db.changes(&db.change_cursor().await.unwrap()).await.unwrap();
    assert!(changes.next_ready().await.unwrap().is_none());
    for name in ["a", "b"] {
        db.put(name, "").await.unwrap();
        assert_eq!(key_put_by(changes.next_ready().await), name);
    }
    assert!(changes.next_ready().await.unwrap().is_none());
}

#[tokio::test]
async fn typed_keys_filter_the_feed_and_typed_entries_show_their_deadlines() {
    let db = AsyncDb::from(open(with_feed()));
    let carts = db.keyspace("carts").await.unwrap().typed::<(String, u32), u8>();
    let changes = db.changes(&db.change_cursor().await.unwrap()).await.unwrap();
    let mut of_bob = changes.prefix(carts.encode_prefix(&("bob",)).unwrap());

    let (lasting, expiring) = (("bobby".to_owned(), 1), ("bob".to_owned(), 1));
    let deadline = std::time::UNIX_EPOCH + Duration::from_secs(1 << 35);
    carts.put(&lasting, &7).await.unwrap();
    carts.put_with_expiry(&expiring, &8, deadline).await.unwrap();
    assert_eq!(key_put_by(of_bob.try_next().await), carts.encode_key(&expiring).unwrap());
    assert_eq!(carts.get_with_deadline(&lasting).await.unwrap(), Some((7, None)));
    assert_eq!(carts.blocking().get_with_deadline(&expiring).unwrap(), Some((8, Some(deadline))));
}
