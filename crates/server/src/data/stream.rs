//! A stream's entries. `stream_group.rs` has its consumer groups.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::collection::Collection;
use super::dataset::Dataset;
use super::decoder::{Decoder, put_with_length};
use super::key::Key;
use super::record::{Kind, StreamState};
use super::stream_id::StreamId;
use crate::abort::Outcome;
use crate::store::{Direction, Fetch, Span};

const TAG: u8 = b'e';
/// A trim remembers no more ids than this. More entries go by a range delete anyway.
const MAX_LISTED_IDS: usize = 1024;

pub(crate) struct Stream(pub Collection);

pub(crate) struct StreamEntry {
    pub id: StreamId,
    encoded: Bytes,
}

/// Which entries stay.
#[derive(Clone, Copy)]
pub(crate) enum Trim {
    MaxLen(usize),
    MinId(StreamId),
}

fn entry_key(id: StreamId) -> Vec<u8> {
    [&[TAG][..], &id.to_bytes()].concat()
}

pub(super) fn span_of_ids(ids: &RangeInclusive<StreamId>) -> Span {
    Span::inclusive(&ids.start().to_bytes(), &ids.end().to_bytes())
}

impl StreamEntry {
    /// Its fields and their values, in turn.
    pub fn fields(&self) -> Outcome<Vec<Bytes>> {
        let mut input = Decoder(self.encoded.clone());
        let mut fields = Vec::new();
        while !input.0.is_empty() {
            fields.push(input.bytes_with_length()?);
        }
        Ok(fields)
    }
}

impl Stream {
    pub const ALL_IDS: RangeInclusive<StreamId> = StreamId::MIN..=StreamId::MAX;

    pub fn open(data: &Dataset, key: Key) -> Outcome<Self> {
        Collection::open(data, key, Kind::Stream).map(Self)
    }

    pub fn state(&self) -> &StreamState {
        &self.0.record.stream
    }

    pub fn get(&self, data: &Dataset, id: StreamId) -> Outcome<Option<StreamEntry>> {
        Ok(self.0.get(data, &entry_key(id))?.map(|encoded| StreamEntry { id, encoded }))
    }

    pub fn entries<'a>(
        &self,
        data: &'a Dataset,
        ids: RangeInclusive<StreamId>,
        direction: Direction,
    ) -> impl Iterator<Item = Outcome<StreamEntry>> + use<'a> {
        self.scan(data, ids, direction, Fetch::Values)
    }

    /// The id of the entry at which a read in `direction` begins.
    pub fn outermost_id(&self, data: &Dataset, direction: Direction) -> Outcome<Option<StreamId>> {
        let entry = self.scan(data, Self::ALL_IDS, direction, Fetch::Keys).next().transpose()?;
        Ok(entry.map(|entry| entry.id))
    }

    /// `id` must be after the stream's last.
    pub fn append(&mut self, data: &mut Dataset, id: StreamId, fields: &[Bytes]) -> Outcome {
        let mut encoded = Vec::new();
        for field in fields {
            put_with_length(&mut encoded, field);
        }
        self.0.put(data, &entry_key(id), encoded)?;

        let record = &mut self.0.record;
        record.len += 1;
        record.stream.last_id = id;
        record.stream.added_count += 1;
        Ok(())
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, data: &mut Dataset, id: StreamId) -> Outcome<bool> {
        if self.get(data, id)?.is_none() {
            return Ok(false);
        }
        self.0.delete(data, &entry_key(id))?;
        let record = &mut self.0.record;
        record.len = record.len.saturating_sub(1);
        record.stream.max_deleted_id = record.stream.max_deleted_id.max(id);
        Ok(true)
    }

    /// Removes up to `max_count` of the oldest entries. Returns how many.
    pub fn trim(&mut self, data: &mut Dataset, trim: Trim, max_count: usize) -> Outcome<usize> {
        let (last_id, excess) = match trim {
            Trim::MaxLen(max_len) => (Some(StreamId::MAX), self.0.len().saturating_sub(max_len)),
            Trim::MinId(min_id) => (min_id.previous(), self.0.len()),
        };
        let Some(mut last_id) = last_id.filter(|_| excess > 0) else { return Ok(0) };

        let mut count = excess.min(max_count);
        if last_id == StreamId::MAX && count == self.0.len() {
            self.0.delete_range(data, &Span::with_prefix(&[TAG]))?;
            self.0.record.len = 0;
            return Ok(count);
        }

        let oldest =
            self.scan(data, StreamId::MIN..=last_id, Direction::Forward, Fetch::Keys).take(count);
        let mut listed_ids = Vec::new();
        count = 0;
        for entry in oldest {
            last_id = entry?.id;
            count += 1;
            if count <= MAX_LISTED_IDS {
                listed_ids.push(last_id);
            }
        }
        let span = span_of_ids(&(StreamId::MIN..=last_id)).under(&[TAG]);
        self.0.delete_all(data, &span, listed_ids.into_iter().map(entry_key))?;
        self.0.record.len -= count as u64;
        Ok(count)
    }

    fn scan<'a>(
        &self,
        data: &'a Dataset,
        ids: RangeInclusive<StreamId>,
        direction: Direction,
        fetch: Fetch,
    ) -> impl Iterator<Item = Outcome<StreamEntry>> + use<'a> {
        self.0.scan(data, &span_of_ids(&ids).under(&[TAG]), direction, fetch).map(|entry| {
            let (key, encoded) = entry?;
            Ok(StreamEntry { id: StreamId(Decoder(key.slice(1..)).u128()?), encoded })
        })
    }
}
