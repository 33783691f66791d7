//! Going on after a key, inside a prefix.

use sealstone::{Bytes, Db};
use sealstone_testkit::tiny;

use super::support::{all, open, open_recorded};

#[test]
fn pages_cover_a_prefix_once_in_both_directions() {
    let db = open(tiny());
    let mut inside = Vec::from_iter((0..40_u8).map(|n| Bytes::from(vec![7, 0xff, n])));
    inside.extend([&[7, 0xff][..], &[7, 0xff, 0, 0], &[7, 0xff, 0xff]].map(Bytes::from));
    inside.sort();
    for key in inside.iter().chain(&[Bytes::from(&[7, 0xfe][..]), Bytes::from(&[8][..])]) {
        db.put(key, "").unwrap();
    }

    for size in [1, 7] {
        let scan = || db.prefix([7, 0xff]);
        let mut forwards = all(scan().keys().take(size));
        let mut backwards = all(scan().keys().rev().take(size));
        for _ in 0..inside.len() {
            forwards.extend(all(scan().after(forwards.last().unwrap()).keys().take(size)));
            backwards.extend(all(scan().before(backwards.last().unwrap()).keys().rev().take(size)));
        }
        backwards.reverse();
        assert_eq!((&forwards, &backwards), (&inside, &inside));
    }
}

#[test]
fn a_key_outside_the_prefix_never_widens_it() {
    let db = open(tiny());
    db.batch().put("a", "").put("b1", "").put("b2", "").put("c", "").commit().unwrap();
    assert_eq!(all(db.prefix("b").after("").before("z").keys()), ["b1", "b2"]);
    assert!(all(db.prefix("b").after("bz")).is_empty());
    assert!(all(db.prefix("b").before("b")).is_empty());
}

#[test]
fn an_iterator_that_has_begun_keeps_its_moment_and_repeats_nothing() {
    let db = open(tiny());
    db.batch().put("a", "").put("b", "").put("c", "").put("d", "").commit().unwrap();
    let mut entries = db.iter();
    entries.next();
    entries.next_back();
    db.delete("b").unwrap();
    assert_eq!(all(entries.after("").keys()), ["b", "c"]);
}

#[test]
fn earlier_pages_are_not_read_and_cause_no_conflict() {
    let (db, storage) = open_recorded(Db::builder().background_threads(0));
    for number in 0..5000 {
        db.put(format!("k/{number:04}"), [0; 100]).unwrap();
    }
    db.flush().unwrap();
    storage.take_reads();

    let mut tx = db.transaction();
    assert_eq!(all(tx.prefix("k/").after("k/4000").keys().take(2)), ["k/4001", "k/4002"]);
    assert!(storage.take_reads().iter().map(|read| read.bytes).sum::<usize>() < 50_000);
    tx.put("z", "").unwrap();
    db.batch().delete("k/4000").delete("k/4003").commit().unwrap();
    tx.commit().unwrap();
}
