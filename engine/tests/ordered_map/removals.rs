//! `delete_prefix`, `clear` and `take`.

use std::time::Duration;

use sealstone::{Db, ErrorKind, MAX_KEY_BYTES};
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::{refusal, tiny};

use super::support::{all, open};

#[test]
fn a_prefix_is_deleted_by_one_write_on_every_handle() {
    let keys: [&[u8]; 6] = [b"", b"a", b"a\xff", b"a\xff\xff", b"b", b"\xff\x01"];
    type DeletePrefix = fn(&Db, &[u8]) -> sealstone::Result<()>;
    let ways: [DeletePrefix; 4] = [
        |db, prefix| db.delete_prefix(prefix),
        |db, prefix| db.batch().delete_prefix(prefix).commit(),
        |db, prefix| db.batch().delete_prefix_in(db.default_keyspace(), prefix).commit(),
        |db, prefix| db.atomically(|tx| tx.delete_prefix(prefix)),
    ];
    for delete_prefix in ways {
        for prefix in [&b""[..], b"a", b"a\xff", b"\xff"] {
            let db = open(tiny());
            for key in keys {
                db.put(key, "").unwrap();
            }
            let before = db.sequence();
            delete_prefix(&db, prefix).unwrap();
            assert_eq!(db.sequence(), before + 1);
            let kept = Vec::from_iter(keys.into_iter().filter(|key| !key.starts_with(prefix)));
            assert_eq!(all(db.keys()), kept);
        }
        let too_long = vec![0; MAX_KEY_BYTES + 1];
        assert_eq!(refusal(delete_prefix(&open(tiny()), &too_long)), ErrorKind::InvalidInput);
    }
}

#[test]
fn clear_empties_one_keyspace_and_a_snapshot_refuses_removals() {
    let db = open(tiny());
    let other = db.keyspace("other").unwrap();
    db.batch().put("", "").put("a", "").put_in(&other, "a", "").commit().unwrap();
    let frozen = db.snapshot().keyspace(&other).unwrap();
    assert_eq!(refusal(frozen.clear()), ErrorKind::ReadOnly);
    assert_eq!(refusal(frozen.delete_prefix("a")), ErrorKind::ReadOnly);
    assert_eq!(refusal(frozen.take("a")), ErrorKind::ReadOnly);

    db.clear().unwrap();
    assert_eq!((db.len().unwrap(), other.len().unwrap()), (0, 1));
}

#[test]
fn each_value_is_taken_by_exactly_one_thread() {
    let db = open(Db::builder());
    for number in 0..=255_u8 {
        db.put([number], [number]).unwrap();
    }
    let take_all = || Vec::from_iter((0..=255_u8).filter_map(|number| db.take([number]).unwrap()));
    let mut taken = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(take_all)).map(|thread| thread.join().unwrap()).concat()
    });
    taken.sort();
    assert!(taken.iter().map(|value| value[0]).eq(0..=255));
    assert!(db.is_empty().unwrap());
}

#[test]
fn take_finds_nothing_that_has_expired_and_is_part_of_a_transaction() {
    let clock = ManualClock::default();
    let db = open(tiny().clock(clock.clone()));
    db.put_with_ttl("code", "1843", Duration::from_secs(1)).unwrap();
    let mut tx = db.transaction();
    assert_eq!(tx.take("code").unwrap().unwrap(), "1843");
    assert_eq!(tx.take("code").unwrap(), None);
    drop(tx);

    assert!(db.contains_key("code").unwrap());
    clock.advance(Duration::from_secs(1));
    assert_eq!(db.take("code").unwrap(), None);
}
