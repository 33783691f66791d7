//! Remembers where scans have found only dead entries, so that later scans jump over them.
//!
//! A record says: as of sequence `S`, no key in this span had a value. That stays true for ever. So a
//! reader at `S` or later may ignore every entry in the span up to `S`, and looks only for newer ones.
//! No write has to update a record, and none is stored in a file. If some of the entries had expired,
//! the record holds only for readers whose time has reached the last of those deadlines.
//!
//! A queue renews its record every few jobs. A reader whose snapshot is older than the newest record
//! cannot use that. And in a queue with priorities, an older record may reach further than the
//! newest. So up to two earlier records are kept for each doubling of age.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::sync::Lock;
use crate::time::Moment;
use crate::types::cursor::Direction;
use crate::types::sequence::Sequence;
use crate::types::span::KeyBound;
use crate::types::timestamp::Timestamp;

/// What a bound takes in memory besides its key.
const BOUND_OVERHEAD_BYTES: usize = size_of::<Reach>() + 48;
/// The most that [`thin_out`] leaves.
const MAX_REACHES: usize = 2 * (u64::BITS as usize + 1);

#[derive(Default)]
pub(crate) struct DeadSpans {
    /// Saves the scans of most keyspaces from taking the lock.
    has_records: AtomicBool,
    records: Lock<Records>,
}

/// The records by the bound at which their scans entered them. Each list is oldest first.
#[derive(Clone, Default)]
struct Records {
    forward: BTreeMap<KeyBound, Vec<Reach>>,
    backward: BTreeMap<KeyBound, Vec<Reach>>,
    memory_bytes: usize,
}

/// How far a dead span goes in the direction of a scan, and as of when.
#[derive(Clone)]
pub(crate) struct Reach {
    pub bound: KeyBound,
    pub sequence: Sequence,
    pub time: Timestamp,
}

impl Reach {
    fn goes_beyond(&self, direction: Direction, bound: &KeyBound) -> bool {
        match direction {
            Direction::Forward => self.bound > *bound,
            Direction::Backward => self.bound < *bound,
        }
    }
}

impl DeadSpans {
    #[inline]
    fn is_empty(&self) -> bool {
        !self.has_records.load(Relaxed)
    }

    /// The newest record that a reader at `moment` can use to get beyond `from`.
    pub fn find(&self, direction: Direction, from: &KeyBound, moment: Moment) -> Option<Reach> {
        if self.is_empty() {
            return None;
        }
        let records = self.records.lock();
        let (_, reaches) = match direction {
            Direction::Forward => records.forward.range(..=from).next_back()?,
            Direction::Backward => {
                records.backward.range((Bound::Included(from), Bound::Unbounded)).next()?
            }
        };
        let is_usable = |reach: &&Reach| {
            reach.sequence <= moment.sequence
                && reach.time <= moment.time
                && reach.goes_beyond(direction, from)
        };
        reaches.iter().rfind(is_usable).cloned()
    }

    /// Records that no key from `from` on had a value, as far as `reach` says. If the records have
    /// outgrown `limit_bytes`, it forgets them all first.
    pub fn record(&self, direction: Direction, from: KeyBound, reach: Reach, limit_bytes: usize) {
        let mut records = self.records.lock();
        if records.memory_bytes > limit_bytes {
            *records = Records::default();
        }

        let Records { forward, backward, memory_bytes } = &mut *records;
        let by_start = match direction {
            Direction::Forward => forward,
            Direction::Backward => backward,
        };
        let from_bytes = bound_bytes(&from);
        let reaches = by_start.entry(from).or_insert_with(|| {
            *memory_bytes += from_bytes;
            Vec::new()
        });

        *memory_bytes -= total_bytes(reaches);
        reaches.retain(|other| other.sequence != reach.sequence);
        let index = reaches.partition_point(|other| other.sequence < reach.sequence);
        let is_newest = index == reaches.len();
        reaches.insert(index, reach);
        if is_newest || reaches.len() > MAX_REACHES {
            thin_out(reaches, direction);
        }
        *memory_bytes += total_bytes(reaches);
        self.has_records.store(true, Relaxed);
    }

