//! A sorted set. Each member has two entries: its score under its name, and one under its *sort key*, which
//! is its score and then its name. Spans here are of sort keys.

use std::ops::{Bound, Range};

use bytes::Bytes;

use super::collection::Collection;
use super::dataset::Dataset;
use super::decoder::{Decoder, undecodable};
use super::key::Key;
use super::members::{Member, Slot, is_long, name_in_key};
use super::rank_index::{self, Change, ENTRY_TAG};
use super::record::Kind;
use crate::abort::Outcome;
use crate::store::{Direction, Fetch, Span};

/// Fewer entries than this are skipped by reading them.
const MIN_INDEXED_SKIP: usize = if cfg!(test) { 2 } else { 64 };
const REMOVAL_PAGE_MEMBERS: usize = 4096;
const SIGN_BIT: u64 = 1 << 63;

/// After a change, call [`SortedSet::save`] before any method that counts.
pub(crate) struct SortedSet {
    pub collection: Collection,
    /// What the rank index has yet to learn.
    changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scored {
    pub name: Bytes,
    pub score: f64,
}

/// A number that sorts as `score` does. Both zeros get the same.
fn encode_score(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    if bits & SIGN_BIT == 0 { bits | SIGN_BIT } else { !bits }
}

fn decode_score(input: &mut Decoder) -> Outcome<f64> {
    let bits = input.u64()?;
    Ok(f64::from_bits(if bits & SIGN_BIT == 0 { !bits } else { bits & !SIGN_BIT }))
}

fn sort_key(score: f64, name: &[u8]) -> Bytes {
    [&encode_score(score).to_be_bytes()[..], &name_in_key(name)].concat().into()
}

fn entry_key(sort_key: &[u8]) -> Vec<u8> {
    [&[ENTRY_TAG], sort_key].concat()
}

impl Scored {
    pub fn of_member(member: Member) -> Outcome<Self> {
        Ok(Self { name: member.name, score: decode_score(&mut Decoder(member.value))? })
    }

    fn of_entry((mut key, value): (Bytes, Bytes)) -> Outcome<Self> {
        let mut sort_key = Decoder(key.split_off(1));
        let score = decode_score(&mut sort_key)?;
        Ok(Self { name: if is_long(&sort_key.0) { value } else { sort_key.0 }, score })
    }

    fn sort_key(&self) -> Bytes {
        sort_key(self.score, &self.name)
    }
}

impl Slot<'_> {
    pub fn score(&self) -> Outcome<Option<f64>> {
        self.member
            .as_ref()
            .map(|member| decode_score(&mut Decoder(member.value.clone())))
            .transpose()
    }
}

impl SortedSet {
    pub fn new(collection: Collection) -> Self {
        Self { collection, changes: Vec::new() }
    }

    pub fn open(data: &Dataset, key: Key) -> Outcome<Self> {
        Collection::open(data, key, Kind::SortedSet).map(Self::new)
    }

    /// Puts members of a sorted set into its order.
    pub fn sort_by_score(members: &mut [Member]) {
        members.sort_by(|a, b| (&a.value, &a.name).cmp(&(&b.value, &b.name)));
    }

    pub fn len(&self) -> usize {
        self.collection.len()
    }

    pub fn save(&mut self, data: &mut Dataset, event: &'static str) -> Outcome {
        rank_index::update(&mut self.collection, data, std::mem::take(&mut self.changes))?;
        self.collection.save(data, event)
    }

    pub fn score(&self, data: &Dataset, name: &Bytes) -> Outcome<Option<f64>> {
        self.collection.slot(data, name)?.score()
    }

    /// `slot` must be that of `name`.
    pub fn set_score(
        &mut self,
        data: &mut Dataset,
        slot: Slot,
        name: &Bytes,
        score: f64,
    ) -> Outcome {
        if let Some(old) = slot.score()? {
            self.remove_entry(data, sort_key(old, name))?;
        }
        self.collection.fill(data, slot, &encode_score(score).to_be_bytes())?;

        let sort_key = sort_key(score, name);
        let value = if is_long(name) { name.clone() } else { Bytes::new() };
        self.collection.put(data, &entry_key(&sort_key), value)?;
        self.log_change(sort_key, 1);
        Ok(())
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, data: &mut Dataset, name: &Bytes) -> Outcome<bool> {
        let Some(score) = self.score(data, name)? else { return Ok(false) };
        self.remove_entry(data, sort_key(score, name))?;
        self.collection.remove_known_member(data, name)?;
        Ok(true)
    }

    pub fn span_of_scores(min: Bound<f64>, max: Bound<f64>) -> Span {
        let start = match min {
            Bound::Included(score) => encode_score(score),
            Bound::Excluded(score) => encode_score(score) + 1,
            Bound::Unbounded => 0,
        };
        let end = match max {
            Bound::Included(score) => encode_score(score) + 1,
            Bound::Excluded(score) => encode_score(score),
            Bound::Unbounded => u64::MAX,
        };
        Span::new(start.to_be_bytes().to_vec(), end.to_be_bytes().to_vec())
    }

