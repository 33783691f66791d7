//! A stream's consumer groups: their consumers, and the entries that those have yet to acknowledge.
//!
//! A group and a consumer each get a number, under which their own entries are kept. A pending entry is
//! listed twice: for its group, and for its consumer.

use std::ops::RangeInclusive;

use bytes::{BufMut, Bytes};

use super::dataset::Dataset;
use super::decoder::{Decoder, undecodable};
use super::stream::{Stream, span_of_ids};
use super::stream_id::StreamId;
use crate::abort::Outcome;
use crate::store::{Direction, Fetch, Millis, Span};

const GROUP_TAG: u8 = b'g';
/// What belongs to a group is under this and its number, and then one of the next three.
const CONTENT_TAG: u8 = b'h';
const CONSUMER_TAG: u8 = b'c';
const PENDING_TAG: u8 = b'p';
const OWNED_TAG: u8 = b'o';
/// Stands for a number or a time that is not known.
const NONE: u64 = u64::MAX;
const REMOVAL_PAGE_IDS: usize = 1024;

/// After a change, call [`Stream::save_group`].
pub(crate) struct Group {
    pub name: Bytes,
    number: u64,
    pub last_id: StreamId,
    /// How many of all the entries that the stream has had are up to `last_id`.
    pub read_count: Option<u64>,
    pub pending_count: u64,
    pub consumer_count: u64,
}

/// After a change, call [`Stream::save_consumer`].
pub(crate) struct Consumer {
    pub name: Bytes,
    number: u64,
    /// When it last tried to read or claim.
    pub seen_at: Millis,
    /// When it last got an entry.
    pub active_at: Option<Millis>,
    pub pending_count: u64,
}

/// An entry that has been delivered, and not acknowledged.
pub(crate) struct Delivery {
    pub id: StreamId,
    pub consumer: Bytes,
    pub time: Millis,
    pub count: u64,
}

fn optional(number: u64) -> Option<u64> {
    (number != NONE).then_some(number)
}

impl Group {
    fn decode(name: Bytes, value: Bytes) -> Outcome<Self> {
        let mut input = Decoder(value);
        Ok(Self {
            name,
            number: input.u64()?,
            last_id: StreamId(input.u128()?),
            read_count: optional(input.u64()?),
            pending_count: input.u64()?,
            consumer_count: input.u64()?,
        })
    }

    fn key(&self, tag: u8, rest: &[u8]) -> Vec<u8> {
        [&[CONTENT_TAG][..], &self.number.to_be_bytes(), &[tag], rest].concat()
    }

    fn owned_prefix(&self, consumer: &Consumer) -> Vec<u8> {
        self.key(OWNED_TAG, &consumer.number.to_be_bytes())
    }

    fn owned_key(&self, consumer: &Consumer, id: StreamId) -> Vec<u8> {
        [&self.owned_prefix(consumer)[..], &id.to_bytes()].concat()
    }
}

impl Consumer {
    fn decode(name: Bytes, value: Bytes) -> Outcome<Self> {
        let mut input = Decoder(value);
        Ok(Self {
            name,
            number: input.u64()?,
            seen_at: input.u64()?,
            active_at: optional(input.u64()?),
            pending_count: input.u64()?,
        })
    }
}

impl Delivery {
    /// In milliseconds.
    pub fn idle_time(&self, now: Millis) -> i64 {
        now.saturating_sub(self.time) as i64
    }

    fn decode(id: StreamId, value: Bytes) -> Outcome<Self> {
        let mut input = Decoder(value);
        Ok(Self { id, time: input.u64()?, count: input.u64()?, consumer: input.0 })
    }
}

/// Groups.
impl Stream {
    pub fn group(&self, data: &Dataset, name: &Bytes) -> Outcome<Option<Group>> {
        let value = self.0.get(data, &[&[GROUP_TAG], &name[..]].concat())?;
        value.map(|value| Group::decode(name.clone(), value)).transpose()
    }

