//! The same calls on the asynchronous handles, typed or not.

use std::time::Duration;

use sealstone::{AsyncDb, Db, ErrorKind, Expiry, MemoryStorage, ScanStream};
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::tamper::kind;
use sealstone_testkit::{assert_refused, key, refusal, tiny};

use super::support::{key_of, open, open_recorded};

const MINUTE: Duration = Duration::from_secs(60);

async fn all<T>(mut items: ScanStream<T>) -> Vec<T> {
    let mut all = Vec::new();
    while let Some(item) = items.try_next().await.unwrap() {
        all.push(item);
    }
    all
}

#[tokio::test]
async fn keys_are_streamed_paged_counted_and_removed() {
    let (db, storage) = open_recorded(Db::builder().background_threads(0));
    for name in ["a", "b1", "b2", "b3", "c"] {
        db.put(name, [0; 5000]).unwrap();
    }
    db.flush().unwrap();
    let db = AsyncDb::from(db);
    storage.take_reads();

    assert_eq!(all(db.prefix("b").after("b1").keys()).await, ["b2", "b3"]);
    assert_eq!(all(db.prefix("b").before("b3").rev().keys()).await, ["b2", "b1"]);
    assert_eq!(db.keys().try_count().await.unwrap(), db.len().await.unwrap());
    assert!(storage.take_reads().iter().all(|read| kind(&read.file) == "table"));
    assert_eq!(key_of(db.first().await).unwrap(), "a");
    assert_eq!(key_of(db.last().await).unwrap(), "c");
    assert_eq!(db.estimate_range(..).await.unwrap().keys, 5);
    assert_eq!(db.estimate_prefix("z").await.unwrap().keys, 0);

    assert_eq!(db.take("a").await.unwrap().unwrap().len(), 5000);
    db.delete_prefix("b").await.unwrap();
    assert_eq!(all(db.keys()).await, ["c"]);
    db.clear().await.unwrap();
    assert!(db.is_empty().await.unwrap());
}

#[tokio::test]
async fn entries_expire_through_every_asynchronous_handle() {
    let clock = ManualClock::default();
    let db = AsyncDb::from(open(tiny().clock(clock.clone())));
    let typed = db.keyspace("typed").await.unwrap().typed::<String, u8>();
    let deadline = db.time().await.unwrap() + MINUTE;
    db.put_with_ttl("a", "", MINUTE).await.unwrap();
    db.put_with_expiry("b", "", deadline).await.unwrap();
    typed.put_with_expiry("a", &1, deadline).await.unwrap();
    let tx = db.transaction().await;
    tx.put_with_ttl("c", "", MINUTE).await.unwrap();
    typed.within(&tx).unwrap().put_with_ttl("b", &2, MINUTE).await.unwrap();
    tx.commit().await.unwrap();

    let deadlines = all(db.iter().entries()).await.into_iter().map(|entry| entry.deadline);
    assert!(deadlines.eq([Some(deadline); 3]));
    assert_eq!(db.ttl("a").await.unwrap(), Some(MINUTE));
    assert_eq!(typed.ttl("b").await.unwrap(), Some(MINUTE));
    assert!(db.set_ttl("a", 2 * MINUTE).await.unwrap());
    assert!(db.set_expiry("b", Expiry::Never).await.unwrap());
    assert!(typed.set_ttl("a", 2 * MINUTE).await.unwrap());

    let snapshot = db.snapshot().await;
    clock.advance(MINUTE);
    assert_eq!(all(db.keys()).await, ["a", "b"]);
    assert_eq!(all(typed.keys()).await, ["a"]);
    assert_eq!(typed.at(&snapshot).unwrap().get("b").await.unwrap(), Some(2));
}

