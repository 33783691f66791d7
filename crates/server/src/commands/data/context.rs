//! What a data command works with while it runs.

use bytes::Bytes;
use sealstone::{Error, Keyspace};

use crate::resp::Replies;
use crate::state::{Cursors, KeyRange, Modified};

/// What an entry of a page takes, in memory or in its reply, beside its bytes.
pub(super) const ENTRY_OVERHEAD_BYTES: usize = 64;

/// How a command uses the store, which decides whether it needs a transaction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// It reads at most once, so by itself it needs no transaction.
    SingleRead,
    /// It may read several times, and must see one snapshot.
    Read,
    /// It puts values without reading, and replies `OK`. Such commands go into a plain batch.
    BlindPut,
    /// It uses the store only for one [`Context::update`], so by itself it needs no transaction.
    Update,
    /// It writes in any other way.
    Write,
}

/// Why commands have given no replies. A client's own mistake, such as `INCR` on text, is an error
/// reply and no `Abort`.
pub(crate) enum Abort {
    Store(Error),
    /// The replies are over their limit. Nothing was written.
    TooLarge,
    /// A watched key has changed. Nothing was written.
    WatchedKeyChanged,
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

/// Why an update leaves its key as it is.
pub(super) enum NoUpdate {
    /// The client's own mistake, which gets this error reply.
    Mistake(&'static str),
    Abort(Abort),
}

impl From<Error> for NoUpdate {
    fn from(error: Error) -> Self {
        Self::Abort(error.into())
    }
}

pub(super) struct Context<'a> {
    /// For reading. Write through the methods below, so that watchers learn of it.
    pub keyspace: &'a Keyspace,
    pub cursors: &'a Cursors,
    pub replies: &'a mut Replies,
    /// How long `replies.bytes` may get.
    pub max_replies_len: usize,
    pub modified: Vec<Modified>,
}

impl Context<'_> {
    pub fn put(&mut self, key: &Bytes, value: &[u8]) -> Result<(), Abort> {
        self.keyspace.put(key, value)?;
        self.modified.push(Modified::Key(key.clone()));
        Ok(())
    }

    /// Sets `key` to the value that `change` makes of its old one, and replies with the number beside it.
    pub fn update<V: AsRef<[u8]>>(
        &mut self,
        key: &Bytes,
        change: impl FnOnce(Option<&[u8]>) -> Result<(V, i64), NoUpdate>,
    ) -> Result<(), Abort> {
        let mut reply = 0;
        let updated = self.keyspace.try_update(key, |old| {
            let (value, number) = change(old)?;
            reply = number;
            Ok(Some(value))
        });
        match updated {
            Ok(_) => {
                self.modified.push(Modified::Key(key.clone()));
                self.replies.integer(reply);
            }
            Err(NoUpdate::Mistake(message)) => self.replies.error(message),
            Err(NoUpdate::Abort(abort)) => return Err(abort),
        }
        Ok(())
    }

    pub fn delete(&mut self, key: &Bytes) -> Result<(), Abort> {
        self.keyspace.delete(key)?;
        self.modified.push(Modified::Key(key.clone()));
        Ok(())
    }

    pub fn delete_range(&mut self, range: &KeyRange) -> Result<(), Abort> {
        self.keyspace.delete_range(range.clone())?;
        self.modified.push(Modified::Range(range.clone()));
        Ok(())
    }

    /// Replies with a bulk string, if it fits, or with null.
    #[inline]
    pub fn reply_value(&mut self, value: Option<&[u8]>) -> Result<(), Abort> {
        match value {
            Some(bytes) if bytes.len() > self.remaining_bytes() => return Err(Abort::TooLarge),
            Some(bytes) => self.replies.bulk(bytes),
            None => self.replies.null(),
        }
        Ok(())
    }

    /// Counts other memory that the command holds against the limit on replies. The command must have
    /// checked it against [`Context::remaining_bytes`] before it wrote.
    pub fn charge(&mut self, bytes: usize) {
        self.max_replies_len -= bytes;
    }

    /// How much the replies may still grow.
    #[inline]
    pub fn remaining_bytes(&self) -> usize {
        self.max_replies_len.saturating_sub(self.replies.bytes.len())
    }
}
