//! A memtable's range tombstones, in memory that grows in step with their number.
//!
//! The newest few are in a *tail*, in commit order. A full tail becomes a *group*, which has the
//! newest tombstone over each key as one sorted layer. Two groups of one size merge, as the digits of a
//! binary counter do, so a read searches a logarithmic number of layers.
//!
//! A reader at an earlier sequence may need a tombstone that a newer one has covered. So each merge
//! keeps the parts that it hides, and only those. They form a binary tree with the shape of the
//! merges, of which such a reader follows one path.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;

use crate::types::fragment_list::{FRAGMENT_OVERHEAD_BYTES, FragmentList};
use crate::types::range_tombstone::{Fragment, RangeTombstone};
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::tombstone_layer::{Overlaid, TombstoneLayer};

const TAIL_LENGTH: usize = 32;

#[derive(Default)]
pub(super) struct RangeTombstones {
    /// Saves most reads from loading the state. As for the filter, relaxed access is enough.
    is_used: AtomicBool,
    /// It is replaced when its tail is full.
    state: ArcSwapOption<State>,
    /// The most memory that they have taken. Only the writer uses it.
    charged_bytes: AtomicUsize,
}

/// The tombstones up to one sequence, which later writes leave as they are.
pub(crate) struct PinnedTombstones {
    state: Arc<State>,
    last: Sequence,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    groups: Vec<Arc<Group>>,
    tail: [OnceLock<RangeTombstone>; TAIL_LENGTH],
}

/// Tombstones that were written one after another.
struct Group {
    count: usize,
    oldest: Sequence,
    newest: Sequence,
    top: TombstoneLayer,
    history: Option<Arc<History>>,
    history_bytes: usize,
}

/// What the top layer of a group lacks.
enum History {
    /// Those tombstones of a tail that others overlap, in commit order.
    Tail(FragmentList),
    Merge {
        /// The parts of the older group's top layer that the newer group has covered.
        hidden: TombstoneLayer,
        /// The first sequence of the newer group.
        newer_from: Sequence,
        older: Option<Arc<History>>,
        newer: Option<Arc<History>>,
    },
}

impl RangeTombstones {
    /// Only the memtable's writer calls this. Returns how much more memory the tombstones take.
    pub fn push(&self, tombstone: RangeTombstone) -> usize {
        let mut state = self.state.load_full().unwrap_or_else(|| {
            let first = Arc::<State>::default();
            self.state.store(Some(first.clone()));
            self.is_used.store(true, Relaxed);
            first
        });

        let index = state.tail().count();
        state.tail[index].get_or_init(|| tombstone);
        if index + 1 == TAIL_LENGTH {
            state = Arc::new(state.with_tail_as_group());
            self.state.store(Some(state.clone()));
        }

        let memory_bytes = state.memory_bytes();
        memory_bytes.saturating_sub(self.charged_bytes.fetch_max(memory_bytes, Relaxed))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.is_used.load(Relaxed)
    }

    /// Passes the newest tombstone over `key` that a reader at `sequence` sees to `read`.
    #[inline]
    pub fn covering<T>(
        &self,
        key: &[u8],
        sequence: Sequence,
        read: impl FnOnce(Fragment) -> T,
    ) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        self.state.load().as_ref()?.covering(key, sequence).map(read)
    }

    /// Whether a tombstone that is newer than `since` overlaps one of `spans`, which must come from
    /// [`Span::union`].
    pub fn any_newer_in(&self, spans: &[Span], since: Sequence) -> bool {
        let Some(state) = &*self.state.load() else { return false };
        let in_group = |group: &Arc<Group>| {
            let mut overlapping = spans.iter().flat_map(|span| group.top.inside(span));
            group.newest > since && overlapping.any(|fragment| fragment.sequence > since)
        };
        state.tail().any(|t| t.sequence > since && t.span.overlaps_any(spans))
            || state.groups.iter().rev().any(in_group)
    }

    /// No write may be under way, and `last` must not be before the last one.
    pub fn pin(&self, last: Sequence) -> Option<PinnedTombstones> {
        Some(PinnedTombstones { state: self.state.load_full()?, last })
    }
}

