//! Each defence of a table on its own, against blocks that every other defence accepts.

use std::sync::Arc;

use sealstone_platform::{ErrorKind, Result, Storage};
use sealstone_proof::format::Roots;

use super::aad;
use super::filter::Filter;
use super::handmade::{Block, HandmadeFile, build_table};
use super::index_block::{Extent, IndexBlockBuilder, Summary};
use super::key_block::{KeyBlockBuilder, Value};
use super::merkle::TreeBuilder;
use super::reader::Table;
use crate::keys::FormatVersion;
use crate::options::{Layout, Sealing};
use crate::storage::MemoryStorage;
use crate::types::codec::Sink;
use crate::types::cursor::LookupKey;
use crate::types::entry_kind::EntryKind;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;

const VALUE: &[u8] = b"value";

/// A block whose values are bound to their keys, up to the fence `x`.
fn block<'a>(entries: &[(&'a str, u64)]) -> Block<'a> {
    let mut keys = KeyBlockBuilder::default();
    for (key, sequence) in entries {
        keys.add(
            key.as_bytes(),
            Sequence(*sequence),
            EntryKind::Put(Value::Separate(VALUE.len()), Timestamp::NEVER),
        );
    }
    let values = entries.iter().map(|(key, _)| (key.as_bytes(), VALUE)).collect();
    Block { values, key_block: keys.encoded, end_fence: b"x" }
}

fn table(block: Block) -> Arc<Table> {
    build_table(&MemoryStorage::new(), Layout::default(), b"b", &[block]).unwrap()
}

fn has(table: &Table, key: &str) -> Result<bool> {
    let found = table.get(LookupKey::new(key.as_bytes(), Sequence::LATEST))?;
    Ok(found.and_then(EntryKind::into_stored).is_some())
}

#[track_caller]
fn assert_refused(table: &Table, key: &str, finding: &str) {
    for error in [has(table, key).unwrap_err(), table.verify().unwrap_err()] {
        assert!(
            error.kind() == ErrorKind::Tampered && error.to_string().contains(finding),
            "{error:?}"
        );
    }
}

/// The Tweezer paper's key blocks rely on the ordering check alone. But flipping a bit of GCM's
/// ciphertext flips the same bit of the key, and `l` for `m` keeps the order.
#[test]
fn a_changed_key_that_keeps_the_order_is_refused_by_the_mac() {
    let genuine = block(&[("c", 1), ("m", 2), ("s", 3)]);
    let changed = block(&[("c", 1), ("l", 2), ("s", 3)]);
    let flips: Vec<_> =
        genuine.key_block.iter().zip(&changed.key_block).map(|(a, b)| a ^ b).collect();
    assert_eq!(flips.iter().map(|byte| byte.count_ones()).sum::<u32>(), 1);
    // Were the changed block accepted, it would pass the ordering check and hide the key.
    assert!(!has(&table(changed), "m").unwrap());

    let storage = MemoryStorage::new();
    let stored = build_table(&storage, Layout::default(), b"b", &[genuine]).unwrap();
    let name = stored.meta.key.name().to_string();
    let mut bytes = vec![0; stored.meta.file_bytes as usize];
    storage.open(&name).unwrap().read_exact_at(&mut bytes, 0).unwrap();

    // The key block follows the file header and three values with their tags.
    let key_block = 64 + 3 * (VALUE.len() + 16);
    for (byte, flip) in bytes[key_block..].iter_mut().zip(flips) {
        *byte ^= flip;
    }
    storage.delete(&name).unwrap();
    storage.create_log(&name).unwrap().append(&bytes).unwrap();
    assert_refused(&stored, "m", &format!("unit at byte {key_block} is not genuine"));
}

#[test]
fn a_validly_sealed_block_is_refused_by_the_ordering_check_alone() {
    let ordered = table(block(&[("b", 1), ("c", 9), ("c", 2), ("cc", 3), ("w", 4)]));
    assert!(has(&ordered, "c").unwrap());
    ordered.verify().unwrap();
    for (entries, finding) in [
        ([("c", 1), ("s", 2), ("m", 3)], "out of order"),
        ([("c", 1), ("mm", 2), ("m", 3)], "out of order"),
        ([("c", 1), ("c", 2), ("m", 3)], "out of order"),
        ([("c", 2), ("c", 2), ("m", 3)], "out of order"),
        ([("a", 1), ("c", 2), ("m", 3)], "outside the index's bounds"),
        ([("c", 1), ("m", 2), ("x", 3)], "outside the index's bounds"),
    ] {
        assert_refused(&table(block(&entries)), "c", finding);
    }
}