#[tokio::test]
async fn a_typed_handle_works_in_a_spawned_task() {
    let db = AsyncDb::from(open(tiny()));
    let scores = db.keyspace("scores").await.unwrap().typed::<(String, u32), u32>();
    let round = |number: u32| ("ada".to_owned(), number);
    let task = tokio::spawn(async move {
        for number in 0..40 {
            scores.put(&round(number), &number).await?;
        }
        scores.put(&("bob".into(), 0), &7).await?;
        assert_eq!(scores.get_by(&("ada", 3_u32)).await?, Some(3));
        assert_eq!(scores.update(&round(3), |old| Some(old? + 1)).await?, Some(4));
        assert_eq!(scores.take(&round(3)).await?, Some(4));
        assert!(!scores.contains_key(&round(3)).await?);

        let mut page = scores.prefix(&("ada",)).before(&round(5)).rev();
        assert_eq!(page.try_next().await?, Some((round(4), 4)));
        assert_eq!(page.try_next().await?, Some((round(2), 2)));
        assert_eq!(scores.prefix(&("ada",)).after(&round(9)).keys().try_count().await?, 30);
        assert_eq!(scores.estimate_prefix(&("bob",)).await?.keys, 1);

        scores.delete_range(..round(38)).await?;
        scores.delete_prefix(&("bob",)).await?;
        scores.delete_by(&("ada", 38_u32)).await?;
        assert_eq!(scores.first().await?, Some((round(39), 39)));
        assert_eq!(scores.last().await?, scores.first().await?);
        scores.len().await
    });
    assert_eq!(task.await.unwrap().unwrap(), 1);
}

#[tokio::test]
async fn a_typed_stream_ends_after_an_error() {
    let db = AsyncDb::from(open(tiny()));
    let numbers = db.typed::<u8, u32>();
    db.typed::<u8, String>().put(&1, &"text".into()).await.unwrap();
    numbers.put(&2, &2).await.unwrap();
    let failures = [
        (numbers.iter(), ErrorKind::Undecodable),
        (numbers.prefix(&("text",)), ErrorKind::InvalidInput),
    ];
    for (mut stream, kind) in failures {
        assert_eq!(refusal(stream.try_next().await), kind);
        assert_eq!(stream.try_next().await.unwrap(), None);
    }
}

#[tokio::test]
async fn every_kind_of_commit_gives_its_sequence() {
    let db = AsyncDb::from(open(tiny()));
    let mut batch = db.batch();
    batch.put("a", "");
    let first = db.commit_numbered(batch).await.unwrap();
    let tx = db.transaction().await;
    tx.put("b", "").await.unwrap();
    assert_eq!(tx.commit_numbered().await.unwrap(), first + 1);
    assert_eq!(db.atomically_numbered(|tx| tx.put("c", "")).await.unwrap(), ((), first + 2));
    assert_eq!(db.blocking().sequence(), first + 2);
}

#[tokio::test]
async fn atomically_refuses_an_outer_commit_even_through_an_asynchronous_handle() {
    let db = AsyncDb::from(open(tiny()));
    for is_blocking in [true, false] {
        let outer = db.clone();
        let runtime = tokio::runtime::Handle::current();
        let outcome = db.atomically(move |tx| {
            let _ignored = match is_blocking {
                true => outer.blocking().put("outer", ""),
                false => runtime.block_on(outer.put("outer", "")),
            };
            tx.put("inner", "")
        });
        assert_refused(outcome.await, ErrorKind::InvalidInput, "outside its transaction");
        assert!(db.is_empty().await.unwrap());
    }
    db.put("afterwards", "").await.unwrap();
}

#[tokio::test]
async fn a_backup_opens_with_its_heartbeat() {
    let db = AsyncDb::from(open(tiny()));
    db.put("a", "1").await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let storage = MemoryStorage::new();
    let in_folder = tiny().expect_heartbeat(db.backup(folder.path()).await.unwrap());
    let in_storage = tiny().expect_heartbeat(db.backup_storage(storage.clone()).await.unwrap());
    for copy in [in_folder.open(folder.path(), &key()), in_storage.open_storage(storage, &key())] {
        assert_eq!(copy.unwrap().get("a").unwrap().unwrap(), "1");
    }
}
