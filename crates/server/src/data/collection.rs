//! A hash, list, set, sorted set or stream: its record, and the entries under its id.

use bytes::Bytes;

use super::dataset::Dataset;
use super::decoder::Decoder;
use super::events::EventClass;
use super::expiry::member_prefix;
use super::key::Key;
use super::record::{Kind, Record};
use crate::abort::{Abort, Outcome};
use crate::store::{Direction, Fetch, KeyspaceId, Millis, Span, Value};

pub(super) const WRONG_TYPE: Abort =
    Abort::mistake("WRONGTYPE Operation against a key holding the wrong kind of value");

/// The entry that holds the last id that a collection has been given. No database has this number.
const LAST_ID_KEY: &[u8] = &[u8::MAX];
const COPY_PAGE_ENTRIES: usize = 256;

/// Its methods take the part of a member's key that follows the id. After a change, call
/// [`Collection::save`].
#[derive(Clone)]
pub(crate) struct Collection {
    pub key: Key,
    pub record: Record,
    pub(super) deadline: Option<Millis>,
    has_record: bool,
}

impl Collection {
    /// An empty one. The key must be absent by the time that it is saved.
    pub fn new(key: Key, kind: Kind) -> Self {
        Self { key, record: Record::new(kind), deadline: None, has_record: false }
    }

    /// The collection under `key`, or an empty one if the key is absent.
    pub fn open(data: &Dataset, key: Key, kind: Kind) -> Outcome<Self> {
        let (keyspace, string_key) = key.string_entry();
        if data.view.contains(keyspace, &string_key)? {
            return Err(WRONG_TYPE);
        }
        match Self::find(data, &key)? {
            Some(found) if found.record.kind == kind => Ok(found),
            Some(_) => Err(WRONG_TYPE),
            None => Ok(Self::new(key, kind)),
        }
    }

    /// The collection under `key`, of any kind, even if a string hides it.
    #[inline]
    pub(super) fn find(data: &Dataset, key: &Key) -> Outcome<Option<Self>> {
        let Some(value) = data.view.get(KeyspaceId::Records, &key.with_database())? else {
            return Ok(None);
        };
        let record = Record::decode(value.bytes)?;
        Ok(Some(Self { key: key.clone(), record, deadline: value.deadline, has_record: true }))
    }

    pub fn exists(&self) -> bool {
        self.has_record
    }

    pub fn len(&self) -> usize {
        self.record.len as usize
    }

    /// About what its record and its committed members take in the store.
    pub fn stored_bytes(&self, data: &Dataset) -> Outcome<u64> {
        let members =
            data.view.estimate(KeyspaceId::Members, &Span::with_prefix(&self.prefix()))?;
        Ok(self.record.encode().len() as u64 + members.map_or(0, |estimate| estimate.bytes))
    }

    /// Writes the record, and logs the event of the command. Only a stream outlasts its last member.
    pub fn save(&mut self, data: &mut Dataset, event: &'static str) -> Outcome {
        let class = EventClass::Of(self.record.kind);
        if self.record.len == 0 && self.record.kind != Kind::Stream {
            self.delete_record(data)?;
            data.notify(&self.key, class, event);
            data.notify(&self.key, EventClass::Generic, "del");
            return Ok(());
        }
        self.write_record(data)?;
        data.notify(&self.key, class, event);
        Ok(())
    }

    /// Deletes all members, and logs the event of the command.
    pub fn clear(&mut self, data: &mut Dataset, event: &'static str) -> Outcome {
        self.delete_range(data, &Span::ALL)?;
        self.record.len = 0;
        self.save(data, event)
    }

    pub(super) fn write_record(&mut self, data: &mut Dataset) -> Outcome {
        self.assign_id(data)?;
        self.next_revision();
        let value = Value { bytes: self.record.encode().into(), deadline: self.deadline };
        data.view.put(KeyspaceId::Records, self.key.with_database().into(), value)?;
        if !self.has_record {
            self.has_record = true;
            data.index_deadline(&self.key, self.deadline, self.record.id)?;
            data.notify(&self.key, EventClass::New, "new");
        }
        Ok(())
    }

