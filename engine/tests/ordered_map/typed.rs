//! The same calls on a typed keyspace, its expiry, and its borrowed keys.

use std::time::Duration;

use sealstone::{ChangeKind, Db, ErrorKind, Expiry, TypedKeyspace};
use sealstone_testkit::fakes::ManualClock;
use sealstone_testkit::{assert_refused, refusal, tiny};

use super::support::{all, open};

const MINUTE: Duration = Duration::from_secs(60);

fn round(name: &str, number: u32) -> (String, u32) {
    (name.into(), number)
}

fn scores(db: &Db) -> TypedKeyspace<(String, u32), u32> {
    let scores = db.keyspace("scores").unwrap().typed();
    for key in [round("ad", 1), round("ada", 9), round("ada", 10), round("ada", 11)] {
        scores.put(&key, &key.1).unwrap();
    }
    scores
}

#[test]
fn typed_keys_are_paged_counted_and_removed() {
    let scores = scores(&open(tiny()));
    let of_ada = || scores.prefix(&("ada",));
    assert_eq!(all(of_ada().after(&round("ada", 10))), [(round("ada", 11), 11)]);
    let earlier = of_ada().before(&round("ada", 11)).keys().rev();
    assert_eq!(all(earlier), [round("ada", 10), round("ada", 9)]);
    assert_eq!(of_ada().keys().try_count().unwrap(), 3);
    assert_eq!(scores.first().unwrap(), Some((round("ad", 1), 1)));
    assert_eq!(scores.last().unwrap(), Some((round("ada", 11), 11)));
    assert_eq!(scores.estimate_prefix(&("ada",)).unwrap().keys, 3);
    assert_eq!(scores.estimate_range(round("ada", 10)..).unwrap().keys, 2);

    assert_eq!(scores.take(&round("ada", 9)).unwrap(), Some(9));
    assert_eq!(refusal(scores.delete_prefix(&(7,))), ErrorKind::InvalidInput);
    scores.delete_prefix(&("ad",)).unwrap();
    assert_eq!(scores.len().unwrap(), 2);
    scores.clear().unwrap();
    assert!(scores.is_empty().unwrap());
}

#[test]
fn a_value_of_another_type_is_listed_but_not_taken() {
    let db = open(tiny());
    db.default_keyspace().typed::<u8, String>().put(&1, &"text".into()).unwrap();
    let numbers = db.default_keyspace().typed::<u8, u32>();
    assert_eq!(refusal(numbers.take(&1)), ErrorKind::Undecodable);
    assert_eq!(all(numbers.keys()), [1]);
}

#[test]
fn a_key_is_looked_up_by_borrowed_fields_of_the_right_types() {
    let scores = scores(&open(tiny()));
    assert_eq!(scores.get_by(&("ada", 9_u32)).unwrap(), Some(9));
    assert_eq!(scores.get(&("ada".into(), 9)).unwrap(), Some(9));
    for wrong in
        [scores.get_by(&("ada", 9)), scores.get_by("ada"), scores.get_by(&("ada", 9_u32, 0_u8))]
    {
        assert_refused(wrong, ErrorKind::InvalidInput, "cannot stand for");
    }
    scores.delete_by(&("ada", 9_u32)).unwrap();
    assert!(!scores.contains_key_by(&("ada", 9_u32)).unwrap());
    assert!(scores.contains_key_by(&("ada", 10_u32)).unwrap());
}

#[test]
fn typed_entries_expire_however_they_were_written() {
    let clock = ManualClock::default();
    let db = open(tiny().clock(clock.clone()));
    let sessions = db.keyspace("sessions").unwrap().typed::<String, u8>();
    sessions.put_with_ttl("ttl", &0, MINUTE).unwrap();
    sessions.put_with_expiry("deadline", &0, clock.get() + MINUTE).unwrap();
    sessions.batch_put_with_expiry(&mut db.batch(), "batch", &0, MINUTE).commit().unwrap();
    db.atomically(|tx| sessions.within(tx)?.put_with_ttl("transaction", &0, MINUTE)).unwrap();
    for key in all(sessions.keys()) {
        assert_eq!(sessions.ttl(&key).unwrap(), Some(MINUTE));
    }
    assert_eq!(sessions.len().unwrap(), 4);

    assert!(sessions.set_ttl("ttl", 2 * MINUTE).unwrap());
    assert!(sessions.set_expiry("batch", Expiry::Never).unwrap());
    clock.advance(MINUTE);
    assert_eq!(all(sessions.keys()), ["batch", "ttl"]);
}

#[test]
fn a_change_decodes_to_what_was_put() {
    let db = open(tiny().retain_changes(1 << 20));
    let cursor = db.change_cursor().unwrap();
    let scores = scores(&db);
    let commit = scores.as_ref().changes(&cursor).unwrap().nth(1).unwrap().unwrap();
    let ChangeKind::Put { key, value, .. } = &commit.changes()[0].kind else { panic!("no put") };
    assert_eq!(scores.decode_key(key).unwrap(), round("ad", 1));
    assert_eq!(scores.decode_value(value).unwrap(), 1);
}
