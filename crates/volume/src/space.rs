//! Which pages are free. Nothing that the last flush names is written before the next is durable.

use std::io;

use sealstone_crypto::TAG_BYTES;
use sealstone_platform::Result;
use sealstone_trust::codec::{Decoder, Parsed, Sink, ensure};

use crate::BLOCK;
use crate::medium::{Medium, NUMBER_BYTES, PAYLOAD_BYTES, Role, Tag, put_number, take_number};

const ENTRIES_PER_PAGE: usize = (PAYLOAD_BYTES - NUMBER_BYTES - TAG_BYTES - 2) / NUMBER_BYTES;
const MAX_PAGES: u64 = 1 << (8 * NUMBER_BYTES);
/// How many free pages are searched for neighbours.
const SEARCHED_PAGES: usize = 512;

const MAX_SCRAP_PAGES: usize = 64;

/// A page of the free list. Its tag makes it the latest. Place 0 ends the list.
#[derive(Clone, Copy, Default)]
pub struct ListPage(u64, Tag);

pub struct Space {
    /// From here on no page has been used.
    pub end: u64,
    pub list: ListPage,
    /// Free now. The last is taken first.
    pub reusable: Vec<u64>,
    /// Free once the next flush is durable and anchored.
    pub retired: Vec<u64>,
    /// Those of them that the device is then told of.
    pub trimmed: Vec<u64>,
    pub capacity: u64,
}

impl ListPage {
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.0);
        out.put(&self.1);
    }

    pub fn decode(input: &mut Decoder) -> Parsed<Self> {
        Ok(Self(take_number(input)?, *input.array()?))
    }

    /// Its entries and the page after it, or `None` at the end.
    pub fn read(self, medium: &mut Medium) -> Result<Option<(Vec<u64>, Self)>> {
        let parse = |input: &mut Decoder, tag: &Tag| {
            ensure(*tag == self.1, "an old page of its free list was put back")?;
            Ok((input.list(take_number)?, Self::decode(input)?))
        };
        (self.0 > 0).then(|| medium.read_sealed(Role::Free, self.0, parse)).transpose()
    }
}

impl Space {
    pub fn new(medium: &Medium, end: u64, list: ListPage) -> Self {
        let capacity =
            medium.device.capacity().map_or(MAX_PAGES, |bytes| MAX_PAGES.min(bytes / BLOCK));
        Self { end, list, reusable: Vec::new(), retired: Vec::new(), trimmed: Vec::new(), capacity }
    }

    pub fn take(&mut self, medium: &mut Medium) -> Result<u64> {
        while self.reusable.is_empty() && self.load_more(medium)? {}
        match self.reusable.pop() {
            Some(page) => Ok(page),
            None if self.end >= self.capacity => {
                Err(medium.failed("write", &io::ErrorKind::StorageFull.into()))
            }
            None => {
                self.end += 1;
                Ok(self.end - 1)
            }
        }
    }

    /// Adds `count` pages to `pages`: neighbours if some are at hand, since they take one write.
    pub fn take_many(
        &mut self,
        medium: &mut Medium,
        count: usize,
        pages: &mut Vec<u64>,
    ) -> Result<()> {
        let skipped = self.reusable.len().saturating_sub(SEARCHED_PAGES);
        let are_neighbours = |run: &[u64]| run.is_sorted_by(|a, b| *a == b + 1);
        if let Some(at) = self.reusable[skipped..].windows(count).rposition(are_neighbours) {
            pages.extend(self.reusable.drain(skipped + at..skipped + at + count).rev());
            return Ok(());
        }
        // Scraps are left for single pages, as long as they are few.
        let has_only_scraps = self.list.0 == 0 && self.reusable.len() < MAX_SCRAP_PAGES;
        if has_only_scraps && self.end + count as u64 <= self.capacity {
            pages.extend((self.end..).take(count));
            self.end += count as u64;
            return Ok(());
        }
        (0..count).try_for_each(|_| self.take(medium).map(|page| pages.push(page)))
    }

    /// Takes the next page of the list into memory. Returns false at the end.
    pub fn load_more(&mut self, medium: &mut Medium) -> Result<bool> {
        let Some((mut entries, next)) = self.list.read(medium)? else { return Ok(false) };
        self.reusable.append(&mut entries);
        self.retired.push(std::mem::replace(&mut self.list, next).0);
        Ok(true)
    }

    /// Puts all that is in memory on the list. No page may be taken until the flush has ended.
    pub fn store(&mut self, medium: &mut Medium) -> Result<()> {
        let mut holders = Vec::new();
        while holders.len() * ENTRIES_PER_PAGE < self.reusable.len() + self.retired.len() {
            holders.push(self.take(medium)?);
        }
        let mut free =
            [std::mem::take(&mut self.reusable), std::mem::take(&mut self.retired)].concat();
        // So pages are taken in rising order, and the one that is not full is the first to be read.
        free.sort_unstable_by(|a, b| b.cmp(a));
        let mut chunks = free.chunks(ENTRIES_PER_PAGE);
        for page in holders {
            let (entries, mut payload) = (chunks.next().unwrap_or_default(), Vec::new());
            payload.put_varint(entries.len() as u64);
            entries.iter().for_each(|entry| put_number(&mut payload, *entry));
            self.list.encode(&mut payload);
            self.list = ListPage(page, medium.write_sealed(Role::Free, page, payload)?);
        }
        Ok(())
    }

    pub fn discard_trimmed(&mut self, medium: &Medium) {
        self.trimmed.sort_unstable();
        for run in std::mem::take(&mut self.trimmed).chunk_by(|a, b| a + 1 == *b) {
            medium.device.discard(run[0] * BLOCK, run.len() as u64 * BLOCK);
        }
    }
}
