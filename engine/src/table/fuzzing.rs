//! Fuzzes the parsers behind a table's seal, with input that is sealed under a real key.

use std::hint::black_box;
use std::sync::Arc;

use sealstone_crypto::{Opener, Sealer, SecretKey, Suite};

use super::cursor::TableCursor;
use super::handmade::{Block, build_table};
use super::index::{Partition, Root};
use super::key_block::{KeyBlock, Value};
use super::meta::TableMeta;
use super::reader::Table;
use super::salvage::TableDamage;
use super::values::ValueReference;
use crate::keys::FormatVersion;
use crate::options::{Compression, Layout, Sealing};
use crate::storage::{FileId, MemoryStorage};
use crate::types::codec::{Decoder, Parsed};
use crate::types::cursor::{Cursor, LookupKey, Traversal};
use crate::types::deadlines::Deadlines;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::timestamp::Timestamp;
use crate::types::tombstone_layer::{TombstoneLayer, covering, covering_in_encoded, decode_layers};

/// Reads `input` as the blocks of a table in each layout, and then as a root and as an index
/// partition.
pub(crate) fn parse(input: &[u8]) {
    let mut fields = Decoder::new(input);
    let mut blocks: Vec<_> = std::iter::from_fn(|| next_block(&mut fields).ok()).take(8).collect();
    if blocks.is_empty() {
        blocks.push(Block { values: Vec::new(), key_block: input.into(), end_fence: b"\xff" });
    }

    let build = |sealing, compression| {
        let layout = Layout { sealing, compression, proofs: false };
        build_table(&MemoryStorage::new(), layout, b"", &blocks).expect("memory does not fail")
    };
    let table = build(Sealing::PerValue, Compression::None);
    check_table(&table);
    check_table(&build(Sealing::PerBlock, Compression::None));
    check_table(&build(Sealing::PerBlock, Compression::Lz4));

    parse_index(input, &table.meta);

    let mut of_format_2 = TableMeta::clone(&table.meta);
    of_format_2.key.header.format = FormatVersion::V2;
    let reference = ValueReference { file: FileId::default(), bytes: 1 };
    of_format_2.value_references = [reference].into();
    parse_index(input, &of_format_2);
    // Only the key blocks of a table with deadlines may hold any.
    let deadlines = Deadlines { earliest: Timestamp(1), third_expired: Timestamp::NEVER };
    parse_index(input, &TableMeta { deadlines: Some(deadlines), ..of_format_2 });
    parse_tombstones(input);
}

/// In the input, a block is a count of empty values, a key block and a fence.
fn next_block<'a>(fields: &mut Decoder<'a>) -> Parsed<Block<'a>> {
    let values = vec![(&[][..], &[][..]); fields.size(8)?];
    let key_block = fields.string(4096)?.into();
    let end_fence = fields.string(64)?;
    Ok(Block { values, key_block, end_fence })
}

/// Whatever a table accepts, it must yield in order. And `verify` must fail exactly if a salvage
/// finds something lost.
fn check_table(table: &Arc<Table>) {
    for traversal in [Traversal::Forward(Sequence(5)), Traversal::Backward(Sequence(5))] {
        let Ok(mut cursor) = TableCursor::new(table.clone(), traversal) else { return };
        let mut keys = Vec::new();
        let mut moved = cursor.seek(&Span::ALL.seek_bound(traversal));
        while moved.is_ok()
            && let Some(entry) = cursor.entry()
        {
            keys.push(entry.key.to_vec());
            let _ = table.get(LookupKey::new(entry.key, entry.sequence));
            moved = cursor.advance();
        }
        assert!(keys.is_sorted_by(|a, b| if traversal.is_backward() { a > b } else { a < b }));
    }

    let mut damage = TableDamage::default();
    if let Some(table) = table.salvage(&mut damage).expect("memory does not fail") {
        table.read_entries(&mut damage, &mut |_, _| Ok(())).expect("memory does not fail");
    }
    assert_eq!(table.verify().is_ok(), damage.lost.is_empty());
}

/// A block of range tombstones that can be decoded reads the same while it is still encoded.
fn parse_tombstones(input: &[u8]) {
    let in_place = covering_in_encoded(input, b"a", Sequence(5));
    if let Ok(layers) = decode_layers(&mut Decoder::new(input)) {
        let expected = covering(&layers, b"a", Sequence(5)).map(|found| found.sequence);
        assert_eq!(in_place.unwrap().map(|found| found.sequence), expected);
        black_box(TombstoneLayer::flatten(&layers));
    }
}

/// Whatever is accepted as a root, a partition or a key block can be searched without a panic.
fn parse_index(input: &[u8], meta: &TableMeta) {
    // The parsers take only verified bytes, so the input is sealed and opened again.
    let secret = SecretKey::from_bytes(&[0; 32]);
    let mut sealer = Sealer::new(&secret, Suite::default(), b"").unwrap();
    let mut unit = input.to_vec();
    sealer.seal_tail(b"", &mut unit, 0).unwrap();
    let opener = Opener::new(&secret, Suite::default(), b"", sealer.salt());
    let plain = opener.open(0, b"", &mut unit).unwrap();

    if let Ok(root) = Root::decode(plain, meta) {
        black_box(covering(&root.layers, b"a", Sequence::LATEST));
        if let Some(block) = root.tombstone_blocks.block_for(b"a") {
            black_box((
                root.tombstone_blocks.range(block),
                root.tombstone_blocks.span(block, meta),
            ));
        }
        if let Some(child) = root.partitions.fences.interval(b"a") {
            black_box(root.partitions.extent(child));
        }
    }
    let mut keys = KeyBlock::default();
    if keys.decode(plain, 0..0, &b""[..]..&b"z"[..], meta).is_ok() {
        let mut buffer = Vec::new();
        let entry = keys.entry(0, &mut buffer);
        assert_eq!(keys.find(entry.key, entry.sequence), Some(0));
        if let Value::Pointer(pointer) = keys.value(0) {
            black_box(pointer.resolve(meta));
        }
        check_deadlines_follow_entries(&mut keys);
    }

    for merkle_root in [None, Some(Default::default())] {
        let Ok(partition) = Partition::decode(plain, 0..64, &b""[..]..&b"z"[..], merkle_root, meta)
        else {
            continue;
        };
        black_box(partition.filter.may_contain(input.len() as u64));
        partition.blocks.fences.interval(b"a").expect("the partition covers its bounds");
    }
}

/// Leaving versions out must not move a deadline to another entry.
fn check_deadlines_follow_entries(keys: &mut KeyBlock) {
    let entries_of = |keys: &KeyBlock| {
        let mut buffer = Vec::new();
        let describe = |index| {
            let entry = keys.entry(index, &mut buffer);
            (entry.key.to_vec(), entry.sequence, entry.kind.deadline())
        };
        Vec::from_iter((0..keys.count()).map(describe))
    };
    let all = entries_of(keys);
    keys.keep_visible(Sequence(5));
    assert!(entries_of(keys).iter().all(|entry| all.contains(entry)));
}
