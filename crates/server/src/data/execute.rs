use std::ops::Bound;

use bytes::Bytes;
use sealstone::Keyspace;

use super::{Cursors, Stop, Touched, glob};
use crate::command::{Data, NOT_AN_INTEGER, Range, integer};
use crate::resp::Replies;

/// What an entry of a page takes, in memory or in its reply, beside its bytes.
const ENTRY_BYTES: usize = 64;
/// So that a `SCAN` that matches nothing still ends soon.
const MAX_SCANNED: usize = 100_000;

/// What each command does. A fault of the client's, such as adding to text, is a reply and no `Stop`.
pub(super) struct Execution<'a> {
    pub keyspace: &'a Keyspace,
    pub replies: &'a mut Replies,
    /// How long the replies may get.
    pub end: usize,
    pub touched: &'a mut Vec<Touched>,
    pub cursors: &'a Cursors,
}

impl Execution<'_> {
    #[inline]
    pub fn run(&mut self, command: &Data) -> Result<(), Stop> {
        let keyspace = self.keyspace;
        match command {
            Data::Get(key) => self.reply(keyspace.get(key)?.as_deref())?,
            Data::Set { key, value, must_exist, returns_old } => {
                let old =
                    if must_exist.is_some() || *returns_old { keyspace.get(key)? } else { None };
                let is_allowed = must_exist.is_none_or(|must_exist| must_exist == old.is_some());
                match (returns_old, is_allowed) {
                    (true, _) => self.reply(old.as_deref())?,
                    (false, true) => self.replies.status("OK"),
                    (false, false) => self.replies.null(),
                }
                if is_allowed {
                    self.put(key, value)?;
                }
            }
            Data::Del(keys) => {
                let before = self.touched.len();
                for key in keys {
                    if keyspace.contains_key(key)? {
                        keyspace.delete(key)?;
                        self.touched.push(Touched::Key(key.clone()));
                    }
                }
                self.replies.integer(self.touched.len() - before);
            }
            Data::Exists(keys) => {
                let found = keys.iter().map(|key| keyspace.contains_key(key).map(usize::from));
                self.replies.integer(found.sum::<Result<usize, _>>()?);
            }
            Data::MGet(keys) => {
                self.replies.array(keys.len());
                keys.iter().try_for_each(|key| self.reply(keyspace.get(key)?.as_deref()))?;
            }
            Data::MSet(pairs) => {
                pairs.chunks(2).try_for_each(|pair| self.put(&pair[0], &pair[1]))?;
                self.replies.status("OK");
            }
            Data::IncrBy(key, step) => {
                match keyspace.get(key)?.map_or(Some(0), |old| integer(&old)) {
                    None => self.replies.error(NOT_AN_INTEGER),
                    Some(old) => match old.checked_add(*step) {
                        None => self.replies.error("ERR increment or decrement would overflow"),
                        Some(sum) => self
                            .put(key, itoa::Buffer::new().format(sum).as_bytes())
                            .map(|()| self.replies.integer(sum))?,
                    },
                }
            }
            Data::Append(key, tail) => {
                let old = keyspace.get(key)?.unwrap_or_default();
                // The transaction holds the whole value, so that counts as a reply would.
                self.charge(old.len())?;
                self.put(key, &[&old[..], tail].concat())?;
                self.replies.integer(old.len() + tail.len());
            }
            Data::StrLen(key) => {
                self.replies.integer(keyspace.get(key)?.map_or(0, |value| value.len()))
            }
            Data::Scan { cursor, pattern, count, wants_strings } => {
                self.scan(
                    *cursor,
                    pattern.as_deref().unwrap_or(b"*"),
                    if *wants_strings { *count } else { 0 },
                )?;
            }
            Data::Range { range, limit, is_reversed } => self.range(range, *limit, *is_reversed)?,
            Data::DelRange(range) => {
                keyspace.delete_range(range.clone())?;
                self.touched.push(Touched::Range(range.clone()));
                self.replies.status("OK");
            }
            Data::Echo(text) => self.reply(Some(text))?,
            Data::Status(text) => self.replies.status(text),
        }
        Ok(())
    }

    fn scan(&mut self, cursor: u64, pattern: &[u8], count: usize) -> Result<(), Stop> {
        let prefix = glob::literal_prefix(pattern);
        let Some(start) = self.cursors.position(cursor) else {
            self.replies.error("ERR the cursor is unknown or too old; start again from 0");
            return Ok(());
        };
        let entries = self
            .keyspace
            .range((Bound::Included(start.max(Bytes::copy_from_slice(prefix))), Bound::Unbounded));
        let (mut keys, mut room, mut next) = (Vec::new(), self.room(), None);
        for (scanned, entry) in entries.enumerate().take_while(|_| count > 0) {
            let (key, _) = entry?;
            if !key.starts_with(prefix) {
                break;
            }
            if scanned == count.min(MAX_SCANNED) || room < key.len() + ENTRY_BYTES {
                next = Some(Some(key).filter(|_| scanned > 0).ok_or(Stop::TooLarge)?);
                break;
            }
            if glob::matches(pattern, &key) {
                room -= key.len() + ENTRY_BYTES;
                // A copy, since the key would keep its value's buffer alive.
                keys.push(key.to_vec());
            }
        }
        self.replies.array(2);
        self.replies.bulk(next.map_or(0, |key| self.cursors.remember(&key)).to_string().as_bytes());
        self.replies.array(keys.len());
        keys.iter().for_each(|key| self.replies.bulk(key));
        Ok(())
    }

    /// A page ends early where its reply would be too large, but is empty only at the range's end.
    fn range(&mut self, range: &Range, limit: usize, is_reversed: bool) -> Result<(), Stop> {
        let (mut entries, mut page, mut room) =
            (self.keyspace.range(range.clone()), Vec::new(), self.room());
        while page.len() < limit
            && let Some((key, value)) =
                if is_reversed { entries.next_back() } else { entries.next() }.transpose()?
        {
            match room.checked_sub(key.len() + value.len() + ENTRY_BYTES) {
                Some(rest) => room = rest,
                None if page.is_empty() => return Err(Stop::TooLarge),
                None => break,
            }
            page.push([key, value]);
        }
        self.replies.array(2 * page.len());
        page.iter().flatten().for_each(|bytes| self.replies.bulk(bytes));
        Ok(())
    }

    fn put(&mut self, key: &Bytes, value: &[u8]) -> Result<(), Stop> {
        self.touched.push(Touched::Key(key.clone()));
        Ok(self.keyspace.put(key, value)?)
    }

    #[inline]
    fn reply(&mut self, value: Option<&[u8]>) -> Result<(), Stop> {
        match value {
            Some(bytes) if bytes.len() > self.room() => return Err(Stop::TooLarge),
            Some(bytes) => self.replies.bulk(bytes),
            None => self.replies.null(),
        }
        Ok(())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Stop> {
        (bytes <= self.room()).then(|| self.end -= bytes).ok_or(Stop::TooLarge)
    }

    #[inline]
    fn room(&self) -> usize {
        self.end.saturating_sub(self.replies.bytes.len())
    }
}
