//! The dead entries that one end of a scan has met since its last live one.
//!
//! A long stretch is recorded in the keyspace's [`DeadSpans`](crate::version::DeadSpans), and a
//! scan that comes to a recorded one jumps over it.

use super::view::ReadView;
use crate::time::Moment;
use crate::types::cursor::{Direction, Entry, Traversal};
use crate::types::span::KeyBound;
use crate::types::timestamp::Timestamp;
use crate::version::{LsmTree, Reach};

/// A shorter stretch is quicker to step over than to look up.
const STEPS_BEFORE_LOOKUP: u64 = 4;
const STEPS_BEFORE_RECORDING: u64 = 8;
/// The records of all keyspaces may take this part of what the index cache may.
const INDEX_CACHE_DIVISOR: usize = 16;

pub(super) struct DeadStretch {
    direction: Direction,
    traversal: Traversal,
    /// Where the scan began, until it has met a live entry.
    scan_start: Option<KeyBound>,
    /// The stretch's first key, once `steps` is above 0.
    first_key: Vec<u8>,
    steps: u64,
    has_looked_up: bool,
    /// Whether the stretch is dead only with a transaction's own writes.
    needs_overlay: bool,
    /// The record that the scan is inside of. The sources may have skipped any entry that it covers,
    /// so it must be applied to every entry until the scan has left it.
    reach: Option<Reach>,
    /// Whether the scan has used a record that holds only with a transaction's own writes.
    has_used_overlays_record: bool,
    /// The steps of all stretches so far.
    pub total_steps: u64,
    /// The latest deadline that those stretches rest on having passed.
    pub latest_expiry: Timestamp,
}

impl DeadStretch {
    pub fn new(view: &ReadView, direction: Direction, scan_start: KeyBound) -> Self {
        let mut stretch = Self {
            direction,
            traversal: Traversal::visible_at(view.sequence, direction),
            scan_start: None,
            first_key: Vec::new(),
            steps: 0,
            has_looked_up: false,
            needs_overlay: false,
            reach: None,
            has_used_overlays_record: false,
            total_steps: 0,
            latest_expiry: Timestamp::ZERO,
        };
        stretch.look_up(view, &scan_start);
        stretch.scan_start = Some(scan_start);
        stretch
    }

    /// How far the record goes that the scan is inside of.
    #[inline]
    pub fn reach(&self) -> Option<&Reach> {
        self.reach.as_ref()
    }

    /// The reach of the record that shows `entry` to be dead, if there is one.
    #[inline]
    pub fn covering(&mut self, entry: Entry) -> Option<&Reach> {
        let Reach { bound, sequence, .. } = self.reach()?;
        let is_old = entry.sequence <= *sequence;
        if !self.traversal.reaches_before(entry.key, bound) {
            self.reach = None;
            // An older record may go on from here.
            self.has_looked_up = false;
        }
        self.reach().filter(|_| is_old)
    }

    /// Notes that the scan has moved past the dead `key`, in `steps`.
    pub fn extend(&mut self, view: &ReadView, key: &[u8], steps: u64, is_overlays_doing: bool) {
        if self.steps == 0 {
            key.clone_into(&mut self.first_key);
        }
        self.steps += steps;
        self.total_steps += steps;
        self.needs_overlay |= is_overlays_doing;

        if self.steps >= STEPS_BEFORE_LOOKUP && self.reach.is_none() && !self.has_looked_up {
            self.has_looked_up = true;
            self.look_up(view, &self.traversal.bound_at(key));
        }
    }

    /// Ends the stretch at the bound that `end` gives, and records it if it was long.
    #[inline]
    pub fn end(&mut self, view: &ReadView, tree: &LsmTree, end: impl FnOnce() -> KeyBound) {
        if self.steps > 0 || self.scan_start.is_some() {
            self.end_nonempty(view, tree, end);
        }
    }

    fn end_nonempty(&mut self, view: &ReadView, tree: &LsmTree, end: impl FnOnce() -> KeyBound) {
        let scan_start = self.scan_start.take();
        let steps = std::mem::take(&mut self.steps);
        let needs_overlay = std::mem::take(&mut self.needs_overlay);
        self.has_looked_up = false;
        if steps < STEPS_BEFORE_RECORDING {
            return;
        }
        let Ok(version) = tree.version() else { return };
        let limit_bytes =
            tree.tables.index_cache.capacity() / INDEX_CACHE_DIVISOR / version.keyspace_count();

        let from = scan_start.unwrap_or_else(|| self.traversal.bound_at(&self.first_key));
        let (spans, sequence) = match &view.overlay {
            Some(overlay) if needs_overlay || self.has_used_overlays_record => {
                (&overlay.dead_spans, overlay.last)
            }
            _ => (&view.keyspace.dead_spans, view.sequence),
        };
        let reach = Reach { bound: end(), sequence, time: self.latest_expiry };
        spans.record(self.direction, from, reach, limit_bytes);
    }

    #[inline]
    fn look_up(&mut self, view: &ReadView, from: &KeyBound) {
        let time = view.time.as_ref().map_or(Timestamp::ZERO, |time| *time);
        if let Some(overlay) = &view.overlay {
            let moment = Moment { sequence: overlay.last, time };
            self.reach = overlay.dead_spans.find(self.direction, from, moment);
            self.has_used_overlays_record |= self.reach.is_some();
        }
        if self.reach.is_none() {
            let moment = Moment { sequence: view.sequence, time };
            self.reach = view.keyspace.dead_spans.find(self.direction, from, moment);
        }
        if let Some(reach) = &self.reach {
            self.latest_expiry = self.latest_expiry.max(reach.time);
        }
    }
}
