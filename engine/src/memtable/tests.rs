//! Memtables against a model, and against a concurrent reader. These tests also run under Miri.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::cursor::MemtableCursor;
use super::reader::Memtable;
use super::writer::MemtableWriter;
use crate::types::cursor::{Cursor, LookupKey, Traversal};
use crate::types::entry_kind::EntryKind;
use crate::types::keyspace::KeyspaceId;
use crate::types::operation::{Mutation, Operation};
use crate::types::sequence::{Sequence, Watermark};
use crate::types::span::{KeyBound, Span};
use crate::types::timestamp::Timestamp;

const ID: KeyspaceId = KeyspaceId::DEFAULT;

fn apply(writer: &mut MemtableWriter, sequence: u64, operation: Operation) {
    writer.apply(Sequence(sequence), Mutation { keyspace: ID, operation });
}

fn put<'a>(key: &'a [u8], value: &'a [u8]) -> Operation<'a> {
    Operation::Point { key, kind: EntryKind::Put(value, Timestamp::NEVER) }
}

/// The key and the sequence of each entry that a cursor yields.
fn entries(memtable: &Arc<Memtable>, traversal: Traversal) -> Vec<(Vec<u8>, u64)> {
    let mut cursor = MemtableCursor::new(memtable.clone(), traversal);
    cursor.seek(&Span::ALL.seek_bound(traversal)).unwrap();

    let mut seen = Vec::new();
    while let Some(entry) = cursor.entry() {
        seen.push((entry.key.to_vec(), entry.sequence.0));
        cursor.advance().unwrap();
    }
    seen
}

#[test]
fn cursors_yield_the_newest_visible_version_of_each_key() {
    let count = if cfg!(miri) { 300 } else { 20_000 };
    let mut rng = fastrand::Rng::with_seed(5);
    let mut writer = MemtableWriter::new(0, [ID]);
    let mut history = Vec::new();
    for sequence in 1..=count {
        // Short keys have many versions; long ones tie in their first 16 bytes.
        let prefix_byte = [0, 0xff][rng.usize(..2)];
        let prefix_bytes = [0, 7, 15, 20][rng.usize(..4)];
        let mut key = vec![prefix_byte; prefix_bytes];
        key.extend((0..rng.usize(..5)).map(|_| [0, 1, 2, 3, 0xff][rng.usize(..5)]));
        apply(&mut writer, sequence, put(&key, &[]));
        history.push((key, sequence));
    }

    let memtable = &writer.memtables()[&ID];
    for visible in [0, 1, 100, count / 2, count] {
        let newest: BTreeMap<_, _> = history[..visible as usize].iter().cloned().collect();
        let mut expected: Vec<_> = newest.into_iter().collect();
        assert_eq!(entries(memtable, Traversal::Forward(Sequence(visible))), expected);
        expected.reverse();
        assert_eq!(entries(memtable, Traversal::Backward(Sequence(visible))), expected);
    }

    history.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
    assert_eq!(entries(memtable, Traversal::Everything), history);
}

#[test]
fn a_point_read_tells_an_empty_value_from_a_delete_and_from_no_entry() {
    let mut writer = MemtableWriter::new(0, [ID]);
    apply(&mut writer, 1, put(b"a", b""));
    apply(&mut writer, 2, Operation::Point { key: b"a", kind: EntryKind::Delete });
    apply(&mut writer, 3, put(b"a", b"again"));
    apply(&mut writer, 4, Operation::DeleteRange(Span::ALL));

    let get = |key: &[u8], sequence| {
        let found = writer.memtables()[&ID].get(LookupKey::new(key, Sequence(sequence))).unwrap();
        found.map(|kind| Some(kind.into_stored()?.value))
    };
    assert_eq!(get(b"a", 0), None);
    assert_eq!(get(b"a", 1), Some(Some(Bytes::new())));
    assert_eq!(get(b"a", 2), Some(None));
    assert_eq!(get(b"a", 3), Some(Some("again".into())));
    assert_eq!(get(b"a", 4), Some(None));
    assert_eq!(get(b"b", 3), None);
    assert_eq!(get(b"b", 4), Some(None));
}

#[test]
fn readers_see_every_published_entry_while_nodes_split() {
    let count = if cfg!(miri) { 150 } else { 150_000 };
    let key = |sequence: u64| sequence.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes();
    let mut writer = MemtableWriter::new(1 << 10, [ID]);
    let memtable = writer.memtables()[&ID].clone();
    let published = Watermark::new(Sequence::ZERO);

    std::thread::scope(|scope| {
        scope.spawn(|| {
            while published.get().0 < count {
                let visible = published.get();
                assert_eq!(entries(&memtable, Traversal::Forward(visible)).len() as u64, visible.0);
                for sequence in (1..=visible.0).rev().take(5000) {
                    let found = memtable.get(LookupKey::new(&key(sequence), visible)).unwrap();
                    assert_eq!(
                        found.unwrap().into_stored().unwrap().value,
                        &sequence.to_le_bytes()[..]
                    );
                }
            }
        });
        for sequence in 1..=count {
            apply(&mut writer, sequence, put(&key(sequence), &sequence.to_le_bytes()));
            published.raise(Sequence(sequence));
        }
    });
}

#[test]
fn nested_range_deletes_take_little_memory_and_keep_their_history() {
    let count: u32 = if cfg!(miri) { 50 } else { 10_000 };
    let mut writer = MemtableWriter::new(0, [ID]);
    for index in 1..=count {
        let span = Span { start: Bytes::new(), end: KeyBound::before(&index.to_be_bytes()) };
        apply(&mut writer, index.into(), Operation::DeleteRange(span));
    }
    assert!(writer.used_bytes() < 300 * count as usize);

    let memtable = &writer.memtables()[&ID];
    for index in 1..=count {
        let seen =
            |key: u32| memtable.covering_tombstone(&key.to_be_bytes(), Sequence(index.into()));
        assert_eq!(seen(index - 1).unwrap().sequence.0, u64::from(index));
        assert!(seen(index).is_none());
    }
}