impl PinnedTombstones {
    /// Pieces of the tombstones that are newer than `since`. Laid over each other in this order,
    /// they give the newest tombstone over each key.
    pub(super) fn newer_than(&self, since: Sequence) -> impl Iterator<Item = Fragment<'_>> {
        let groups = self.state.groups.iter().filter(move |group| group.newest > since);
        let fragments = groups.flat_map(|group| group.top.iter()).chain(self.tail());
        fragments.filter(move |fragment| fragment.sequence > since)
    }

    /// Layers, in no order, that hold every tombstone which the latest reader or one of `snapshots`
    /// sees as the newest over some key.
    pub fn layers_for(&self, snapshots: &[Sequence]) -> Vec<Cow<'_, TombstoneLayer>> {
        let mut layers: Vec<_> = self.tail().map(single_layer).map(Cow::Owned).collect();
        let mut visited = BTreeSet::new();
        for group in &self.state.groups {
            layers.push(Cow::Borrowed(&group.top));
            let paths = snapshots.iter().flat_map(|snapshot| group.history_for(*snapshot));
            for history in paths.filter(|history| visited.insert(std::ptr::from_ref(*history))) {
                match history {
                    History::Tail(list) => {
                        layers.extend(list.iter().map(single_layer).map(Cow::Owned))
                    }
                    History::Merge { hidden, .. } => layers.push(Cow::Borrowed(hidden)),
                }
            }
        }
        layers
    }

    fn tail(&self) -> impl Iterator<Item = Fragment<'_>> {
        let pinned = self.state.tail().take_while(|tombstone| tombstone.sequence <= self.last);
        pinned.map(RangeTombstone::as_fragment)
    }
}

impl State {
    #[inline]
    fn tail(&self) -> impl Iterator<Item = &RangeTombstone> {
        self.tail.iter().map_while(OnceLock::get)
    }

    fn covering(&self, key: &[u8], sequence: Sequence) -> Option<Fragment<'_>> {
        let newest_first = self.tail.iter().rev().filter_map(OnceLock::get);
        let mut in_tail = newest_first.map(RangeTombstone::as_fragment);
        in_tail
            .find(|fragment| fragment.sequence <= sequence && fragment.contains(key))
            .or_else(|| self.groups.iter().rev().find_map(|group| group.covering(key, sequence)))
    }

    /// The next state, once this one's tail is full.
    fn with_tail_as_group(&self) -> Self {
        let mut groups = self.groups.clone();
        let tail: Vec<_> = self.tail().map(RangeTombstone::as_fragment).collect();
        let mut newest = Group::of_tail(&tail);
        while let Some(older) = groups.pop_if(|older| older.count == newest.count) {
            newest = Group::merge(&older, &newest);
        }
        groups.push(Arc::new(newest));
        Self { groups, tail: Default::default() }
    }

    /// It counts the tail as the group that it will become.
    fn memory_bytes(&self) -> usize {
        let groups = self.groups.iter().map(|group| group.top.memory_bytes() + group.history_bytes);
        let tail = self.tail().map(|t| FRAGMENT_OVERHEAD_BYTES + t.span.key_bytes());
        groups.chain(tail).sum()
    }
}

impl Group {
    /// `tail` must be in commit order, and must not be empty.
    fn of_tail(tail: &[Fragment]) -> Self {
        let singles: Vec<_> = tail.iter().copied().map(single_layer).collect();
        let top = TombstoneLayer::flatten(&singles);

        let is_whole = |original: &Fragment| {
            let kept = top.covering(original.start);
            kept.is_some_and(|kept| kept.sequence == original.sequence && kept.end == original.end)
        };
        let mut overlapped = FragmentList::default();
        tail.iter().filter(|original| !is_whole(original)).for_each(|f| overlapped.push(*f));
        overlapped.shrink_to_fit();

        let has_history = overlapped.len() > 0;
        Self {
            count: tail.len(),
            oldest: tail[0].sequence,
            newest: tail[tail.len() - 1].sequence,
            top,
            history_bytes: usize::from(has_history) * size_of::<History>()
                + overlapped.memory_bytes(),
            history: has_history.then(|| Arc::new(History::Tail(overlapped))),
        }
    }

    fn merge(older: &Self, newer: &Self) -> Self {
        let Overlaid { top, hidden } = newer.top.overlay(&older.top);

        let mut history_bytes = older.history_bytes + newer.history_bytes;
        let mut history = None;
        if !hidden.is_empty() || history_bytes > 0 {
            history_bytes += size_of::<History>() + hidden.memory_bytes();
            history = Some(Arc::new(History::Merge {
                hidden,
                newer_from: newer.oldest,
                older: older.history.clone(),
                newer: newer.history.clone(),
            }));
        }
        let count = older.count + newer.count;
        Self { count, oldest: older.oldest, newest: newer.newest, top, history, history_bytes }
    }