    /// As in Redis, this means something only if the names ascend with the scores, as when those are all the same.
    pub fn span_of_names(&self, data: &Dataset, names: &Span) -> Outcome<Span> {
        let outermost = |direction| self.entries(data, &Span::ALL, direction).next().transpose();
        let (Some(first), Some(last)) =
            (outermost(Direction::Forward)?, outermost(Direction::Backward)?)
        else {
            return Ok(Span::EMPTY);
        };
        if first.score != last.score {
            let end = names
                .end
                .as_ref()
                .map_or(Ok(self.len()), |end| self.count_names_before(data, end))?;
            return self.span_of_ranks(data, self.count_names_before(data, &names.start)?..end);
        }

        let bound = |name: &[u8]| match name.strip_suffix(&[0]) {
            Some(previous) if is_long(previous) => {
                Span::successor(&sort_key(first.score, previous))
            }
            _ => sort_key(first.score, name),
        };
        Ok(Span { start: bound(&names.start), end: names.end.as_deref().map(bound) })
    }

    /// A binary search over the ranks.
    fn count_names_before(&self, data: &Dataset, name: &[u8]) -> Outcome<usize> {
        let mut ranks = 0..self.len();
        while !ranks.is_empty() {
            let middle = ranks.start.midpoint(ranks.end);
            let member = self.entries_after(data, Span::ALL, Direction::Forward, middle)?.next();
            if member.ok_or_else(undecodable)??.name < name {
                ranks.start = middle + 1;
            } else {
                ranks.end = middle;
            }
        }
        Ok(ranks.start)
    }

    /// `ranks` must be in the set.
    pub fn span_of_ranks(&self, data: &Dataset, ranks: Range<usize>) -> Outcome<Span> {
        if ranks.is_empty() {
            return Ok(Span::EMPTY);
        }
        Ok(Span {
            start: self.start_of_rank(data, ranks.start)?.unwrap_or_default(),
            end: self.start_of_rank(data, ranks.end)?,
        })
    }

    pub fn rank(&self, data: &Dataset, member: &Scored) -> Outcome<usize> {
        rank_index::rank(&self.collection, data, &member.sort_key())
    }

    /// The ranks of the members in `span`.
    pub fn ranks(&self, data: &Dataset, span: &Span) -> Outcome<Range<usize>> {
        if span.is_empty() {
            return Ok(0..0);
        }
        let start = rank_index::rank(&self.collection, data, &span.start)?;
        match &span.end {
            Some(end) => Ok(start..rank_index::rank(&self.collection, data, end)?),
            None => Ok(start..self.len()),
        }
    }

