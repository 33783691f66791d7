//! The periodic look for garbage that no write would bring a compaction for.
//!
//! | Finding | When it is acted on |
//! |---|---|
//! | Scans have wasted about as much time on dead entries as removing those would take | Always |
//! | A [survey](GarbageSurvey) puts the garbage at a fifth of the store | Once writes have become few |
//! | The WAL is almost as large as a write buffer | Once writes have become few |
//! | A third of the write buffer has expired | Once writes have become few, or if it is small, have stopped |
//! | An entry in the write buffer expired a day ago | Always |
//!
//! The first two flush if that is needed, and then give the keyspace a [reclaim](super::reclaims).

use std::collections::BTreeMap;
use std::time::Instant;

use sealstone_platform::Result;

use crate::commit::Committer;
use crate::compaction::{GarbageSurvey, ManualCompaction};
use crate::types::deadlines::DeadlineSampler;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::version::{KeyspaceVersion, Version, VersionSet, Waste};

/// A store is quiet if less than a write buffer divided by this was written since the last look. The
/// same amount of garbage is not worth reclaiming.
const WRITE_BUFFER_DIVISOR: u64 = 64;
/// A compaction gets through about this much in the time that a scan takes for one dead entry.
const BYTES_PER_STEP: u64 = 16;
/// What the syncs of one file cost, in the same measure.
const BYTES_PER_FILE: u64 = 256 << 10;
/// The files that a flush and a compaction sync, besides a table for each keyspace.
const FIXED_FILES: u64 = 4;
/// Fewer bytes with a deadline are not worth an early flush, even in a store that is idle.
const MIN_EXPIRING_BYTES: u64 = 16 << 10;
/// The next survey waits at least this many times as long as the last one took.
const SURVEY_PAUSE_FACTOR: u32 = 20;

/// What one look remembers for the next.
#[derive(Default)]
pub(super) struct Inspector {
    written_bytes: u64,
    /// The last survey, and the version set's count of changes when it was taken.
    survey: Option<(GarbageSurvey, u64)>,
    next_survey_at: Option<Instant>,
    /// How the store stood when a survey last led to a reclaim.
    last_reclaimed: Option<Standing>,
    outage_count: u64,
}

#[derive(PartialEq)]
struct Standing {
    visible: Sequence,
    snapshots: Vec<Sequence>,
    wasteful: Vec<KeyspaceId>,
}

/// A reclaim that is to begin, and the flush that it must wait for.
pub(super) struct Request {
    pub keyspace: KeyspaceId,
    pub steps: ManualCompaction,
    pub awaited_flush: Option<Sequence>,
}

impl Inspector {
    /// `count` is the number of compactions that an outage has failed. A reclaim does not repeat a
    /// failed step, so after a new outage it may be incomplete.
    pub fn note_outages(&mut self, count: u64) {
        if std::mem::replace(&mut self.outage_count, count) != count {
            self.forget_last_reclaim();
        }
    }

    /// For a reclaim that did not run in full. The same finding may then lead to another.
    pub fn forget_last_reclaim(&mut self) {
        self.last_reclaimed = None;
    }