    #[inline]
    fn covering(&self, key: &[u8], sequence: Sequence) -> Option<Fragment<'_>> {
        if sequence < self.oldest {
            return None;
        }
        let newest = self.top.covering(key)?;
        if newest.sequence <= sequence {
            return Some(newest);
        }
        let found =
            self.history_for(sequence).filter_map(|history| history.covering(key, sequence));
        found.max_by_key(|fragment| fragment.sequence)
    }

    /// The parts of the history that a reader at `sequence` may need.
    fn history_for(&self, sequence: Sequence) -> impl Iterator<Item = &History> {
        let sees_only_some = (self.oldest..self.newest).contains(&sequence);
        let first = self.history.as_deref().filter(|_| sees_only_some);
        std::iter::successors(first, move |history| match history {
            History::Tail(_) => None,
            History::Merge { newer, newer_from, .. } if sequence >= *newer_from => newer.as_deref(),
            History::Merge { older, .. } => older.as_deref(),
        })
    }
}

impl History {
    /// It leaves out what the histories below this one hold.
    fn covering(&self, key: &[u8], sequence: Sequence) -> Option<Fragment<'_>> {
        let is_visible = |fragment: &Fragment| fragment.sequence <= sequence;
        match self {
            Self::Tail(list) => list.iter().filter(is_visible).filter(|f| f.contains(key)).last(),
            Self::Merge { hidden, .. } => hidden.covering(key).filter(is_visible),
        }
    }
}

fn single_layer(fragment: Fragment) -> TombstoneLayer {
    TombstoneLayer::from_sorted([fragment])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::span::KeyBound;

    fn tombstone(start: u64, end: u64, sequence: u64) -> RangeTombstone {
        let start = start.to_be_bytes().to_vec().into();
        let span = Span { start, end: KeyBound::before(&end.to_be_bytes()) };
        RangeTombstone { span, sequence: Sequence(sequence) }
    }

    #[test]
    fn every_reader_finds_the_newest_tombstone_that_it_sees() {
        let mut rng = fastrand::Rng::with_seed(5);
        for max_width in [2, 5, 30, 300] {
            let tombstones = RangeTombstones::default();
            let mut all = Vec::new();
            for number in 1..=rng.u64(300..600) {
                let start = rng.u64(..300);
                all.push(tombstone(start, start + rng.u64(1..max_width), 2 * number));
                tombstones.push(all[all.len() - 1].clone());
            }
            let pinned = tombstones.pin(Sequence::LATEST).unwrap();

            for visible in (0..1250).step_by(13).map(Sequence) {
                let layers = pinned.layers_for(&[visible]);
                for key in (0..330).map(u64::to_be_bytes) {
                    let over = || all.iter().filter(|t| t.span.contains(&key)).map(|t| t.sequence);
                    let expected = over().filter(|sequence| *sequence <= visible).max();
                    assert_eq!(tombstones.covering(&key, visible, |f| f.sequence), expected);

                    let flushed = layers.iter().filter_map(|layer| layer.covering(&key));
                    assert_eq!(
                        flushed.map(|f| f.sequence).filter(|s| *s <= visible).max(),
                        expected
                    );

                    let has_newer = over().any(|sequence| sequence > visible);
                    assert_eq!(tombstones.any_newer_in(&[Span::of_key(&key)], visible), has_newer);
                }
            }
        }
    }

    #[test]
    fn memory_stays_in_step_with_the_tombstones_however_they_overlap() {
        const COUNT: u64 = 1 << 14;
        // As a batch counts it: two keys, and 16 bytes.
        const SIZE: usize = 32;
        let scatter = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1;
        let patterns: [&dyn Fn(u64) -> (u64, u64); 5] = [
            &|number| (scatter(number), scatter(number) + 1),
            &|number| (0, number),
            &|number| (COUNT - number, COUNT + number),
            &|number| (number, 2 * COUNT + 1 - number),
            &|number| (scatter(number), scatter(number) + (1 << 63) / COUNT),
        ];
        for (index, pattern) in patterns.iter().enumerate() {
            let tombstones = RangeTombstones::default();
            let push = |number| {
                let (start, end) = pattern(number);
                tombstones.push(tombstone(start, end, number))
            };
            let bytes: usize = (1..=COUNT).map(push).sum();
            assert!(bytes <= 4 * SIZE * COUNT as usize, "pattern {index}: {bytes}");
        }
    }
}