    /// The records that stay valid once tables with commits up to `newest` have been merged.
    ///
    /// A merge may lower a live entry's sequence to 0. An older record would then hide that entry.
    pub(super) fn valid_after_merging(&self, newest: Sequence) -> Self {
        let mut records = self.records.lock().clone();
        records.memory_bytes = 0;
        for by_start in [&mut records.forward, &mut records.backward] {
            by_start.retain(|_, reaches| {
                reaches.retain(|reach| reach.sequence >= newest);
                !reaches.is_empty()
            });
            for (from, reaches) in &*by_start {
                records.memory_bytes += bound_bytes(from) + total_bytes(reaches);
            }
        }
        Self { has_records: AtomicBool::new(records.memory_bytes > 0), records: Lock::new(records) }
    }
}

/// Of the records whose ages have the same number of bits, keeps only two: the oldest, and the one
/// that reaches furthest if no newer record reaches as far.
fn thin_out(reaches: &mut Vec<Reach>, direction: Direction) {
    let newest = reaches.last().expect("one has just been added").sequence;
    let age_class = |reach: &Reach| (newest.0 - reach.sequence.0).leading_zeros();

    let mut is_kept = vec![false; reaches.len()];
    let mut furthest = reaches.len() - 1;
    for index in (0..reaches.len()).rev() {
        if reaches[index].goes_beyond(direction, &reaches[furthest].bound) {
            furthest = index;
        }
        let is_oldest = index == 0 || age_class(&reaches[index - 1]) != age_class(&reaches[index]);
        if is_oldest {
            is_kept[index] = true;
            is_kept[furthest] = true;
        }
    }
    let mut is_kept = is_kept.into_iter();
    reaches.retain(|_| is_kept.next() == Some(true));
}

fn total_bytes(reaches: &[Reach]) -> usize {
    reaches.iter().map(|reach| bound_bytes(&reach.bound)).sum()
}

fn bound_bytes(bound: &KeyBound) -> usize {
    BOUND_OVERHEAD_BYTES + bound.key().map_or(0, <[u8]>::len)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORWARD: Direction = Direction::Forward;

    fn bound(number: u64) -> KeyBound {
        KeyBound::before(&number.to_be_bytes())
    }

    fn reach(number: u64) -> Reach {
        Reach { bound: bound(number), sequence: Sequence(number), time: Timestamp::ZERO }
    }

    fn at(sequence: u64) -> Moment {
        Moment { sequence: Sequence(sequence), time: Timestamp::ZERO }
    }

    #[test]
    fn a_reader_of_any_age_finds_a_record_of_about_that_age_among_few() {
        let spans = DeadSpans::default();
        for number in 1..=100_000 {
            spans.record(FORWARD, bound(0), reach(number), usize::MAX);
        }
        assert!(spans.records.lock().forward[&bound(0)].len() <= 18);
        for age in [0, 1, 7, 100, 5000, 90_000] {
            let found = spans.find(FORWARD, &bound(0), at(100_000 - age)).unwrap();
            assert!((age..=4 * age).contains(&(100_000 - found.sequence.0)), "{age}");
        }
    }

    #[test]
    fn a_record_serves_only_the_scans_that_start_inside_it_in_its_direction() {
        let spans = DeadSpans::default();
        spans.record(FORWARD, bound(10), reach(20), usize::MAX);
        spans.record(Direction::Backward, bound(40), reach(30), usize::MAX);
        let starts = |direction| -> Vec<u64> {
            let serves = |from: &u64| spans.find(direction, &bound(*from), at(99)).is_some();
            (0..50).filter(serves).collect()
        };
        assert_eq!(starts(FORWARD), Vec::from_iter(10..20));
        assert_eq!(starts(Direction::Backward), Vec::from_iter(31..=40));
    }

    #[test]
    fn a_merge_voids_the_records_from_before_its_newest_commit() {
        let spans = DeadSpans::default();
        spans.record(FORWARD, bound(0), reach(5), usize::MAX);
        assert!(!spans.valid_after_merging(Sequence(5)).is_empty());
        assert!(spans.valid_after_merging(Sequence(6)).is_empty());
    }

    #[test]
    fn the_records_stay_within_their_limit() {
        let spans = DeadSpans::default();
        for number in 0..10_000 {
            spans.record(FORWARD, bound(number), reach(number + 1), 4096);
            assert!(spans.records.lock().forward.len() <= 4096 / BOUND_OVERHEAD_BYTES);
        }
    }
}
