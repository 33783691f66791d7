//! Copies hashes, lists, sets and sorted sets, a page at a time.

use super::source::{PageSize, Source, array, number, slices, strings, tuple};
use super::stop::{Stop, unexpected_reply};
use super::target::{PARTIAL_KEY, Target};
use crate::failure::Failure;
use crate::redis::Reply;

#[derive(Clone, Copy, PartialEq)]
pub enum Collection {
    Hash,
    List,
    Set,
    SortedSet,
}

/// Which page to read.
#[derive(Clone, Copy)]
pub struct Position {
    /// The cursor of a scan, or an index of a list.
    cursor: u64,
    size: PageSize,
}

pub struct Page {
    /// As the server sent them: a hash's fields alternate with values, and a sorted set's members
    /// with scores.
    items: Vec<Vec<u8>>,
    /// `None` on the last page.
    pub next: Option<Position>,
}

impl Position {
    pub const START: Self = Self { cursor: 0, size: PageSize::FIRST };

    fn end_of_list_page(self) -> u64 {
        self.cursor + self.size.0 as u64
    }
}

impl Collection {
    /// The command that reads a page.
    pub fn command(self, key: &[u8], position: Position) -> Vec<Vec<u8>> {
        let cursor = position.cursor.to_string().into();
        let scan = match self {
            Self::Hash => "HSCAN",
            Self::Set => "SSCAN",
            Self::SortedSet => "ZSCAN",
            Self::List => {
                let last = position.end_of_list_page() - 1;
                return vec!["LRANGE".into(), key.into(), cursor, last.to_string().into()];
            }
        };
        vec![scan.into(), key.into(), cursor, "COUNT".into(), position.size.digits()]
    }

    pub fn parse(self, reply: Reply, position: Position) -> Result<Page, Failure> {
        let (items, cursor) = if self == Self::List {
            let items = strings(reply)?;
            let is_full = items.len() == position.size.0;
            (items, is_full.then(|| position.end_of_list_page()))
        } else {
            let [cursor, items] = tuple(reply)?;
            (strings(items)?, Some(number(cursor)?).filter(|cursor| *cursor != 0))
        };
        if matches!(self, Self::Hash | Self::SortedSet) && items.len() % 2 == 1 {
            return Err(unexpected_reply());
        }

        let size = position.size.after(items.iter().map(Vec::len).sum());
        Ok(Page { items, next: cursor.map(|cursor| Position { cursor, size }) })
    }

    /// Adds the page to the partial key.
    pub fn write(self, page: Page, target: &mut Target) -> Result<(), Stop> {
        let mut items = page.items;
        if items.is_empty() {
            return Ok(());
        }
        let name: &[u8] = match self {
            Self::Hash => b"HSET",
            Self::List => b"RPUSH",
            Self::Set => b"SADD",
            Self::SortedSet => {
                // A score stays in the server's digits, which give it exactly.
                for member_and_score in items.chunks_exact_mut(2) {
                    member_and_score.swap(0, 1);
                }
                b"ZADD"
            }
        };
        target.call(&[&[name, PARTIAL_KEY], &*slices(&items)].concat())?;
        Ok(())
    }
}

impl Page {
    /// Leaves the hash `key` out if one of this page's fields has a deadline.
    pub fn check_field_deadlines(&self, key: &[u8], source: &mut Source) -> Result<(), Stop> {
        let fields: Vec<_> = self.items.iter().step_by(2).map(Vec::as_slice).collect();
        if fields.is_empty() {
            return Ok(());
        }
        let count = fields.len().to_string();
        let command = [&[b"HPTTL", key, b"FIELDS", count.as_bytes()], &*fields].concat();
        for ttl in array(source.read(&command)?)? {
            if number::<i64>(ttl)? >= 0 {
                return Err(Stop::LeftOut("a field of the hash has a deadline".into()));
            }
        }
        Ok(())
    }
}