    pub fn entries<'a>(
        &self,
        data: &'a Dataset,
        span: &Span,
        direction: Direction,
    ) -> impl Iterator<Item = Outcome<Scored>> + use<'a> {
        let entries =
            self.collection.scan(data, &span.under(&[ENTRY_TAG]), direction, Fetch::Values);
        entries.map(|entry| Scored::of_entry(entry?))
    }

    /// Like [`SortedSet::entries`], without the first `skip`.
    pub fn entries_after<'a>(
        &self,
        data: &'a Dataset,
        mut span: Span,
        direction: Direction,
        mut skip: usize,
    ) -> Outcome<impl Iterator<Item = Outcome<Scored>> + use<'a>> {
        if skip >= MIN_INDEXED_SKIP {
            let ranks = self.ranks(data, &span)?;
            match direction {
                _ if skip >= ranks.len() => span = Span::EMPTY,
                Direction::Forward => {
                    span.start =
                        rank_index::sort_key_at(&self.collection, data, ranks.start + skip)?;
                }
                Direction::Backward => span.end = self.start_of_rank(data, ranks.end - skip)?,
            }
            skip = 0;
        }

        let mut entries = self.entries(data, &span, direction);
        for skipped in entries.by_ref().take(skip) {
            skipped?;
        }
        Ok(entries)
    }

    /// Removes `members`, which must be the first that `span` yields in `direction`.
    pub fn remove_first(
        &mut self,
        data: &mut Dataset,
        span: &Span,
        direction: Direction,
        members: &[Scored],
    ) -> Outcome {
        let Some(last) = members.last() else { return Ok(()) };
        let emptied = match direction {
            Direction::Forward => Span::new(span.start.clone(), Span::successor(&last.sort_key())),
            Direction::Backward => Span { start: last.sort_key(), end: span.end.clone() },
        };
        let keys = members.iter().map(|member| entry_key(&member.sort_key()));
        self.collection.delete_all(data, &emptied.under(&[ENTRY_TAG]), keys)?;

        for member in members {
            self.collection.remove_known_member(data, &member.name)?;
            self.log_change(member.sort_key(), -1);
        }
        Ok(())
    }

    /// Removes the members in `span` and saves the set. Returns how many there were.
    pub fn remove_span(
        &mut self,
        data: &mut Dataset,
        span: &Span,
        event: &'static str,
    ) -> Outcome<usize> {
        let old_len = self.len();
        loop {
            let entries = self.entries(data, span, Direction::Forward);
            let page = entries.take(REMOVAL_PAGE_MEMBERS).collect::<Outcome<Vec<_>>>()?;
            let is_last_page = page.len() < REMOVAL_PAGE_MEMBERS;
            // A large set that goes whole need not be read.
            if !is_last_page && self.len() == old_len && self.ranks(data, span)?.len() == old_len {
                self.collection.clear(data, event)?;
                return Ok(old_len);
            }
            self.remove_first(data, span, Direction::Forward, &page)?;
            if is_last_page {
                break;
            }
        }

        if self.len() < old_len {
            self.save(data, event)?;
        }
        Ok(old_len - self.len())
    }

    /// A sort key that has `rank` members before it. `None` is after the last.
    fn start_of_rank(&self, data: &Dataset, rank: usize) -> Outcome<Option<Bytes>> {
        match rank {
            0 => Ok(Some(Bytes::new())),
            _ if rank >= self.len() => Ok(None),
            _ => rank_index::sort_key_at(&self.collection, data, rank).map(Some),
        }
    }

    fn remove_entry(&mut self, data: &mut Dataset, sort_key: Bytes) -> Outcome {
        self.collection.delete(data, &entry_key(&sort_key))?;
        self.log_change(sort_key, -1);
        Ok(())
    }

    fn log_change(&mut self, sort_key: Bytes, delta: i64) {
        if self.collection.record.rank_levels > 0 {
            self.changes.push(Change { sort_key, delta });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use sealstone::{Db, MemoryStorage};

    use super::*;
    use crate::store::{Source, View};

    #[test]
    fn ranks_stay_right_while_the_index_grows_and_shrinks() {
        let db =
            Db::builder().open_storage(MemoryStorage::new(), &sealstone_testkit::key()).unwrap();
        let data = &mut Dataset::new(View::new(Source::Store(Ok(db.clone()))));
        let key = Key { database: 0, name: "z".into() };
        let mut rng = fastrand::Rng::with_seed(1);
        let mut scores = BTreeMap::new();
        let mut most_levels = 0;

        for round in 0..1200 {
            let mut set = SortedSet::open(data, key.clone()).unwrap();
            let is_growing = round % 400 < 200;
            for _ in 0..rng.usize(1..20) {
                let name = Bytes::from(rng.u32(..700).to_string());
                if rng.u8(..10) < if is_growing { 8 } else { 0 } {
                    let score = f64::from(rng.i32(-40..40) + round / 8);
                    let slot = set.collection.slot(data, &name).unwrap();
                    set.set_score(data, slot, &name, score).unwrap();
                    scores.insert(name, score);
                } else {
                    assert_eq!(set.remove(data, &name).unwrap(), scores.remove(&name).is_some());
                }
            }
            set.save(data, "zadd").unwrap();

            let mut sorted = Vec::from_iter(
                scores.iter().map(|(name, score)| Scored { name: name.clone(), score: *score }),
            );
            sorted.sort_by(|a, b| a.score.total_cmp(&b.score));
            if round % 16 == 0 {
                let start = rng.usize(..=sorted.len());
                let ranks = start..sorted.len().min(start + rng.usize(..60));
                let span = set.span_of_ranks(data, ranks.clone()).unwrap();
                assert_eq!(set.remove_span(data, &span, "zrem").unwrap(), ranks.len());
                for removed in sorted.drain(ranks) {
                    scores.remove(&removed.name);
                }
            }

            assert_eq!(set.len(), sorted.len());
            for rank in (0..sorted.len()).filter(|_| rng.u8(..40) == 0) {
                assert_eq!(set.rank(data, &sorted[rank]).unwrap(), rank);
                let at = |direction, skip| {
                    set.entries_after(data, Span::ALL, direction, skip)
                        .unwrap()
                        .next()
                        .unwrap()
                        .unwrap()
                };
                assert_eq!(at(Direction::Forward, rank), sorted[rank]);
                assert_eq!(at(Direction::Backward, sorted.len() - 1 - rank), sorted[rank]);
            }

            most_levels = most_levels.max(set.collection.record.rank_levels);
            if round % 5 == 0 {
                data.view.begin_commit().commit(&db).unwrap();
                data.view.end_commit();
            }
        }
        assert!(most_levels >= 3);
    }
}
