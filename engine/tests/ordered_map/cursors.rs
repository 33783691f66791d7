//! The cursor, against a model.

use std::collections::BTreeMap;

use fastrand::Rng;
use sealstone::{Bytes, Db, ErrorKind};
use sealstone_testkit::seeds::for_each_seed;
use sealstone_testkit::tamper::kind;
use sealstone_testkit::{refusal, tiny};

use super::support::{key_of, open, open_recorded};

fn random_key(rng: &mut Rng) -> Bytes {
    Bytes::from(vec![rng.u8(..3), rng.u8(..30)])
}

fn write_at_random(db: &Db, model: &mut BTreeMap<Bytes, Bytes>, rng: &mut Rng) {
    let key = random_key(rng);
    if rng.u8(..3) == 0 {
        db.delete(&key).unwrap();
        model.remove(&key);
    } else {
        let value = Bytes::from(rng.u64(..).to_string());
        db.put(&key, &value).unwrap();
        model.insert(key, value);
    }
}

#[test]
fn random_moves_agree_with_the_moment_at_which_the_cursor_was_made() {
    for_each_seed(8, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let db = open(tiny());
        let mut model = BTreeMap::new();
        for _ in 0..200 {
            write_at_random(&db, &mut model, rng);
        }
        let prefix: &[u8] = if seed % 2 == 0 { &[] } else { &[1] };
        let mut cursor = db.prefix(prefix).cursor();
        let entries = Vec::from_iter(model.clone().into_iter().filter(|e| e.0.starts_with(prefix)));
        let count = entries.len() as isize;
        let mut position = -1;

        cursor.seek_to_first().unwrap();
        assert_eq!(cursor.prev().unwrap(), None);
        for _ in 0..400 {
            write_at_random(&db, &mut model, rng);
            let key = random_key(rng);
            let below = entries.partition_point(|entry| entry.0 < key) as isize;
            let up_to = entries.partition_point(|entry| entry.0 <= key) as isize;
            let found;
            (found, position) = match rng.u8(..14) {
                0 => (cursor.seek(&key), below),
                1 => (cursor.seek_for_prev(&key), up_to - 1),
                2 => (cursor.seek_to_first(), 0),
                3 => (cursor.seek_to_last(), count - 1),
                4..9 => (cursor.next(), count.min(position + 1)),
                _ => (cursor.prev(), (position - 1).max(-1)),
            };
            let expected = usize::try_from(position).ok().and_then(|index| entries.get(index));
            assert_eq!(found.unwrap().as_ref(), expected);
            assert_eq!(cursor.key(), expected.map(|(key, _)| key));
        }
    });
}

#[test]
fn a_new_cursor_starts_at_either_end() {
    let db = open(tiny());
    assert_eq!(db.cursor().next().unwrap(), None);
    db.batch().put("a", "").put("b", "").commit().unwrap();
    assert_eq!(key_of(db.cursor().next()).unwrap(), "a");
    assert_eq!(key_of(db.cursor().prev()).unwrap(), "b");
}

#[test]
fn a_move_that_fails_can_be_repeated() {
    let (db, storage) = open_recorded(Db::builder().background_threads(0));
    db.batch().put("a", "").put("b", [2; 8000]).commit().unwrap();
    db.flush().unwrap();
    let mut cursor = db.cursor();
    cursor.seek("a").unwrap();

    let genuine = storage.disk.image();
    let mut damaged = genuine.clone();
    let (_, values) = damaged.iter_mut().find(|(name, _)| kind(name) == "values").unwrap();
    values.fill(0);
    storage.disk.overwrite(&damaged);
    assert_eq!(refusal(cursor.next()), ErrorKind::Tampered);
    assert_eq!(refusal(cursor.next()), ErrorKind::Tampered);
    storage.disk.overwrite(&genuine);
    assert_eq!(key_of(cursor.next()).unwrap(), "b");
}

#[test]
fn a_transaction_has_read_only_what_its_cursor_moved_over() {
    for (written, conflicts) in [("a", false), ("c", true), ("e", true), ("g", false)] {
        let db = open(tiny());
        db.batch().put("b", "").put("d", "").put("f", "").put("h", "").commit().unwrap();
        let mut tx = db.transaction();
        let mut cursor = tx.cursor();
        assert_eq!(key_of(cursor.seek("e")).unwrap(), "f");
        assert_eq!(key_of(cursor.prev()).unwrap(), "d");
        assert_eq!(key_of(cursor.prev()).unwrap(), "b");
        tx.put("z", "").unwrap();
        db.put(written, "").unwrap();
        assert_eq!(tx.commit().is_err(), conflicts, "{written}");
    }
}
