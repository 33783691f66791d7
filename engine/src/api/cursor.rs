//! A cursor, which seeks and steps both ways through one moment of a keyspace.

use std::fmt;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use bytes::Bytes;
use sealstone_platform::Result;

use super::iter::Iter;
use crate::types::cursor::Direction;
use crate::types::fetch::WithValue;
use crate::types::span::Span;

/// A position among entries, which stay as they were when the cursor was made. Get one from
/// [`Keyspace::cursor`](crate::Keyspace::cursor), or for a range or a prefix from [`Iter::cursor`].
///
/// Each move returns the entry that it lands on. `None` means that the cursor has run off one end, from
/// where a step the other way comes back. A move that fails leaves the cursor where it was.
///
/// Like an [`Iter`], it keeps the store open, and keeps that moment's memtables and files from being freed.
/// In a transaction, only the keys that it has moved over count as read.
///
/// ```
/// # use sealstone::{Db, MemoryStorage, RootKey};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// db.batch().put("09:00", "open").put("17:00", "closed").commit()?;
/// let mut cursor = db.cursor();
/// assert_eq!(cursor.seek_for_prev("12:30")?.unwrap().1, "open");
/// assert_eq!(cursor.next()?.unwrap().0, "17:00");
/// assert_eq!(cursor.next()?, None);
/// assert_eq!(cursor.prev()?.unwrap().0, "17:00");
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("DBRawIterator", "raw_iterator"))]
#[must_use = "a cursor reads nothing until it is moved"]
pub struct Cursor {
    /// It is never advanced. Each seek or turn takes a part of it.
    whole: Iter,
    position: Position,
    /// The scan that came to the position. Further steps in its direction go on with it.
    leg: Option<Leg>,
}

#[derive(Clone)]
enum Position {
    Unset,
    On(Bytes),
    /// It has run off the end that lies in this direction.
    Beyond(Direction),
}

struct Leg {
    direction: Direction,
    rest: Iter,
}

impl Iter {
    /// A cursor over the entries that this iterator has yet to yield. It never leaves those.
    pub fn cursor(self) -> Cursor {
        Cursor { whole: self, position: Position::Unset, leg: None }
    }
}

impl Cursor {
    /// Moves to the first entry at or after `key`.
    #[doc(alias("lower_bound", "ceiling"))]
    pub fn seek(&mut self, key: impl AsRef<[u8]>) -> Result<Option<(Bytes, Bytes)>> {
        self.start_leg(Direction::Forward, Included(key.as_ref()))
    }

    /// Moves to the last entry at or before `key`.
    #[doc(alias("floor", "seek_le"))]
    pub fn seek_for_prev(&mut self, key: impl AsRef<[u8]>) -> Result<Option<(Bytes, Bytes)>> {
        self.start_leg(Direction::Backward, Included(key.as_ref()))
    }

    /// Moves to the first entry.
    pub fn seek_to_first(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        self.start_leg(Direction::Forward, Unbounded)
    }

    /// Moves to the last entry.
    pub fn seek_to_last(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        self.start_leg(Direction::Backward, Unbounded)
    }

    /// Moves to the next entry. A new cursor moves to the first.
    #[expect(clippy::should_implement_trait, reason = "an iterator's two ends move separately")]
    pub fn next(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        self.step(Direction::Forward)
    }

    /// Moves to the previous entry. A new cursor moves to the last.
    pub fn prev(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        self.step(Direction::Backward)
    }

    /// The key of the entry that the cursor is on, if it is on one.
    pub fn key(&self) -> Option<&Bytes> {
        match &self.position {
            Position::On(key) => Some(key),
            Position::Unset | Position::Beyond(_) => None,
        }
    }

    fn step(&mut self, direction: Direction) -> Result<Option<(Bytes, Bytes)>> {
        if self.leg.as_ref().is_some_and(|leg| leg.direction == direction) {
            return self.follow_leg();
        }
        match self.position.clone() {
            Position::On(key) => self.start_leg(direction, Excluded(&key)),
            Position::Beyond(end) if end == direction => Ok(None),
            Position::Beyond(_) | Position::Unset => self.start_leg(direction, Unbounded),
        }
    }

    fn start_leg(
        &mut self,
        direction: Direction,
        from: Bound<&[u8]>,
    ) -> Result<Option<(Bytes, Bytes)>> {
        let bounds = match direction {
            Direction::Forward => (from, Unbounded),
            Direction::Backward => (Unbounded, from),
        };
        self.leg = Some(Leg { direction, rest: self.whole.part(&Span::from_bounds(bounds)) });
        self.follow_leg()
    }

    fn follow_leg(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        let Leg { direction, rest } = self.leg.as_mut().expect("a leg has begun");
        let direction = *direction;
        let found = rest.step::<WithValue>(direction).transpose();
        match &found {
            Ok(Some((key, _))) => self.position = Position::On(key.clone()),
            Ok(None) => self.position = Position::Beyond(direction),
            // The scan has ended with its error, and would pass for a complete one.
            Err(_) => self.leg = None,
        }
        found
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").finish_non_exhaustive()
    }
}
