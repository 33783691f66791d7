//! A list of range tombstones in two allocations, which takes 24 bytes for each beside its keys.

use super::key_order::abbreviate;
use super::range_tombstone::{Fragment, FragmentEnd};
use super::sequence::Sequence;

/// What the list takes for each fragment, besides the keys.
pub(crate) const FRAGMENT_OVERHEAD_BYTES: usize = size_of::<Slot>();

/// Fragments that are not empty, in any order.
#[derive(Clone, Default)]
pub(crate) struct FragmentList {
    /// The start and then the end of each fragment, back to back.
    keys: Vec<u8>,
    pub(super) slots: Vec<Slot>,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// Where the fragment's keys begin.
    pub offset: usize,
    sequence: Sequence,
    start_bytes: u32,
    /// Four bytes of the start, once [`FragmentList::set_abbreviations`] has been called.
    pub abbreviation: u32,
}

impl FragmentList {
    pub fn with_capacity(count: usize, key_bytes: usize) -> Self {
        Self { keys: Vec::with_capacity(key_bytes), slots: Vec::with_capacity(count) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn key_bytes(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Fragment<'_> {
        let slot = self.slots[index];
        let next_offset = self.slots.get(index + 1).map_or(self.keys.len(), |next| next.offset);
        let (start, end) = self.keys[slot.offset..next_offset].split_at(slot.start_bytes as usize);
        Fragment { start, end: FragmentEnd::from_stored_key(end), sequence: slot.sequence }
    }

    pub fn last(&self) -> Option<Fragment<'_>> {
        Some(self.get(self.len().checked_sub(1)?))
    }

    pub fn iter(&self) -> impl Iterator<Item = Fragment<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub fn push(&mut self, Fragment { start, end, sequence }: Fragment) {
        let offset = self.keys.len();
        self.slots.push(Slot {
            offset,
            sequence,
            start_bytes: start.len() as u32,
            abbreviation: 0,
        });
        self.keys.extend_from_slice(start);
        self.keys.extend_from_slice(end.stored_key());
    }

    /// Like [`FragmentList::push`], but a fragment that continues the last one only extends it.
    #[inline]
    pub fn push_or_join(&mut self, fragment: Fragment) {
        let continues = |last: Fragment| {
            last.sequence == fragment.sequence && last.end == FragmentEnd::Before(fragment.start)
        };
        if self.last().is_some_and(continues) {
            self.keys.truncate(self.keys.len() - fragment.start.len());
            self.keys.extend_from_slice(fragment.end.stored_key());
        } else {
            self.push(fragment);
        }
    }

    pub fn shrink_to_fit(&mut self) {
        self.keys.shrink_to_fit();
        self.slots.shrink_to_fit();
    }

    pub fn memory_bytes(&self) -> usize {
        self.keys.capacity() + self.slots.capacity() * size_of::<Slot>()
    }

    /// Every start must have at least `shared_bytes`, which the abbreviations leave out.
    pub(super) fn set_abbreviations(&mut self, shared_bytes: usize) {
        for slot in &mut self.slots {
            let start = &self.keys[slot.offset..][..slot.start_bytes as usize];
            slot.abbreviation = u32::from_be_bytes(abbreviate(&start[shared_bytes..]));
        }
    }
}