#[test]
fn the_ordering_check_guards_per_block_sealing_too() {
    let table = |order: [&str; 2]| {
        let sealing = Sealing::PerBlock;
        let storage = MemoryStorage::new();
        let mut keys = KeyBlockBuilder { sealing, ..Default::default() };
        for key in order {
            keys.add(
                key.as_bytes(),
                Sequence(1),
                EntryKind::Put(Value::Inline(VALUE), Timestamp::NEVER),
            );
        }
        let block = Block { values: Vec::new(), key_block: keys.encoded, end_fence: b"x" };
        build_table(&storage, Layout { sealing, ..Layout::default() }, b"b", &[block]).unwrap()
    };
    assert!(has(&table(["c", "d"]), "c").unwrap());
    assert_refused(&table(["d", "c"]), "c", "out of order");
}

#[test]
fn a_misordered_index_is_refused() {
    let blocks = [block(&[("c", 1)]), Block { end_fence: b"e", ..block(&[("d", 1)]) }];
    assert_refused(
        &build_table(&MemoryStorage::new(), Layout::default(), b"b", &blocks).unwrap(),
        "c",
        "out of order",
    );
}

/// The value has the right key, offset and length here; only its binding differs.
#[test]
fn a_value_sealed_for_another_key_is_refused() {
    let swapped =
        Block { values: vec![(b"d", VALUE), (b"c", VALUE)], ..block(&[("c", 1), ("d", 2)]) };
    assert_refused(&table(swapped), "c", "unit at byte 64 is not genuine");
}

const GENUINE: [(&str, &[u8]); 3] = [("c", VALUE), ("d", VALUE), ("e", VALUE)];

/// A table that holds `stored` under the Merkle hashes of [`GENUINE`], as someone who has its key
/// could make. `alter_roots` may change what the manifest records.
fn table_with_genuine_hashes(stored: &[(&str, &[u8])], alter_roots: fn(&mut Roots)) -> Arc<Table> {
    let layout = Layout { proofs: true, ..Layout::default() };
    let mut handmade = HandmadeFile::create(&MemoryStorage::new()).unwrap();
    let file = &mut handmade.writer;
    let mut trees = TreeBuilder::new(file.leaf_salts().unwrap());
    for (key, value) in GENUINE {
        trees.add(key.as_bytes(), Sequence(1), EntryKind::Put(value, Timestamp::NEVER));
    }

    let start = file.offset();
    let mut keys = KeyBlockBuilder::default();
    for (key, value) in stored {
        file.seal(key.as_bytes(), |out| out.put(value)).unwrap();
        keys.add(
            key.as_bytes(),
            Sequence(1),
            EntryKind::Put(Value::Separate(value.len()), Timestamp::NEVER),
        );
    }
    trees.end_block(&mut keys.encoded);
    let block = file.end_child(start, aad::KEY_BLOCK, |out| out.put(&keys.encoded)).unwrap();

    let fill_partition = |out: &mut Vec<u8>| {
        encode_index_of_one(&block, out);
        Filter::encode(&[0], out);
        trees.end_partition(out);
    };
    let partition = file.end_child(start, aad::PARTITION, fill_partition).unwrap();

    let mut roots = Roots::default();
    let fill_root = |out: &mut Vec<u8>| {
        encode_index_of_one(&partition, out);
        out.put_varint(0);
        roots = trees.end_table(&[], out);
    };
    file.seal(aad::ROOT, fill_root).unwrap();

    alter_roots(&mut roots);
    handmade.finish(layout, partition.unit.end, Some(roots)).unwrap()
}

fn encode_index_of_one(child: &Extent, out: &mut Vec<u8>) {
    let mut index = IndexBlockBuilder::new(FormatVersion::V1);
    index.begin(b"b");
    index.push(child, Summary::default(), b"x");
    index.finish(out);
}

/// `verify` reads a table exactly as a merge does.
#[test]
fn a_merge_refuses_an_input_that_does_not_hash_to_its_root() {
    let holding = |stored: &[(&str, &[u8])]| table_with_genuine_hashes(stored, |_| {});
    holding(&GENUINE).verify().unwrap();

    for forged in [
        table_with_genuine_hashes(&GENUINE, |roots| roots.entries.hash[0] ^= 1),
        holding(&GENUINE[..2]),
        holding(&[GENUINE[0], ("d", b"other"), GENUINE[2]]),
        holding(&[GENUINE[0], ("dd", VALUE), GENUINE[2]]),
    ] {
        let error = forged.verify().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Tampered && error.to_string().contains("Merkle root"),
            "{error}"
        );
    }
}
