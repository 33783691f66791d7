//! A list. Its elements have consecutive positions, so any index is one read away.

use std::ops::Range;

use bytes::Bytes;

use super::collection::Collection;
use super::dataset::Dataset;
use super::decoder::undecodable;
use super::key::Key;
use super::record::Kind;
use crate::abort::Outcome;
use crate::store::{Direction, Fetch, Span};

/// How many elements are read at a time while others are moved.
const MOVE_PAGE_ELEMENTS: usize = 64;

pub(crate) struct List(pub Collection);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    Left,
    Right,
}

impl End {
    /// The direction from this end into the list.
    pub fn inwards(self) -> Direction {
        match self {
            Self::Left => Direction::Forward,
            Self::Right => Direction::Backward,
        }
    }
}

impl List {
    pub fn open(data: &Dataset, key: Key) -> Outcome<Self> {
        Collection::open(data, key, Kind::List).map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// `index` must be in the list.
    pub fn get(&self, data: &Dataset, index: usize) -> Outcome<Bytes> {
        self.0.get(data, &self.position(index))?.ok_or_else(undecodable)
    }

    pub fn set(&mut self, data: &mut Dataset, index: usize, element: Bytes) -> Outcome {
        self.0.put(data, &self.position(index), element)
    }

    pub fn elements<'a>(
        &self,
        data: &'a Dataset,
        indexes: Range<usize>,
        direction: Direction,
    ) -> impl Iterator<Item = Outcome<Bytes>> + use<'a> {
        let entries = self.0.scan(data, &self.span(&indexes), direction, Fetch::Values);
        entries.take(indexes.len()).map(|entry| entry.map(|(_, element)| element))
    }

    pub fn push(&mut self, data: &mut Dataset, end: End, element: Bytes) -> Outcome {
        self.grow(end);
        self.set(data, self.index_at(end), element)
    }

    /// The list must not be empty.
    pub fn pop(&mut self, data: &mut Dataset, end: End) -> Outcome<Bytes> {
        let index = self.index_at(end);
        let element = self.get(data, index)?;
        self.0.delete(data, &self.position(index))?;
        self.shrink(end, 1);
        Ok(element)
    }

    /// The indexes of the `count` elements at `end`. The list must have that many.
    pub fn indexes_at(&self, end: End, count: usize) -> Range<usize> {
        match end {
            End::Left => 0..count,
            End::Right => self.len() - count..self.len(),
        }
    }

    /// Removes the `count` elements at `end`, without reading them.
    pub fn trim(&mut self, data: &mut Dataset, end: End, count: usize) -> Outcome {
        let indexes = self.indexes_at(end, count);
        let span = self.span(&indexes);
        self.0.delete_all(data, &span, indexes.map(|index| self.position(index)))?;
        self.shrink(end, count);
        Ok(())
    }

    /// Moves the elements on the shorter side of `index` out of the way.
    pub fn insert(&mut self, data: &mut Dataset, index: usize, element: Bytes) -> Outcome {
        if index < self.len() - index {
            self.grow(End::Left);
            self.shift(data, 1..index + 1, End::Left, 1)?;
        } else {
            self.grow(End::Right);
            self.shift(data, index..self.len() - 1, End::Right, 1)?;
        }
        self.set(data, index, element)
    }

    /// Closes the gaps from the side that has fewer elements to move. `indexes` must ascend.
    pub fn remove(&mut self, data: &mut Dataset, indexes: &[usize]) -> Outcome {
        let (Some(first), Some(last)) = (indexes.first(), indexes.last()) else { return Ok(()) };
        if *last < self.len() - first {
            for (nth, gap) in indexes.iter().enumerate().rev() {
                let start = nth.checked_sub(1).map_or(0, |previous| indexes[previous] + 1);
                self.shift(data, start..*gap, End::Right, indexes.len() - nth)?;
            }
            return self.trim(data, End::Left, indexes.len());
        }

        for (nth, gap) in indexes.iter().enumerate() {
            let end = indexes.get(nth + 1).copied().unwrap_or(self.len());
            self.shift(data, gap + 1..end, End::Left, nth + 1)?;
        }
        self.trim(data, End::Right, indexes.len())
    }

    /// Copies the elements at `indexes` by `distance` towards `end`.
    fn shift(
        &mut self,
        data: &mut Dataset,
        mut indexes: Range<usize>,
        end: End,
        distance: usize,
    ) -> Outcome {
        while !indexes.is_empty() {
            let elements = self.elements(data, indexes.clone(), end.inwards());
            let page = elements.take(MOVE_PAGE_ELEMENTS).collect::<Outcome<Vec<_>>>()?;
            if page.is_empty() {
                return Err(undecodable());
            }
            for element in page {
                let target = match end {
                    End::Left => indexes.next().map(|index| index - distance),
                    End::Right => indexes.next_back().map(|index| index + distance),
                };
                self.set(data, target.expect("each element has its index"), element)?;
            }
        }
        Ok(())
    }

    fn index_at(&self, end: End) -> usize {
        self.indexes_at(end, 1).start
    }

    fn grow(&mut self, end: End) {
        let record = &mut self.0.record;
        record.len += 1;
        if end == End::Left {
            record.head -= 1;
        }
    }

    fn shrink(&mut self, end: End, count: usize) {
        let record = &mut self.0.record;
        record.len -= count as u64;
        if end == End::Left {
            record.head += count as u64;
        }
    }

    fn position(&self, index: usize) -> [u8; 8] {
        (self.0.record.head + index as u64).to_be_bytes()
    }

    fn span(&self, indexes: &Range<usize>) -> Span {
        Span::new(self.position(indexes.start).to_vec(), self.position(indexes.end).to_vec())
    }
}