    /// Leaves the members as they are.
    pub(super) fn delete_record(&mut self, data: &mut Dataset) -> Outcome {
        self.has_record = false;
        data.unindex_deadline(&self.key, self.deadline)?;
        data.view.delete(KeyspaceId::Records, self.key.with_database().into())
    }

    /// Deletes the record and the members.
    pub(super) fn destroy(mut self, data: &mut Dataset) -> Outcome {
        self.delete_range(data, &Span::ALL)?;
        self.delete_record(data)
    }

    /// Copies the record and the members to `key`, which must be absent.
    pub(super) fn copy_to(&self, data: &mut Dataset, key: Key) -> Outcome {
        let record = Record { id: 0, ..self.record.clone() };
        let mut copy = Self { key, record, deadline: self.deadline, has_record: false };
        let mut rest = Span::ALL;
        loop {
            let entries = self.scan(data, &rest, Direction::Forward, Fetch::Values);
            let page = entries.take(COPY_PAGE_ENTRIES).collect::<Outcome<Vec<_>>>()?;
            let Some((last, _)) = page.last() else { return copy.write_record(data) };
            rest.start = Span::successor(last);
            for (suffix, value) in page {
                copy.put(data, &suffix, value)?;
            }
        }
    }

    /// A number that this collection has not given out before.
    pub(super) fn next_revision(&mut self) -> u64 {
        self.record.revision = self.record.revision.wrapping_add(1);
        self.record.revision
    }

    pub(super) fn get(&self, data: &Dataset, suffix: &[u8]) -> Outcome<Option<Bytes>> {
        if self.record.id == 0 {
            return Ok(None);
        }
        data.view.get_bytes(KeyspaceId::Members, &self.member_key(suffix))
    }

    pub(super) fn scan<'a>(
        &self,
        data: &'a Dataset,
        suffixes: &Span,
        direction: Direction,
        fetch: Fetch,
    ) -> impl Iterator<Item = Outcome<(Bytes, Bytes)>> + use<'a> {
        let prefix = self.prefix();
        let span = if self.record.id == 0 { Span::EMPTY } else { suffixes.under(&prefix) };
        data.view.scan(KeyspaceId::Members, span, direction, fetch).map(move |entry| {
            let (mut key, value) = entry?;
            bytes::Buf::advance(&mut key, prefix.len());
            Ok((key, value))
        })
    }

    pub(super) fn put(
        &mut self,
        data: &mut Dataset,
        suffix: &[u8],
        value: impl Into<Bytes>,
    ) -> Outcome {
        self.assign_id(data)?;
        data.view.put(KeyspaceId::Members, self.member_key(suffix).into(), Value::new(value))
    }

    pub(super) fn delete(&self, data: &mut Dataset, suffix: &[u8]) -> Outcome {
        data.view.delete(KeyspaceId::Members, self.member_key(suffix).into())
    }

    pub(super) fn delete_range(&self, data: &mut Dataset, suffixes: &Span) -> Outcome {
        data.view.delete_range(KeyspaceId::Members, suffixes.under(&self.prefix()))
    }

    /// Like [`Collection::delete_range`], for a caller that knows `all` that `suffixes` holds.
    pub(super) fn delete_all(
        &self,
        data: &mut Dataset,
        suffixes: &Span,
        all: impl Iterator<Item = impl AsRef<[u8]>>,
    ) -> Outcome {
        let keys = all.map(|suffix| self.member_key(suffix.as_ref()).into());
        data.view.delete_keys(KeyspaceId::Members, suffixes.under(&self.prefix()), keys)
    }

    fn assign_id(&mut self, data: &mut Dataset) -> Outcome {
        if self.record.id != 0 {
            return Ok(());
        }
        let last_id = match data.view.get_bytes(KeyspaceId::Members, LAST_ID_KEY)? {
            Some(bytes) => Decoder(bytes).u64()?,
            None => 0,
        };
        self.record.id = last_id + 1;
        let value = Value::new(self.record.id.to_be_bytes().to_vec());
        data.view.put(KeyspaceId::Members, Bytes::from_static(LAST_ID_KEY), value)
    }

    fn prefix(&self) -> [u8; 9] {
        member_prefix(self.key.database, self.record.id)
    }

    fn member_key(&self, suffix: &[u8]) -> Vec<u8> {
        [&self.prefix(), suffix].concat()
    }
}
