//! Reads and writes the keys that hold strings.

use bytes::Bytes;

use super::collection::{Collection, WRONG_TYPE};
use super::dataset::Dataset;
use super::events::EventClass;
use super::key::{Key, StringArea};
use crate::abort::Outcome;
use crate::store::{Direction, Fetch, KeyspaceId, LAST_DEADLINE, Millis, Span, Value};

impl Dataset {
    /// The string under `key` with its deadline, for a command that changes it.
    pub fn string(&self, key: &Key) -> Outcome<Option<Value>> {
        let (keyspace, string_key) = key.string_entry();
        let value = self.view.get(keyspace, &string_key)?;
        self.refuse_collection(key, value)
    }

    #[inline]
    pub fn string_bytes(&self, key: &Key) -> Outcome<Option<Bytes>> {
        self.refuse_collection(key, self.bytes_if_string(key)?)
    }

    /// `None` also for a key of another type.
    #[inline]
    pub fn bytes_if_string(&self, key: &Key) -> Outcome<Option<Bytes>> {
        let (keyspace, string_key) = key.string_entry();
        self.view.get_bytes(keyspace, &string_key)
    }

    /// A hint that these keys are about to be read.
    pub fn prefetch_strings(&self, database: u8, names: &[impl AsRef<[u8]>]) {
        if names.is_empty() {
            return;
        }
        let area = StringArea::of(database);
        self.view.prefetch(
            area.keyspace,
            &Vec::from_iter(names.iter().map(|name| area.stored_key(name.as_ref()))),
        );
    }

    /// The deadline of a string that is written without one.
    #[inline]
    pub fn default_deadline(&self, key: &Key) -> Outcome<Option<Millis>> {
        if key.database != 0 {
            return Ok(None);
        }
        let Some(ttl) = self.view.db()?.default_keyspace().options()?.default_ttl else {
            return Ok(None);
        };
        Ok(Some(LAST_DEADLINE.min(self.view.now()? + ttl.as_millis() as Millis)))
    }

    /// Replaces whatever `key` holds.
    #[inline]
    pub fn set_string(&mut self, key: &Key, value: Value) -> Outcome {
        if let Some(collection) = Collection::find(self, key)? {
            collection.destroy(self)?;
        }
        self.update_string(key, value)
    }

    /// Like [`Dataset::set_string`], for a key that is known to hold a string or nothing.
    #[inline]
    pub fn update_string(&mut self, key: &Key, value: Value) -> Outcome {
        let (keyspace, string_key) = key.string_entry();
        if self.filter.wants(EventClass::New) && !self.view.contains(keyspace, &string_key)? {
            self.notify(key, EventClass::New, "new");
        }
        if value.deadline.is_some() {
            // Without a clock, this refuses the one command, and not the whole commit that it would join.
            self.view.now()?;
        }
        self.reindex_string(key, value.deadline)?;
        self.view.put(keyspace, string_key.into_owned().into(), value)
    }

    pub(super) fn delete_string(&mut self, key: &Key) -> Outcome {
        self.reindex_string(key, None)?;
        let (keyspace, string_key) = key.string_entry();
        self.view.delete(keyspace, string_key.into_owned().into())
    }

    /// The strings whose keys are in `names`.
    pub fn scan_strings<'a>(
        &'a self,
        database: u8,
        names: &Span,
        direction: Direction,
        fetch: Fetch,
    ) -> impl Iterator<Item = Outcome<(Bytes, Bytes)>> + use<'a> {
        let area = StringArea::of(database);
        let entries = self.view.scan(area.keyspace, area.span(names), direction, fetch);
        entries.map(move |entry| entry.map(|(key, value)| (area.name(&key), value)))
    }

    pub fn delete_strings(&mut self, database: u8, names: &Span) -> Outcome {
        let area = StringArea::of(database);
        self.view.delete_range(area.keyspace, area.span(names))
    }

    #[inline]
    fn refuse_collection<T>(&self, key: &Key, string: Option<T>) -> Outcome<Option<T>> {
        if string.is_none() && self.view.contains(KeyspaceId::Records, &key.with_database())? {
            return Err(WRONG_TYPE);
        }
        Ok(string)
    }

    /// A string's deadline is indexed only for the sake of the notification.
    #[inline]
    fn reindex_string(&mut self, key: &Key, deadline: Option<Millis>) -> Outcome {
        if !self.filter.wants(EventClass::Expired) {
            return Ok(());
        }
        let (keyspace, string_key) = key.string_entry();
        self.unindex_deadline(key, self.view.deadline(keyspace, &string_key)?)?;
        self.index_deadline(key, deadline, 0)
    }
}