    pub fn groups<'a>(&self, data: &'a Dataset) -> impl Iterator<Item = Outcome<Group>> + use<'a> {
        self.under(data, vec![GROUP_TAG], &Span::ALL, Direction::Forward)
            .map(|entry| entry.and_then(|(name, value)| Group::decode(name, value)))
    }

    /// The caller saves both the group and the stream.
    pub fn new_group(&mut self, name: Bytes, last_id: StreamId, read_count: Option<u64>) -> Group {
        let number = self.0.next_revision();
        Group { name, number, last_id, read_count, pending_count: 0, consumer_count: 0 }
    }

    pub fn save_group(&mut self, data: &mut Dataset, group: &Group) -> Outcome {
        let mut value = Vec::new();
        value.put_u64(group.number);
        value.put_u128(group.last_id.0);
        value.put_u64(group.read_count.unwrap_or(NONE));
        value.put_u64(group.pending_count);
        value.put_u64(group.consumer_count);
        self.0.put(data, &[&[GROUP_TAG], &group.name[..]].concat(), value)
    }

    pub fn destroy_group(&self, data: &mut Dataset, group: Group) -> Outcome {
        let content = [&[CONTENT_TAG][..], &group.number.to_be_bytes()].concat();
        self.0.delete_range(data, &Span::with_prefix(&content))?;
        self.0.delete(data, &[&[GROUP_TAG], &group.name[..]].concat())
    }

    /// The entries whose keys are `prefix` and then something in `span`, without the prefix.
    fn under<'a>(
        &self,
        data: &'a Dataset,
        prefix: Vec<u8>,
        span: &Span,
        direction: Direction,
    ) -> impl Iterator<Item = Outcome<(Bytes, Bytes)>> + use<'a> {
        let entries = self.0.scan(data, &span.under(&prefix), direction, Fetch::Values);
        entries.map(move |entry| entry.map(|(key, value)| (key.slice(prefix.len()..), value)))
    }
}

/// Consumers.
impl Stream {
    pub fn consumer(
        &self,
        data: &Dataset,
        group: &Group,
        name: &Bytes,
    ) -> Outcome<Option<Consumer>> {
        let value = self.0.get(data, &group.key(CONSUMER_TAG, name))?;
        value.map(|value| Consumer::decode(name.clone(), value)).transpose()
    }

    pub fn consumers<'a>(
        &self,
        data: &'a Dataset,
        group: &Group,
    ) -> impl Iterator<Item = Outcome<Consumer>> + use<'a> {
        self.under(data, group.key(CONSUMER_TAG, &[]), &Span::ALL, Direction::Forward)
            .map(|entry| entry.and_then(|(name, value)| Consumer::decode(name, value)))
    }

    /// Saves the consumer, the group and the stream.
    pub fn create_consumer(
        &mut self,
        data: &mut Dataset,
        group: &mut Group,
        name: Bytes,
    ) -> Outcome<Consumer> {
        let number = self.0.next_revision();
        let seen_at = data.view.wall_time();
        let consumer = Consumer { name, number, seen_at, active_at: None, pending_count: 0 };
        group.consumer_count += 1;
        self.save_consumer(data, group, &consumer)?;
        self.save_group(data, group)?;
        self.0.save(data, "xgroup-createconsumer")?;
        Ok(consumer)
    }

    pub fn save_consumer(
        &mut self,
        data: &mut Dataset,
        group: &Group,
        consumer: &Consumer,
    ) -> Outcome {
        let mut value = Vec::new();
        value.put_u64(consumer.number);
        value.put_u64(consumer.seen_at);
        value.put_u64(consumer.active_at.unwrap_or(NONE));
        value.put_u64(consumer.pending_count);
        self.0.put(data, &group.key(CONSUMER_TAG, &consumer.name), value)
    }

    /// Its pending entries go with it.
    pub fn delete_consumer(
        &self,
        data: &mut Dataset,
        group: &mut Group,
        consumer: &Consumer,
    ) -> Outcome {
        let mut next_id = Some(StreamId::MIN);
        while let Some(first) = next_id {
            let owned = self.owned_ids(data, group, consumer, first..=StreamId::MAX);
            let page = owned.take(REMOVAL_PAGE_IDS).collect::<Outcome<Vec<_>>>()?;
            for id in &page {
                self.0.delete(data, &group.key(PENDING_TAG, &id.to_bytes()))?;
            }
            next_id = page.last().and_then(|last| last.next());
        }

        group.pending_count = group.pending_count.saturating_sub(consumer.pending_count);
        group.consumer_count = group.consumer_count.saturating_sub(1);
        self.0.delete_range(data, &Span::with_prefix(&group.owned_prefix(consumer)))?;
        self.0.delete(data, &group.key(CONSUMER_TAG, &consumer.name))
    }
}

