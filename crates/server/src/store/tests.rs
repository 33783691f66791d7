//! The view against a map, under random writes, rollbacks and commits.

use std::collections::BTreeMap;

use bytes::Bytes;
use sealstone::{Db, MemoryStorage};
use sealstone_testkit::key;

use super::{Direction, Fetch, KeyspaceId, Source, Span, Value, View};

const KEYSPACE: KeyspaceId = KeyspaceId::Strings;

type Model = BTreeMap<Bytes, Bytes>;

fn random_key(rng: &mut fastrand::Rng) -> Bytes {
    vec![rng.u8(..24)].into()
}

fn random_span(rng: &mut fastrand::Rng) -> Span {
    Span { start: random_key(rng), end: (rng.u8(..8) > 0).then(|| random_key(rng)) }
}

fn entries_in(model: &Model, span: &Span) -> Vec<(Bytes, Bytes)> {
    let inside = model.iter().filter(|(key, _)| **key >= span.start && span.ends_after(key));
    inside.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn write(view: &mut View, model: &mut Model, rng: &mut fastrand::Rng) {
    let key = random_key(rng);
    let span = random_span(rng);
    let covered = Vec::from_iter(entries_in(model, &span).into_iter().map(|(key, _)| key));
    match rng.u8(..16) {
        0 => view.delete_range(KEYSPACE, span).unwrap(),
        1 => view.delete_keys(KEYSPACE, span, covered.iter().cloned()).unwrap(),
        2..6 => {
            model.remove(&key);
            return view.delete(KEYSPACE, key).unwrap();
        }
        _ => {
            let value = Bytes::from(rng.u32(..).to_string());
            model.insert(key.clone(), value.clone());
            return view.put(KEYSPACE, key, Value::new(value)).unwrap();
        }
    }
    model.retain(|key, _| !covered.contains(key));
}

/// A read that does not wait for a commit must also be right without the uncommitted writes.
fn check_read(view: &mut View, model: &Model, committed: &Model, rng: &mut fastrand::Rng) {
    view.begin(usize::MAX);
    let key = random_key(rng);
    assert_eq!(view.get_bytes(KEYSPACE, &key).unwrap().as_ref(), model.get(&key));
    assert!(view.has_touched_uncommitted_writes() || model.get(&key) == committed.get(&key));

    view.begin(usize::MAX);
    let span = random_span(rng);
    let mut expected = entries_in(model, &span);
    let is_committed = expected == entries_in(committed, &span);
    for direction in [Direction::Forward, Direction::Backward] {
        let found = view.scan(KEYSPACE, span.clone(), direction, Fetch::Values);
        assert_eq!(Vec::from_iter(found.map(Result::unwrap)), expected);
        expected.reverse();
    }
    assert!(view.has_touched_uncommitted_writes() || is_committed);
}

#[test]
fn the_layers_read_like_one_map() {
    for seed in 0..40 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let db = Db::builder().open_storage(MemoryStorage::new(), &key()).unwrap();
        let cache_bytes = [0, 1000, 1 << 20][seed as usize % 3];
        let mut view = View::new(Source::Store(Ok(db.clone()))).with_cache(cache_bytes);
        let mut model = Model::new();
        let mut committed = Model::new();
        let mut committing = None;

        for _ in 0..500 {
            let before = model.clone();
            view.begin(usize::MAX);
            for _ in 0..rng.usize(1..5) {
                write(&mut view, &mut model, rng);
            }
            if rng.u8(..4) == 0 {
                view.roll_back();
                model = before;
            }
            view.keep();

            match (rng.u8(..8), committing.take()) {
                (0, None) => committing = Some((view.begin_commit(), model.clone())),
                (1, Some((writes, state))) => {
                    view.discard_uncommitted_writes();
                    check_read(&mut view, &committed, &committed, rng);
                    // A commit that has failed may still take effect.
                    if rng.bool() {
                        writes.commit(&db).unwrap();
                        committed = state;
                    }
                    view.end_doubt();
                    model = committed.clone();
                }
                (2..5, Some((writes, state))) => {
                    writes.commit(&db).unwrap();
                    view.end_commit();
                    committed = state;
                }
                (_, unchanged) => committing = unchanged,
            }
            check_read(&mut view, &model, &committed, rng);
        }
    }
}
