//! Reads a table's range tombstones, from its root or from their blocks.

use std::sync::Arc;

use sealstone_platform::Result;

use super::aad;
use super::buffer::{first_bytes, length};
use super::index::check_tombstones;
use super::merkle::TombstoneTree;
use super::meta::TOO_NEW;
use super::reader::{Table, TableIndex};
use super::scratch::Scratch;
use crate::cache::Cached;
use crate::types::codec::{Decoder, Parsed, ensure};
use crate::types::sequence::Sequence;
use crate::types::span::{KeyBound, Span};
use crate::types::tombstone_layer::{
    TombstoneLayer, covering, covering_in_encoded, decode_layers, join_pages,
};

/// All range tombstones that a table or a run has in some span of keys.
pub(crate) struct TombstonePage {
    pub span: Span,
    pub layers: Arc<[TombstoneLayer]>,
}

impl Table {
    /// The page that holds `key`, which must be inside the table's span.
    pub fn tombstone_page(&self, key: &[u8]) -> Result<TombstonePage> {
        let whole_table = |layers| TombstonePage { span: self.meta.span.clone(), layers };
        if self.meta.counts.range_tombstones == 0 {
            return Ok(whole_table(Arc::default()));
        }
        let index = self.index()?;
        let Some(block) = index.root.tombstone_blocks.block_for(key) else {
            return Ok(whole_table(index.root.layers.clone()));
        };
        let span = index.root.tombstone_blocks.span(block, &self.meta);
        let layers =
            self.parse_cached_block(&index, block, |plain| self.decode_block(plain, &span))?;
        Ok(TombstonePage { span, layers: layers.into() })
    }

    /// Whether a range tombstone that is newer than `since` overlaps one of `spans`, which must
    /// ascend.
    pub fn has_newer_range_tombstone(&self, spans: &[Span], since: Sequence) -> Result<bool> {
        if self.meta.counts.range_tombstones == 0 {
            return Ok(false);
        }
        for span in spans {
            let mut rest = span.intersect(&self.meta.span);
            while !rest.is_empty() {
                let page = self.tombstone_page(&rest.start)?;
                let is_newer =
                    |layer: &TombstoneLayer| layer.inside(&rest).any(|f| f.sequence > since);
                if page.layers.iter().any(is_newer) {
                    return Ok(true);
                }
                let KeyBound::Before(next_start) = page.span.end else { break };
                rest.start = next_start;
            }
        }
        Ok(false)
    }

    /// All of the table's range tombstones, bypassing the block cache. The writer of a table limits
    /// their size.
    pub fn load_tombstones(&self) -> Result<Vec<TombstoneLayer>> {
        let index = self.index()?;
        let mut pages = vec![index.root.layers.to_vec()];
        for block in 0..index.root.tombstone_blocks.block_count() {
            pages.push(self.load_tombstone_block(&index, block)?);
        }
        Ok(join_pages(pages.iter().map(Vec::as_slice), &Span::ALL))
    }

    /// Fails if the table has Merkle trees, and its range tombstones do not hash to their root.
    pub fn check_tombstone_root(&self) -> Result<()> {
        if self.meta.roots.is_some() {
            self.tombstone_tree(&*self.index()?)?;
        }
        Ok(())
    }

    /// The table must have Merkle trees.
    pub(super) fn tombstone_tree(&self, index: &TableIndex) -> Result<Cached<TombstoneTree>> {
        index.tombstone_tree.get(0, || {
            let roots = self.meta.roots.as_ref().expect("the table has Merkle trees");
            let tree = TombstoneTree::checked(&self.load_tombstones()?, roots)
                .map_err(|fault| self.label.malformed(fault))?;
            let cost = tree.memory_bytes();
            Ok((tree, cost))
        })
    }

    /// The sequence of the newest range tombstone over `key` that a reader at `sequence` sees.
    #[inline]
    pub(super) fn range_deleted_at(
        &self,
        index: &TableIndex,
        key: &[u8],
        sequence: Sequence,
    ) -> Result<Option<Sequence>> {
        let Some(block) = index.root.tombstone_blocks.block_for(key) else {
            return Ok(covering(&index.root.layers, key, sequence).map(|found| found.sequence));
        };
        self.parse_cached_block(index, block, |plain| {
            let deleted_at = covering_in_encoded(plain, key, sequence)?.map(|found| found.sequence);
            ensure(deleted_at <= Some(self.meta.counts.newest), TOO_NEW)?;
            Ok(deleted_at)
        })
    }

    pub(super) fn load_tombstone_block(
        &self,
        index: &TableIndex,
        block: usize,
    ) -> Result<Vec<TombstoneLayer>> {
        let blocks = &index.root.tombstone_blocks;
        let range = blocks.range(block);
        let mut unit = self.read_to_vec(&range)?;
        let plain = self.open_unit(index, range.start, aad::TOMBSTONE_BLOCK, &mut unit)?;
        self.decode_block(&plain, &blocks.span(block, &self.meta))
            .map_err(|fault| self.label.malformed(fault))
    }

    /// Reads a block through the block cache, verifies it, and passes it to `parse`.
    fn parse_cached_block<T>(
        &self,
        index: &TableIndex,
        block: usize,
        parse: impl FnOnce(&[u8]) -> Parsed<T>,
    ) -> Result<T> {
        let range = index.root.tombstone_blocks.range(block);
        self.label.check_before_reading(length(&range))?;
        let mut scratch = Scratch::take();
        let unit = first_bytes(&mut scratch.bytes, length(&range));
        self.read_cached(range.start, unit)?;

        let parsed = self
            .open_unit(index, range.start, aad::TOMBSTONE_BLOCK, unit)
            .and_then(|plain| parse(&plain).map_err(|fault| self.label.malformed(fault)));
        self.evict_on_error(range.start, parsed)
    }

    fn decode_block(&self, plain: &[u8], span: &Span) -> Parsed<Vec<TombstoneLayer>> {
        let mut input = Decoder::new(plain);
        let layers = decode_layers(&mut input)?;
        input.finish()?;
        check_tombstones(&layers, span, &self.meta)?;
        Ok(layers)
    }
}
