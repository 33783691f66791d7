//! For the tamper tests: alters a table or a value file and keeps its size, as an attacker who has
//! its key would.

use std::ops::Range;

use sealstone_crypto::Opener;
use sealstone_platform::Result;

use super::aad;
use super::index::Root;
use super::key_block::{KeyBlock, KeyBlockBuilder, Value};
use super::reader::Table;
use super::values::ValueFileMeta;
use crate::keys::HEADER_BYTES;
use crate::options::Layout;
use crate::storage::Files;
use crate::types::codec::{Decoder, Sink};
use crate::types::sequence::Sequence;

/// What is altered in a table.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TableForgery {
    /// One bit of each value that is sealed separately.
    Values,
    /// Those, and the sequences of each key's newest version and of the last range tombstone.
    ValuesAndSequences,
}

/// A copy of a table's file, whose units are being replaced.
struct Forger<'a> {
    table: &'a Table,
    opener: Opener,
    copy: Vec<u8>,
}

impl Table {
    /// The bytes of the table's file, altered. Sequences are raised only in a table with the
    /// default layout that was not bulk loaded: no other key block can be rebuilt from its entries
    /// alone.
    pub fn forge_copy(&self, forgery: TableForgery) -> Result<Vec<u8>> {
        let raises_sequences = forgery == TableForgery::ValuesAndSequences
            && self.meta.layout == Layout::default()
            && self.meta.loaded_at == Sequence::ZERO;
        let opener = self.meta.key.opener(&self.label)?;
        let copy = self.read_to_vec(&(0..self.meta.file_bytes))?;
        let mut forger = Forger { table: self, opener, copy };

        let index = self.index()?;
        let mut keys = KeyBlock::default();
        for number in 0..index.root.partitions.child_count() {
            let partition = self.load_partition(&index, number)?;
            for block in 0..partition.blocks.child_count() {
                self.load_key_block(&index, &partition, block, &mut keys)?;
                let raised = forger.forge_block(&keys)?;
                if raises_sequences {
                    let offset = partition.blocks.extent(block).unit.start;
                    forger.overwrite(offset, aad::KEY_BLOCK, &raised)?;
                }
            }
        }

        if raises_sequences {
            forger.raise_last_tombstone(&index.root)?;
        }
        Ok(forger.copy)
    }
}

impl Forger<'_> {
    /// Alters the block's values, and returns the plaintext of a key block with raised sequences.
    fn forge_block(&mut self, keys: &KeyBlock) -> Result<Vec<u8>> {
        let mut raised = KeyBlockBuilder::default();
        let newest_versions: Vec<_> = keys.newest_versions().collect();
        let mut key_buffer = Vec::new();
        for position in 0..keys.count() {
            let entry = keys.entry(position, &mut key_buffer);
            let kind = entry.kind.try_map(|()| match keys.value(position) {
                Value::Inline(value) => Ok(Value::Inline(value)),
                Value::Pointer(pointer) => Ok(Value::Pointer(pointer)),
                Value::Separate(range) => self.flip_bit(entry.key, &range).map(Value::Separate),
            })?;

            let is_newest = newest_versions.contains(&position);
            let sequence =
                if is_newest { highest_of_same_size(entry.sequence) } else { entry.sequence };
            raised.add(entry.key, sequence, kind);
        }
        Ok(raised.encoded)
    }

    /// Flips a bit of the value at `range`, unless that is empty, and returns its length.
    fn flip_bit(&mut self, key: &[u8], range: &Range<u64>) -> Result<usize> {
        let mut value = self.plaintext(range, key)?;
        if let Some(byte) = value.last_mut() {
            *byte ^= 1;
        }
        self.overwrite(range.start, key, &value)?;
        Ok(value.len())
    }

    fn raise_last_tombstone(&mut self, root: &Root) -> Result<()> {
        let range = self.table.meta.root_offset..self.table.meta.file_bytes;
        let mut plaintext = self.plaintext(&range, aad::ROOT)?;
        let Some(last) = root.layers.last().and_then(|layer| layer.iter().last()) else {
            return Ok(());
        };

        // The layers come last, so that tombstone's sequence ends the root.
        let mut sequence = Vec::new();
        sequence.put_varint(highest_of_same_size(last.sequence).0);
        plaintext.truncate(plaintext.len() - sequence.len());
        plaintext.put(&sequence);
        self.overwrite(range.start, aad::ROOT, &plaintext)
    }

    fn plaintext(&self, range: &Range<u64>, aad: &[u8]) -> Result<Vec<u8>> {
        let mut unit = self.table.read_to_vec(range)?;
        Ok(self.opener.open(range.start, aad, &mut unit)?.to_vec())
    }

    fn overwrite(&mut self, offset: u64, aad: &[u8], plaintext: &[u8]) -> Result<()> {
        let unit = self.opener.forge(offset, aad, plaintext)?;
        self.copy[offset as usize..][..unit.len()].copy_from_slice(&unit);
        Ok(())
    }
}

/// The bytes of a value file, with the last bit of each value flipped.
pub(crate) fn forge_value_file(meta: &ValueFileMeta, files: &Files) -> Result<Vec<u8>> {
    let file = files.open(meta.key.name())?;
    let opener = meta.key.opener(&file.label)?;
    let mut copy = vec![0; meta.file_bytes as usize];
    file.read(0, &mut copy)?;

    let mut lengths_unit = copy[meta.lengths_offset as usize..].to_vec();
    let lengths = opener.open(meta.lengths_offset, aad::VALUE_LENGTHS, &mut lengths_unit)?;
    let mut lengths = Decoder::new(&lengths);
    let mut offset = HEADER_BYTES as u64;
    while offset < meta.lengths_offset {
        let bytes = lengths.varint().map_err(|fault| file.label.malformed(fault))?;
        let unit = &mut copy[offset as usize..][..bytes as usize];
        let mut value = opener.open(offset, aad::SEPARATED_VALUE, unit)?.to_vec();
        *value.last_mut().expect("it holds at least a hash") ^= 1;
        unit.copy_from_slice(&opener.forge(offset, aad::SEPARATED_VALUE, &value)?);
        offset += bytes;
    }
    Ok(copy)
}

/// The highest sequence whose varint is as long. A varint holds seven bits in each byte.
fn highest_of_same_size(Sequence(sequence): Sequence) -> Sequence {
    let bits = (sequence.max(1).ilog2() + 1).next_multiple_of(7);
    Sequence((1 << bits) - 1)
}
