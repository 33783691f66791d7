//! A range scan: the live keys and values of a span, from either end.

use bytes::{Bytes, BytesMut};
use sealstone_platform::Result;

use super::dead_stretch::DeadStretch;
use super::merge::MergingCursor;
use super::source::SourceCursor;
use super::view::{ReadView, SourceTombstone, TombstonePages};
use crate::types::cursor::{Cursor, Direction, Traversal};
use crate::types::entry_kind::EntryKind;
use crate::types::fetch::Fetch;
use crate::types::key_order::successor;
use crate::types::span::{KeyBound, Span};
use crate::types::timestamp::Timestamp;
use crate::version::{LsmTree, Reach, Waste};

/// Results are cut from buffers of this size, so keeping one pins little memory.
const OUTPUT_BYTES: usize = 4 << 10;
/// A scan that steps over fewer dead entries gives no reason for a compaction.
const MIN_WASTED_STEPS: u64 = 64;

/// The live entries of a span as of one sequence, from both ends until they meet.
pub(crate) struct Scan {
    pub read_view: ReadView,
    span: Span,
    has_range_tombstones: bool,
    /// Each end is started when it is first asked for an entry.
    front: Option<ScanEnd>,
    back: Option<ScanEnd>,
    has_ended: bool,
    /// The deadline of the entry that was yielded last.
    pub deadline: Timestamp,
    /// Whether that entry is one of a transaction's own writes.
    pub is_own_write: bool,
    output: BytesMut,
}

struct ScanEnd {
    merger: MergingCursor,
    stop_bound: KeyBound,
    /// The key that was last yielded or found deleted. The merger stays on a yielded key until the
    /// next call, so a scan reads nothing that it is not asked for.
    last_key: Vec<u8>,
    dead: DeadStretch,
    tombstone_pages: TombstonePages,
}

impl Scan {
    /// `span` must not be empty.
    pub fn new(read_view: ReadView, span: Span) -> Self {
        let has_range_tombstones = read_view.has_range_tombstones();
        Self {
            read_view,
            span,
            has_range_tombstones,
            front: None,
            back: None,
            has_ended: false,
            deadline: Timestamp::NEVER,
            is_own_write: false,
            output: BytesMut::new(),
        }
    }

    /// The next key and value in `direction`. After `None` or an error, the scan must not be used
    /// again in either direction.
    #[inline]
    pub fn next<F: Fetch>(
        &mut self,
        direction: Direction,
        tree: &LsmTree,
    ) -> Result<Option<(Bytes, Bytes)>> {
        let traversal = Traversal::visible_at(self.read_view.sequence, direction);
        let (end, opposite) = match direction {
            Direction::Forward => (&mut self.front, &self.back),
            Direction::Backward => (&mut self.back, &self.front),
        };
        let end = match end {
            Some(end) => {
                end.merger.skip_key(&end.last_key)?;
                end
            }
            None => end.insert(ScanEnd::new(&self.read_view, &self.span, direction)?),
        };

        while let Some(entry) = end.merger.entry() {
            let ends_have_met = opposite.as_ref().is_some_and(|opposite| match direction {
                Direction::Forward => *entry.key >= *opposite.last_key,
                Direction::Backward => *entry.key <= *opposite.last_key,
            });
            if ends_have_met {
                self.has_ended = true;
                return Ok(None);
            }
            if !traversal.reaches_before(entry.key, &end.stop_bound) {
                break;
            }

            self.deadline = entry.kind.deadline();
            self.is_own_write = self.read_view.is_overlay(end.merger.source());
            if end.skip_if_dead(&self.read_view, self.has_range_tombstones, traversal)? {
                continue;
            }
            end.dead.end(&self.read_view, tree, || traversal.bound_at(&end.last_key));
            let (key, value) =
                if F::OPENS_VALUE { end.merger.open()? } else { (&end.last_key[..], &[][..]) };
            return Ok(Some(copy_out(&mut self.output, key, value)));
        }

        end.dead.end(&self.read_view, tree, || end.stop_bound.clone());
        self.has_ended = true;
        Ok(None)
    }

    /// The part of the span that lies between the two ends.
    pub fn span_ahead(&self) -> Span {
        let mut span = self.span.clone();
        if let Some(front) = &self.front {
            span.start = successor(&front.last_key);
        }
        if let Some(back) = &self.back {
            span.end = KeyBound::before(&back.last_key);
        }
        span
    }

    /// The latest deadline that the scan's results from this end rest on having passed, or zero.
    #[inline]
    pub fn latest_expiry(&self, direction: Direction) -> Timestamp {
        let end = match direction {
            Direction::Forward => &self.front,
            Direction::Backward => &self.back,
        };
        end.as_ref().map_or(Timestamp::ZERO, |end| end.dead.latest_expiry)
    }