/// Pending entries.
impl Stream {
    pub fn delivery(
        &self,
        data: &Dataset,
        group: &Group,
        id: StreamId,
    ) -> Outcome<Option<Delivery>> {
        let value = self.0.get(data, &group.key(PENDING_TAG, &id.to_bytes()))?;
        value.map(|value| Delivery::decode(id, value)).transpose()
    }

    pub fn deliveries<'a>(
        &self,
        data: &'a Dataset,
        group: &Group,
        ids: RangeInclusive<StreamId>,
        direction: Direction,
    ) -> impl Iterator<Item = Outcome<Delivery>> + use<'a> {
        self.under(data, group.key(PENDING_TAG, &[]), &span_of_ids(&ids), direction).map(|entry| {
            let (id, value) = entry?;
            Delivery::decode(StreamId(Decoder(id).u128()?), value)
        })
    }

    /// The pending entries of one consumer.
    pub fn deliveries_to<'a>(
        &'a self,
        data: &'a Dataset,
        group: &'a Group,
        consumer: &Consumer,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = Outcome<Delivery>> + use<'a> {
        self.owned_ids(data, group, consumer, ids)
            .map(move |id| self.delivery(data, group, id?)?.ok_or_else(undecodable))
    }

    /// Makes the entry pending for the consumer that `delivery` names, and for no other.
    pub fn deliver(
        &mut self,
        data: &mut Dataset,
        group: &mut Group,
        delivery: &Delivery,
    ) -> Outcome {
        self.acknowledge(data, group, delivery.id)?;

        let mut value = Vec::new();
        value.put_u64(delivery.time);
        value.put_u64(delivery.count);
        value.put_slice(&delivery.consumer);
        self.0.put(data, &group.key(PENDING_TAG, &delivery.id.to_bytes()), value)?;
        group.pending_count += 1;

        let mut owner = self.consumer(data, group, &delivery.consumer)?.ok_or_else(undecodable)?;
        self.0.put(data, &group.owned_key(&owner, delivery.id), Bytes::new())?;
        owner.pending_count += 1;
        self.save_consumer(data, group, &owner)
    }

    /// Returns whether the entry was pending.
    pub fn acknowledge(
        &mut self,
        data: &mut Dataset,
        group: &mut Group,
        id: StreamId,
    ) -> Outcome<bool> {
        let Some(delivery) = self.delivery(data, group, id)? else { return Ok(false) };
        self.0.delete(data, &group.key(PENDING_TAG, &id.to_bytes()))?;
        group.pending_count = group.pending_count.saturating_sub(1);

        let mut owner = self.consumer(data, group, &delivery.consumer)?.ok_or_else(undecodable)?;
        self.0.delete(data, &group.owned_key(&owner, id))?;
        owner.pending_count = owner.pending_count.saturating_sub(1);
        self.save_consumer(data, group, &owner)?;
        Ok(true)
    }

    fn owned_ids<'a>(
        &self,
        data: &'a Dataset,
        group: &Group,
        consumer: &Consumer,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = Outcome<StreamId>> + use<'a> {
        self.under(data, group.owned_prefix(consumer), &span_of_ids(&ids), Direction::Forward)
            .map(|entry| Ok(StreamId(Decoder(entry?.0).u128()?)))
    }
}