    /// `is_at_rest` says that no flush or compaction is running or due. This must not hold the
    /// scheduler's lock.
    pub fn inspect(
        &mut self,
        versions: &VersionSet,
        committer: Committer,
        is_at_rest: bool,
    ) -> Result<Vec<Request>> {
        let tree = &versions.tree;
        let buffer_bytes = versions.options.write_buffer_bytes as u64;
        let written_bytes = tree.counters.committed_bytes.get() + tree.counters.loaded_bytes.get();
        let recent_bytes =
            written_bytes - std::mem::replace(&mut self.written_bytes, written_bytes);
        let is_quiet = is_at_rest && recent_bytes <= buffer_bytes / WRITE_BUFFER_DIVISOR;

        let change_count = versions.change_count();
        let version = tree.version()?;
        let standing = if is_quiet { self.survey(versions, &version, change_count)? } else { None };

        let mut spans = slow_spans(versions, &version);
        let wasteful = standing.iter().flat_map(|standing| &standing.wasteful);
        spans.extend(wasteful.map(|id| (*id, Span::ALL)));

        let must_flush = spans.iter().any(|(id, span)| {
            version.keyspace(*id).is_ok_and(|keyspace| keyspace.active.overlaps(span))
        });
        drop(version);
        let now = tree.time.time_to_record();
        let min_expiring_bytes = match recent_bytes {
            0 => MIN_EXPIRING_BYTES.min(buffer_bytes / 4),
            _ if is_quiet => buffer_bytes / 4,
            _ => u64::MAX,
        };
        if must_flush || is_quiet || tree.time.is_in_use() {
            let is_wanted = |wal_bytes, deadlines: &DeadlineSampler| {
                let is_large = is_quiet && wal_bytes >= buffer_bytes / 4 * 3;
                must_flush || is_large || deadlines.purge_time(min_expiring_bytes) <= now
            };
            if !committer.try_switch_memtables(is_wanted)? && (must_flush || is_quiet) {
                return Ok(Vec::new());
            }
        }

        if standing.is_some() {
            self.last_reclaimed = standing;
        }
        let awaited_flush = tree.version()?.frozen.as_ref().map(|frozen| frozen.last_sequence);
        let request = |(keyspace, span)| {
            tree.wasted_steps.reset(keyspace);
            Request { keyspace, steps: ManualCompaction::to_reclaim(span), awaited_flush }
        };
        Ok(spans.into_iter().map(request).collect())
    }

    /// Returns the keyspaces that have too much garbage, if there are any.
    fn survey(
        &mut self,
        versions: &VersionSet,
        version: &Version,
        change_count: u64,
    ) -> Result<Option<Standing>> {
        self.survey.take_if(|(_, taken_at)| *taken_at != change_count);
        let (survey, _) = match &mut self.survey {
            Some(survey) => survey,
            none => {
                let began = Instant::now();
                if self.next_survey_at.is_some_and(|time| began < time) {
                    return Ok(None);
                }
                let taken = GarbageSurvey::take(version);
                self.next_survey_at = Some(began + began.elapsed() * SURVEY_PAUSE_FACTOR);
                none.insert((taken?, change_count))
            }
        };

        let tree = &versions.tree;
        let min_bytes = versions.options.write_buffer_bytes as u64 / WRITE_BUFFER_DIVISOR;
        let snapshots = tree.snapshots.held();
        let wasteful = survey.wasteful_keyspaces(version, &snapshots, min_bytes);
        let standing = Standing { visible: tree.visible(), snapshots, wasteful };

        // If a whole reclaim has not changed the finding, another would not either.
        let is_new =
            !standing.wasteful.is_empty() && self.last_reclaimed.as_ref() != Some(&standing);
        Ok(is_new.then_some(standing))
    }
}

/// The spans in which scans have wasted enough time to pay for a compaction.
fn slow_spans(versions: &VersionSet, version: &Version) -> BTreeMap<KeyspaceId, Span> {
    let tree = &versions.tree;
    let file_count = FIXED_FILES + version.keyspace_count() as u64;
    let flush_bytes = tree.counters.memtable_bytes.get() + file_count * BYTES_PER_FILE;

    let mut spans = BTreeMap::new();
    for (id, Waste { steps, span }) in tree.wasted_steps.all() {
        let Ok(keyspace) = version.keyspace(id) else {
            tree.wasted_steps.reset(id);
            continue;
        };
        if steps * BYTES_PER_STEP >= flush_bytes + bytes_to_rewrite(keyspace, &span) {
            spans.insert(id, span);
        }
    }
    spans
}

/// About how much a compaction of `span` reads. Level 0 goes down whole, with all that it overlaps.
fn bytes_to_rewrite(keyspace: &KeyspaceVersion, span: &Span) -> u64 {
    let level0 = keyspace.levels.level0().iter().flat_map(|run| &run.tables);
    let spans = level0.map(|table| &table.meta.span).chain([span]);
    let widened = Span::enclosing(spans).expect("there is a span");

    let runs = keyspace.levels.runs().iter();
    let tables = runs.flat_map(|run| &run.tables[run.overlapping(&widened)]);
    tables.map(|table| table.meta.file_bytes).sum()
}