    /// Tells `tree` how many dead entries the scan has stepped over. Call it once, at the end.
    pub fn report_waste(&self, tree: &LsmTree) {
        let ends = self.front.iter().chain(&self.back);
        let steps: u64 = ends.map(|end| end.dead.total_steps).sum();
        if steps > 0 {
            tree.counters.dead_entries_stepped.add(steps);
        }
        if steps >= MIN_WASTED_STEPS {
            let waste = Waste { steps, span: self.span_visited() };
            tree.wasted_steps.add(self.read_view.keyspace.meta.id, waste);
        }
    }

    fn span_visited(&self) -> Span {
        let mut span = self.span.clone();
        match (&self.front, &self.back) {
            _ if self.has_ended => {}
            (Some(front), None) => span.end = KeyBound::after(&front.last_key),
            (None, Some(back)) => span.start = Bytes::copy_from_slice(&back.last_key),
            _ => {}
        }
        span
    }
}

impl ScanEnd {
    fn new(read_view: &ReadView, span: &Span, direction: Direction) -> Result<Self> {
        let traversal = Traversal::visible_at(read_view.sequence, direction);
        let start = span.seek_bound(traversal);
        let dead = DeadStretch::new(read_view, direction, start.clone());

        let mut sources = read_view.sources(span, direction);
        for source in sources.iter().filter(|_| dead.reach().is_none()) {
            if let SourceCursor::Run(cursor) = source {
                cursor.prefetch(&start)?;
            }
        }
        for source in &mut sources {
            match dead.reach() {
                // This saves reading a block of which nothing is wanted.
                Some(reach) if source.has_nothing_after(reach.sequence) => {
                    source.seek(&reach.bound)?
                }
                _ => source.seek(&start)?,
            }
        }
        Ok(Self {
            merger: MergingCursor::of_positioned(sources, traversal),
            stop_bound: span.stop_bound(traversal),
            last_key: Vec::new(),
            dead,
            tombstone_pages: TombstonePages::default(),
        })
    }

    /// Makes the current entry's key the last one. If that has no value, it moves past the key and
    /// perhaps further dead entries, and returns true.
    #[inline]
    fn skip_if_dead(
        &mut self,
        view: &ReadView,
        has_range_tombstones: bool,
        traversal: Traversal,
    ) -> Result<bool> {
        let entry = self.merger.entry().expect("the merger is on an entry");
        entry.key.clone_into(&mut self.last_key);

        if let Some(Reach { bound, sequence, .. }) = self.dead.covering(entry) {
            let steps = self.merger.skip_older(bound, *sequence)?;
            self.dead.extend(view, &self.last_key, steps.max(1), false);
            return Ok(true);
        }

        let mut deciding_source = self.merger.source();
        let mut steps = 1;
        if has_range_tombstones
            && let Some(SourceTombstone { source, tombstone }) =
                view.covering_tombstone(entry.key, deciding_source, &mut self.tombstone_pages)?
            && tombstone.sequence > entry.sequence
        {
            let bound = tombstone.span.stop_bound(traversal);
            steps = self.merger.skip_under_tombstone(source, &bound, tombstone.sequence)?.max(1);
            deciding_source = source;
        } else {
            match entry.kind {
                EntryKind::Put((), deadline) if view.has_passed(deadline)? => {
                    self.dead.latest_expiry = self.dead.latest_expiry.max(deadline);
                }
                EntryKind::Put(..) => return Ok(false),
                EntryKind::Delete => {}
            }
            self.merger.skip_key(&self.last_key)?;
        }
        self.dead.extend(view, &self.last_key, steps, view.is_overlay(deciding_source));
        Ok(true)
    }
}

/// Copies a result out of the cursor. Small results share `output`, which saves an allocation for
/// each.
#[inline(always)]
fn copy_out(output: &mut BytesMut, key: &[u8], value: &[u8]) -> (Bytes, Bytes) {
    let bytes = key.len() + value.len();
    if bytes > OUTPUT_BYTES {
        return (Bytes::copy_from_slice(key), Bytes::copy_from_slice(value));
    }

    if output.capacity() < bytes && !output.try_reclaim(OUTPUT_BYTES) {
        *output = BytesMut::with_capacity(OUTPUT_BYTES);
    }
    output.extend_from_slice(key);
    output.extend_from_slice(value);
    let key = output.split_to(key.len()).freeze();
    let value = output.split().freeze();
    (key, value)
}
