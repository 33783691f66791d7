//! Writes that wait to be committed as one batch. Those since the last savepoint can be undone.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bytes::Bytes;
use sealstone::{Db, Result};

use super::keyspace::KeyspaceId;
use super::span::Span;
use super::span_set::{Insertion, SpanSet};
use super::value::Value;

/// What a write takes in memory beside its key and value. A batch counts less for it.
const WRITE_OVERHEAD_BYTES: usize = 96;

#[derive(Default)]
pub(crate) struct WriteSet {
    keyspaces: [KeyspaceWrites; KeyspaceId::ALL.len()],
    bytes: usize,
    savepoint: Savepoint,
    undo_log: Vec<(KeyspaceId, Undo)>,
}

#[derive(Default)]
pub(super) struct KeyspaceWrites {
    /// These are later than the `deletions`.
    pub entries: BTreeMap<Bytes, Write>,
    /// Where the `deletions` have left nothing of the layers below. A scan jumps over these.
    pub cleared: SpanSet,
    deletions: Vec<Deletion>,
}

pub(super) struct Write {
    /// `None` deletes the key.
    pub value: Option<Value>,
    /// The number of the savepoint after which it was made.
    savepoint: u64,
}

/// How a span is emptied in the store.
pub(super) enum Deletion {
    Range(Span),
    /// These are all the keys that it holds. Every read of the store checks its range deletes, so a few
    /// point deletes are cheaper than one more of those.
    Keys(Vec<Bytes>),
}

#[derive(Default)]
struct Savepoint {
    number: u64,
    bytes: usize,
}

enum Undo {
    Write { key: Bytes, old: Option<Write> },
    Deletion(Insertion),
}

impl WriteSet {
    /// About what it takes in memory, and at least what its batch counts for.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    #[inline]
    pub(super) fn keyspace(&self, id: KeyspaceId) -> &KeyspaceWrites {
        &self.keyspaces[id as usize]
    }

    #[inline]
    pub(super) fn write(&mut self, id: KeyspaceId, key: Bytes, value: Option<Value>) {
        let write = Write { value, savepoint: self.savepoint.number };
        self.bytes += size_of_write(&key, &write);
        let old = match self.keyspaces[id as usize].entries.entry(key.clone()) {
            Entry::Occupied(mut entry) => Some(entry.insert(write)),
            Entry::Vacant(entry) => {
                entry.insert(write);
                None
            }
        };
        self.log_replacement(id, key, old);
    }

    /// Deletes all that `span` holds, which must not be empty.
    pub(super) fn clear(&mut self, id: KeyspaceId, span: Span, deletion: Deletion) {
        let writes = &mut self.keyspaces[id as usize];
        let covered = writes.entries.range::<[u8], _>(span.bounds());
        // A range delete covers earlier deletes too. A list of the keys that are left does not.
        let is_replaced =
            |write: &Write| write.value.is_some() || matches!(deletion, Deletion::Range(_));
        let replaced = Vec::from_iter(
            covered.filter(|(_, write)| is_replaced(write)).map(|(key, _)| key.clone()),
        );

        self.bytes += deletion.bytes();
        writes.deletions.push(deletion);
        self.undo_log.push((id, Undo::Deletion(writes.cleared.insert(span))));
        for key in replaced {
            let old = self.keyspaces[id as usize].entries.remove(&key);
            self.log_replacement(id, key, old);
        }
    }

    /// Only what was there at the savepoint is logged. So a transaction that rewrites one large value
    /// many times holds one copy of it.
    #[inline]
    fn log_replacement(&mut self, id: KeyspaceId, key: Bytes, old: Option<Write>) {
        if let Some(old) = &old {
            self.bytes -= size_of_write(&key, old);
        }
        if old.as_ref().is_none_or(|old| old.savepoint != self.savepoint.number) {
            self.undo_log.push((id, Undo::Write { key, old }));
        }
    }

    /// Keeps the writes so far.
    #[inline]
    pub(super) fn set_savepoint(&mut self) {
        self.undo_log.clear();
        self.savepoint = Savepoint { number: self.savepoint.number + 1, bytes: self.bytes };
    }

    /// Undoes the writes since the last savepoint.
    pub(super) fn roll_back(&mut self) {
        for (id, undo) in self.undo_log.drain(..).rev() {
            let writes = &mut self.keyspaces[id as usize];
            match undo {
                Undo::Write { key, old: Some(old) } => drop(writes.entries.insert(key, old)),
                Undo::Write { key, old: None } => drop(writes.entries.remove(&key)),
                Undo::Deletion(insertion) => {
                    writes.deletions.pop();
                    writes.cleared.undo(insertion);
                }
            }
        }
        self.bytes = self.savepoint.bytes;
    }

    /// Commits the writes with the store's own durability.
    pub fn commit(&self, db: &Db) -> Result<()> {
        let mut batch = db.batch();
        for id in KeyspaceId::ALL {
            let writes = self.keyspace(id);
            if writes.entries.is_empty() && writes.deletions.is_empty() {
                continue;
            }

            let keyspace = id.find_or_create(db)?;
            for deletion in &writes.deletions {
                match deletion {
                    Deletion::Range(span) => {
                        batch.delete_range_in(&keyspace, span.shortest_bounds());
                    }
                    Deletion::Keys(keys) => {
                        for key in keys {
                            batch.delete_in(&keyspace, key);
                        }
                    }
                }
            }
            for (key, write) in &writes.entries {
                match &write.value {
                    Some(value) => {
                        batch.put_with_expiry_in(&keyspace, key, &value.bytes, value.expiry())
                    }
                    None => batch.delete_in(&keyspace, key),
                };
            }
        }
        batch.commit()
    }
}

impl KeyspaceWrites {
    /// Whether any span has been emptied.
    pub fn has_deletions(&self) -> bool {
        !self.deletions.is_empty()
    }

    /// `None` if this layer says nothing about `key`, and `Some(None)` if it deletes it.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<Option<&Value>> {
        match self.entries.get(key) {
            Some(write) => Some(write.value.as_ref()),
            None => self.cleared.contains(key).then_some(None),
        }
    }
}

impl Deletion {
    fn bytes(&self) -> usize {
        let key_bytes: usize = match self {
            Self::Range(span) => span.start.len() + span.end.as_ref().map_or(0, Bytes::len),
            Self::Keys(keys) => keys.iter().map(|key| key.len() + WRITE_OVERHEAD_BYTES).sum(),
        };
        key_bytes + WRITE_OVERHEAD_BYTES
    }
}

#[inline]
fn size_of_write(key: &[u8], write: &Write) -> usize {
    key.len() + write.value.as_ref().map_or(0, |value| value.bytes.len()) + WRITE_OVERHEAD_BYTES
}
