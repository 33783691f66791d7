//! Looks one key up in a table.

use bytes::Bytes;
use sealstone_platform::Result;

use super::buffer::{first_bytes, length};
use super::index::Partition;
use super::key_block::Value;
use super::reader::{Table, TableIndex};
use super::scratch::{Buffers, Scratch};
use crate::cache::Cached;
use crate::types::cursor::LookupKey;
use crate::types::entry_kind::EntryKind;
use crate::types::fetch::Fetch;
use crate::types::sequence::Sequence;

impl Table {
    /// The newest visible entry of a key, where a range tombstone counts as a delete. `None` means
    /// that older tables must be asked.
    #[inline]
    pub fn get(&self, lookup: LookupKey<impl Fetch>) -> Result<Option<EntryKind<Bytes>>> {
        let index = self.index()?;
        // Range tombstones come first, because the filter knows only of keys.
        let deleted_at = self.range_deleted_at(&index, lookup.key, lookup.sequence)?;

        let mut found = None;
        if let Some((partition, block)) = self.block_that_may_hold(&index, lookup)? {
            found = self.get_in_block(&index, &partition, block, lookup, deleted_at)?;
        }
        Ok(found.or(deleted_at.map(|_| EntryKind::Delete)))
    }

    /// Tells the storage of the block that a get would read. Returns false if there is none.
    pub fn prefetch_key(&self, lookup: LookupKey<impl Fetch>) -> Result<bool> {
        let index = self.index()?;
        let Some((partition, block)) = self.block_that_may_hold(&index, lookup)? else {
            return Ok(false);
        };
        self.prefetch_block(&partition.blocks.extent(block).range_to_fetch())?;
        Ok(true)
    }

    /// The last commit that wrote `key` or deleted a range around it. It reads no value.
    pub fn last_write(&self, key: &[u8]) -> Result<Option<Sequence>> {
        let index = self.index()?;
        let deleted_at = self.range_deleted_at(&index, key, Sequence::LATEST)?;
        let lookup = LookupKey::new(key, Sequence::LATEST);
        let Some((partition, block)) = self.block_that_may_hold(&index, lookup)? else {
            return Ok(deleted_at);
        };

        let keys = &mut Scratch::take().keys;
        self.load_key_block(&index, &partition, block, keys)?;
        let written_at = keys.find(key, Sequence::LATEST).map(|position| keys.sequence(position));
        Ok(written_at.max(deleted_at))
    }

    #[inline]
    fn block_that_may_hold(
        &self,
        index: &TableIndex,
        lookup: LookupKey<impl Fetch>,
    ) -> Result<Option<(Cached<Partition>, usize)>> {
        let Some(number) = index.root.partitions.fences.interval(lookup.key) else {
            return Ok(None);
        };
        let partition = self.partition(index, number)?;
        if !partition.filter.may_contain(lookup.hash) {
            return Ok(None);
        }
        Ok(partition.blocks.fences.interval(lookup.key).map(|block| (partition, block)))
    }

    /// `deleted_at` is the sequence of the range tombstone over the key, if there is one.
    fn get_in_block<F: Fetch>(
        &self,
        index: &TableIndex,
        partition: &Partition,
        block: usize,
        lookup: LookupKey<F>,
        deleted_at: Option<Sequence>,
    ) -> Result<Option<EntryKind<Bytes>>> {
        let mut scratch = Scratch::take();
        let Buffers { bytes, keys, decompressed } = &mut *scratch;
        let extent = partition.blocks.extent(block);
        // The ordering check needs the block's fences, once the read is done.
        partition.blocks.fences.prefetch(block);

        let fetched = extent.range_to_fetch();
        let has_values = fetched == extent.whole();
        self.label.check_before_reading(length(&fetched))?;
        let buffer = first_bytes(bytes, length(&fetched));
        self.read_cached(fetched.start, buffer)?;
        let (values, key_unit) = buffer.split_at_mut(buffer.len() - length(&extent.unit));

        let mut search = || {
            self.open_key_block(index, partition, block, key_unit, keys)?;
            let Some(position) = keys.find(lookup.key, lookup.sequence) else { return Ok(None) };
            if deleted_at.is_some_and(|deleted_at| deleted_at > keys.sequence(position)) {
                return Ok(Some(EntryKind::Delete));
            }

            let kind = keys.kind(position).try_map(|()| match keys.value(position) {
                _ if !F::OPENS_VALUE => Ok(Bytes::new()),
                Value::Inline(value) => Ok(Bytes::copy_from_slice(value)),
                Value::Separate(range) if has_values => {
                    let unit =
                        &mut values[(range.start - fetched.start) as usize..][..length(&range)];
                    let value =
                        self.open_value(index, range.start, lookup.key, unit, decompressed)?;
                    Ok(Bytes::copy_from_slice(value))
                }
                Value::Separate(range) => self.load_value(index, &range, lookup.key),
                Value::Pointer(pointer) => self.get_separated(pointer, lookup.key),
            })?;
            Ok(Some(kind))
        };
        self.evict_on_error(fetched.start, search())
    }
}
