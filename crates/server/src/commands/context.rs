//! What a command on keys works with while it runs.

use std::time::Duration;

use bytes::Bytes;

use super::arguments::timeout_in_seconds;
use crate::abort::{Outcome, mistake};
use crate::clients::{Block, WakeOn};
use crate::data::{Collection, Dataset, EventClass, Key, Kind};
use crate::resp::Replies;
use crate::state::{Cursors, User};

pub(crate) struct Context<'a> {
    pub data: &'a mut Dataset,
    pub replies: &'a mut Replies,
    pub cursors: &'a Cursors,
    pub user: &'a User,
    /// The selected database. `SELECT` changes it.
    pub database: u8,
    /// The command's name, for its errors.
    pub name: &'static str,
    /// False inside a transaction or a script.
    pub may_block: bool,
    /// A command that sets this must have written nothing, and added no reply.
    pub block: Option<Block>,
}

impl<'a> Context<'a> {
    /// One in which no command blocks.
    #[inline]
    pub fn new(
        data: &'a mut Dataset,
        replies: &'a mut Replies,
        cursors: &'a Cursors,
        user: &'a User,
        database: u8,
        name: &'static str,
    ) -> Self {
        Self { data, replies, cursors, user, database, name, may_block: false, block: None }
    }

    #[inline]
    pub fn key(&self, name: &Bytes) -> Key {
        Key { database: self.database, name: name.clone() }
    }

    /// The collection under `name`, or an empty one if the key is absent.
    pub fn open(&self, name: &Bytes, kind: Kind) -> Outcome<Collection> {
        Collection::open(self.data, self.key(name), kind)
    }

    /// The first of the keys that is there.
    pub fn first_present(&self, names: &[Bytes], kind: Kind) -> Outcome<Option<Collection>> {
        for name in names {
            let collection = self.open(name, kind)?;
            if collection.exists() {
                return Ok(Some(collection));
            }
        }
        Ok(None)
    }

    /// Reads a timeout in seconds, which may have a fraction. Zero is none.
    pub fn timeout(&self, text: &[u8]) -> Outcome<Option<Duration>> {
        timeout_in_seconds(text, self.data.view.wall_time())
    }

    /// Replies with the number of members.
    pub fn reply_len(&mut self, name: &Bytes, kind: Kind) -> Outcome {
        let collection = self.open(name, kind)?;
        self.replies.integer(collection.len());
        Ok(())
    }

    /// Deletes a key, and logs the event. Returns whether it was there.
    pub fn delete(&mut self, key: &Key) -> Outcome<bool> {
        let was_there = self.data.delete(key)?;
        if was_there {
            self.data.notify(key, EventClass::Generic, "del");
        }
        Ok(was_there)
    }

    /// Deletes a key, and returns the collection that will take its place with `len` members, if that is any.
    pub fn replace_with_empty(
        &mut self,
        name: &Bytes,
        kind: Kind,
        len: usize,
    ) -> Outcome<Option<Collection>> {
        let key = self.key(name);
        if len == 0 {
            self.delete(&key)?;
            return Ok(None);
        }
        self.data.delete(&key)?;
        Ok(Some(Collection::new(key, kind)))
    }

    /// Waits for one of the keys to have `kind`. Where no command may wait, it replies as after a timeout.
    pub fn block_on(&mut self, names: &[Bytes], kind: Kind, timeout: Option<Duration>) {
        if !self.may_block {
            return self.replies.null_array();
        }
        let keys = names.iter().map(|name| self.key(name)).collect();
        self.block = Some(Block { keys, wake_on: WakeOn::Kind(kind), timeout, request: None });
    }
}

#[inline]
pub(super) fn check_database(user: &User, database: u8) -> Outcome {
    if user.may_use(database) {
        return Ok(());
    }
    Err(mistake!("NOPERM User {} has no permissions to access database {database}", user.name))
}
