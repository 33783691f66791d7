//! Merges several sorted sources into one stream of entries, with a loser tree (a tournament tree).

use sealstone_platform::Result;

use super::source::SourceCursor;
use crate::table::ValuePointer;
use crate::types::cursor::{Cursor, Entry, Traversal};
use crate::types::key_order::abbreviate;
use crate::types::sequence::Sequence;
use crate::types::span::KeyBound;

/// Merges sources that are given newest first. Equal keys come out in the order of their sources,
/// and so newest first too.
pub(crate) struct MergingCursor {
    sources: Vec<SourceCursor>,
    traversal: Traversal,
    /// The first 16 bytes of each source's key, which settle most comparisons. They are inverted in
    /// a backward traversal, so that the smallest always wins.
    abbreviations: Vec<u128>,
    /// Element 0 is the source that won, and each other element the loser of the match at that
    /// node. Node `n` has the children `2n` and `2n + 1`, and source `i` is leaf `sources.len() +
    /// i`.
    tree: Vec<usize>,
}

/// The abbreviation of a source that has ended. A key can have it too, and `beats` resolves that
/// tie.
const ENDED: u128 = u128::MAX;

impl MergingCursor {
    /// Starts at the first entry beyond `from`. There must be at least one source.
    pub fn new(
        mut sources: Vec<SourceCursor>,
        traversal: Traversal,
        from: &KeyBound,
    ) -> Result<Self> {
        for source in &mut sources {
            source.seek(from)?;
        }
        Ok(Self::of_positioned(sources, traversal))
    }

    /// Like [`MergingCursor::new`], for sources that have been moved to where they start.
    pub fn of_positioned(sources: Vec<SourceCursor>, traversal: Traversal) -> Self {
        let count = sources.len();
        let mut merger =
            Self { sources, traversal, abbreviations: vec![ENDED; count], tree: vec![0; count] };
        merger.rebuild();
        merger
    }

    /// The source of the current entry.
    #[inline]
    pub fn source(&self) -> usize {
        self.tree[0]
    }

    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.sources[self.source()].entry()
    }

    /// Where the current entry's value is, if that is in a value file.
    #[inline]
    pub fn pointer(&self) -> Option<ValuePointer> {
        self.sources[self.source()].pointer()
    }

    /// See [`Cursor::open`].
    #[inline]
    pub fn open(&mut self) -> Result<(&[u8], &[u8])> {
        self.sources[self.tree[0]].open()
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let mut winner = self.source();
        self.sources[winner].advance()?;
        self.abbreviations[winner] = self.abbreviation_of(winner);

        // Only the matches between that source and the root can have another outcome.
        let mut node = (self.sources.len() + winner) / 2;
        while node > 0 {
            if self.beats(self.tree[node], winner) {
                std::mem::swap(&mut self.tree[node], &mut winner);
            }
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }

    /// Moves past every version of `key`, which is the current entry's.
    #[inline]
    pub fn skip_key(&mut self, key: &[u8]) -> Result<()> {
        let abbreviation = self.abbreviations[self.source()];
        self.advance()?;
        while self.abbreviations[self.source()] == abbreviation
            && self.entry().is_some_and(|entry| entry.key == key)
        {
            self.advance()?;
        }
        Ok(())
    }

    /// Moves past a range tombstone of `source` that ends at `bound`. It deletes all that later
    /// sources hold under it, and the older entries of its own. Returns how many entries were
    /// stepped over.
    pub fn skip_under_tombstone(
        &mut self,
        source: usize,
        bound: &KeyBound,
        sequence: Sequence,
    ) -> Result<u64> {
        let steps = self.sources[source].skip_older(bound, sequence)?;
        for later in &mut self.sources[source + 1..] {
            if later.entry().is_some_and(|entry| self.traversal.reaches_before(entry.key, bound)) {
                later.seek(bound)?;
            }
        }
        self.rebuild();
        Ok(steps)
    }

    /// Calls [`Cursor::skip_older`] for each source. Older entries may still follow a newer one.
    pub fn skip_older(&mut self, bound: &KeyBound, sequence: Sequence) -> Result<u64> {
        let mut steps = 0;
        for source in &mut self.sources {
            steps += source.skip_older(bound, sequence)?;
        }
        self.rebuild();
        Ok(steps)
    }

    fn rebuild(&mut self) {
        for source in 0..self.sources.len() {
            self.abbreviations[source] = self.abbreviation_of(source);
        }
        self.tree[0] = self.play_matches(1);
    }

    /// Plays all matches under `node`, and returns their winner.
    fn play_matches(&mut self, node: usize) -> usize {
        if let Some(source) = node.checked_sub(self.sources.len()) {
            return source;
        }
        let left = self.play_matches(2 * node);
        let right = self.play_matches(2 * node + 1);
        if self.beats(left, right) {
            self.tree[node] = right;
            left
        } else {
            self.tree[node] = left;
            right
        }
    }

    #[inline]
    fn abbreviation_of(&self, source: usize) -> u128 {
        self.sources[source].entry().map_or(ENDED, |entry| {
            let abbreviation = u128::from_be_bytes(abbreviate(entry.key));
            if self.traversal.is_backward() { !abbreviation } else { abbreviation }
        })
    }

    /// Whether the entry of source `a` comes before that of source `b`.
    #[inline]
    fn beats(&self, a: usize, b: usize) -> bool {
        if self.abbreviations[a] != self.abbreviations[b] {
            return self.abbreviations[a] < self.abbreviations[b];
        }
        match (self.sources[a].entry(), self.sources[b].entry()) {
            (Some(first), Some(second)) => {
                let order = first.key.cmp(second.key);
                let order = if self.traversal.is_backward() { order.reverse() } else { order };
                order.then(a.cmp(&b)).is_lt()
            }
            (first, _) => first.is_some(),
        }
    }
}
