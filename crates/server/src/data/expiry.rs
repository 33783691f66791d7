//! The index of deadlines, and the sweep that follows it.
//!
//! The engine expires strings and records by itself. The index lists the keys for which there is more to
//! do then: a collection's members must be deleted, and a notification may be wanted.

use bytes::Bytes;

use super::dataset::Dataset;
use super::decoder::Decoder;
use super::events::EventClass;
use super::key::{DATABASE_COUNT, Key};
use crate::abort::Outcome;
use crate::store::{Direction, Fetch, KeyspaceId, Millis, Span, Value};

/// How many keys one sweep handles in each database, so that clients do not wait long for it.
const SWEEP_KEYS: usize = 200;

/// What the keys of a collection's members begin with.
pub(super) fn member_prefix(database: u8, id: u64) -> [u8; 9] {
    let mut prefix = [database; 9];
    prefix[1..].copy_from_slice(&id.to_be_bytes());
    prefix
}

fn index_key(key: &Key, deadline: Millis) -> Bytes {
    [&[key.database][..], &deadline.to_be_bytes(), &key.name].concat().into()
}

impl Dataset {
    /// `id` is that of the key's collection, or zero for a string.
    pub(super) fn index_deadline(
        &mut self,
        key: &Key,
        deadline: Option<Millis>,
        id: u64,
    ) -> Outcome {
        let Some(deadline) = deadline else { return Ok(()) };
        let value = Value::new(id.to_be_bytes().to_vec());
        self.view.put(KeyspaceId::Deadlines, index_key(key, deadline), value)
    }

    pub(super) fn unindex_deadline(&mut self, key: &Key, deadline: Option<Millis>) -> Outcome {
        let Some(deadline) = deadline else { return Ok(()) };
        self.view.delete(KeyspaceId::Deadlines, index_key(key, deadline))
    }

    /// Cleans up after some of the keys that have expired. Returns whether there may be more.
    pub fn sweep(&mut self) -> Outcome<bool> {
        let mut has_more = false;
        let mut database = 0;
        while let Some(next) = self.next_database_with_deadlines(database)? {
            has_more |= self.sweep_database(next)? == SWEEP_KEYS;
            database = next + 1;
        }
        Ok(has_more)
    }

    fn next_database_with_deadlines(&self, first: u8) -> Outcome<Option<u8>> {
        let span = Span::new(vec![first], vec![DATABASE_COUNT]);
        let mut entries =
            self.view.scan(KeyspaceId::Deadlines, span, Direction::Forward, Fetch::Keys);
        Ok(entries.next().transpose()?.map(|(key, _)| key[0]))
    }

    /// Returns how many keys it has handled.
    fn sweep_database(&mut self, database: u8) -> Outcome<usize> {
        let after_now = self.view.now()? + 1;
        let due = Span::new(Bytes::new(), after_now.to_be_bytes().to_vec()).under(&[database]);
        let entries =
            self.view.scan(KeyspaceId::Deadlines, due.clone(), Direction::Forward, Fetch::Values);
        let entries = entries.take(SWEEP_KEYS).collect::<Outcome<Vec<_>>>()?;
        let Some((last, _)) = entries.last() else { return Ok(0) };

        for (index_key, id) in &entries {
            let mut deadline_and_name = Decoder(index_key.slice(1..));
            deadline_and_name.u64()?;
            let key = Key { database, name: deadline_and_name.0 };
            self.clean_up_after(&key, Decoder(id.clone()).u64()?)?;
        }
        let swept = Span::new(due.start, Span::successor(last));
        self.view.delete_keys(
            KeyspaceId::Deadlines,
            swept,
            entries.iter().map(|(key, _)| key.clone()),
        )?;
        Ok(entries.len())
    }

    fn clean_up_after(&mut self, key: &Key, id: u64) -> Outcome {
        let is_collection = id != 0;
        if is_collection {
            let members = Span::with_prefix(&member_prefix(key.database, id));
            self.view.delete_range(KeyspaceId::Members, members)?;
            // If the store's time is ever set back, the record must not return without its members.
            let record_key = key.with_database();
            if !self.view.contains(KeyspaceId::Records, &record_key)? {
                self.view.delete(KeyspaceId::Records, record_key.into())?;
            }
        }

        // The key may have been written again since.
        if !self.exists(key)? {
            self.notify(key, EventClass::Expired, "expired");
        }
        Ok(())
    }
}
