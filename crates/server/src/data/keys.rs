//! What can be done to a key of any type.

use super::collection::Collection;
use super::dataset::Dataset;
use super::key::Key;
use super::record::Kind;
use crate::abort::Outcome;
use crate::store::{KeyspaceId, Millis, Span, Value};

/// What a key holds.
pub(crate) enum Object {
    String(Value),
    Collection(Collection),
}

impl Dataset {
    pub fn object(&self, key: &Key) -> Outcome<Option<Object>> {
        let (keyspace, string_key) = key.string_entry();
        match self.view.get(keyspace, &string_key)? {
            Some(value) => Ok(Some(Object::String(value))),
            None => Ok(Collection::find(self, key)?.map(Object::Collection)),
        }
    }

    /// `None` if the key is absent.
    pub fn kind(&self, key: &Key) -> Outcome<Option<Kind>> {
        if self.holds_string(key)? {
            return Ok(Some(Kind::String));
        }
        Ok(Collection::find(self, key)?.map(|collection| collection.record.kind))
    }

    pub fn exists(&self, key: &Key) -> Outcome<bool> {
        Ok(self.kind(key)?.is_some())
    }

    /// `None` if the key is absent or does not expire.
    pub fn deadline(&self, key: &Key) -> Outcome<Option<Millis>> {
        if self.holds_string(key)? {
            let (keyspace, string_key) = key.string_entry();
            return self.view.deadline(keyspace, &string_key);
        }
        Ok(Collection::find(self, key)?.and_then(|collection| collection.deadline))
    }

    /// A deadline must not have passed. An absent key stays so.
    pub fn set_deadline(&mut self, key: &Key, deadline: Option<Millis>) -> Outcome {
        match self.object(key)? {
            Some(Object::String(value)) => self.update_string(key, Value { deadline, ..value }),
            Some(Object::Collection(mut collection)) => {
                self.unindex_deadline(key, collection.deadline)?;
                self.index_deadline(key, deadline, collection.record.id)?;
                collection.deadline = deadline;
                collection.write_record(self)
            }
            None => Ok(()),
        }
    }

    /// Returns whether the key was there.
    pub fn delete(&mut self, key: &Key) -> Outcome<bool> {
        let holds_string = self.holds_string(key)?;
        if holds_string {
            self.delete_string(key)?;
        }
        let Some(collection) = Collection::find(self, key)? else { return Ok(holds_string) };
        collection.destroy(self)?;
        Ok(true)
    }

    /// Puts a copy of `object` under `target`, with its deadline, in place of what is there.
    pub fn copy(&mut self, object: &Object, target: &Key) -> Outcome {
        match object {
            Object::String(value) => self.set_string(target, value.clone()),
            Object::Collection(collection) => {
                self.delete(target)?;
                collection.copy_to(self, target.clone())
            }
        }
    }

    /// Moves `object` from `source` to another key. Within a database, a collection's members stay put.
    pub fn rename(&mut self, object: Object, source: &Key, target: &Key) -> Outcome {
        match object {
            Object::Collection(mut collection) if source.database == target.database => {
                self.delete(target)?;
                collection.delete_record(self)?;
                collection.key = target.clone();
                collection.write_record(self)
            }
            _ => {
                self.copy(&object, target)?;
                self.delete(source).map(drop)
            }
        }
    }

    /// Deletes all keys of `database`, in constant time.
    pub fn flush(&mut self, database: u8) -> Outcome {
        self.delete_strings(database, &Span::ALL)?;
        for keyspace in [KeyspaceId::Records, KeyspaceId::Members, KeyspaceId::Deadlines] {
            self.view.delete_range(keyspace, Span::with_prefix(&[database]))?;
        }
        self.has_flushed = true;
        Ok(())
    }

    fn holds_string(&self, key: &Key) -> Outcome<bool> {
        let (keyspace, string_key) = key.string_entry();
        self.view.contains(keyspace, &string_key)
    }
}
