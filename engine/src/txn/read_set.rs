//! What a transaction has read, in bounded memory.
//!
//! Reads that repeat or overlap are merged. If the rest is still over the limit, neighbouring reads are
//! joined into one span. That can only add conflicts, so the transaction stays serializable.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::scan_progress::ScanProgress;
use crate::types::keyspace::KeyspaceId;
use crate::types::span::Span;

/// What a span takes beside its keys, with what the allocator adds for those.
const SPAN_OVERHEAD_BYTES: usize = size_of::<Span>() + 48;
/// Most transactions end before they have recorded this much, and are merged only at their commit.
const FIRST_MERGE_BYTES: usize = 16 << 10;

pub(crate) struct ReadSet {
    spans: BTreeMap<KeyspaceId, Vec<Span>>,
    /// The scans that may still go on.
    scans: Vec<Arc<ScanProgress>>,
    /// What `spans` may take after a merge. They grow to twice that before the next.
    limit_bytes: usize,
    /// How much more may be recorded before the next merge.
    room_bytes: usize,
}

impl ReadSet {
    pub fn new(limit_bytes: usize) -> Self {
        Self {
            spans: BTreeMap::new(),
            scans: Vec::new(),
            limit_bytes,
            room_bytes: FIRST_MERGE_BYTES,
        }
    }

    pub fn add_key(&mut self, keyspace: KeyspaceId, key: &[u8]) {
        let span = Span::of_key(key);
        self.make_room(memory_bytes(&span));
        self.spans.entry(keyspace).or_default().push(span);
    }

    pub fn add_scan(&mut self, scan: Arc<ScanProgress>) {
        self.make_room(size_of::<ScanProgress>() + memory_bytes(&scan.span));
        self.scans.push(scan);
    }

    /// Every span that was read. They may overlap.
    pub fn into_spans(mut self) -> BTreeMap<KeyspaceId, Vec<Span>> {
        for scan in &self.scans {
            self.spans.entry(scan.keyspace).or_default().extend(scan.spans_read());
        }
        self.spans
    }

    fn make_room(&mut self, bytes: usize) {
        if bytes > self.room_bytes {
            self.merge();
        }
        self.room_bytes = self.room_bytes.saturating_sub(bytes);
    }

    fn merge(&mut self) {
        // A scan that no iterator shares has come as far as it will.
        for scan in self.scans.extract_if(.., |scan| Arc::strong_count(scan) == 1) {
            self.spans.entry(scan.keyspace).or_default().extend(scan.spans_read());
        }
        for spans in self.spans.values_mut() {
            *spans = Span::union(std::mem::take(spans));
        }
        while self.span_bytes() > self.limit_bytes {
            if !self.widen() {
                break;
            }
        }
        for spans in self.spans.values_mut() {
            spans.shrink_to_fit();
        }

        // The next merge comes once the set has doubled, so that merging costs each read little.
        let kept_bytes = self.span_bytes() + self.scans.len() * size_of::<ScanProgress>();
        self.room_bytes = kept_bytes.max(FIRST_MERGE_BYTES);
    }

    /// Joins the spans in pairs, in the keyspace where they take the most memory. Returns false if every
    /// keyspace is down to one span of all keys.
    fn widen(&mut self) -> bool {
        let can_shrink = |spans: &&mut Vec<Span>| spans.iter().any(|span| *span != Span::ALL);
        let largest =
            self.spans.values_mut().filter(can_shrink).max_by_key(|spans| total_bytes(spans));
        let Some(spans) = largest else { return false };
        *spans = match spans.len() {
            1 => vec![Span::ALL],
            _ => spans.chunks(2).filter_map(Span::enclosing).collect(),
        };
        true
    }

    fn span_bytes(&self) -> usize {
        self.spans.values().map(|spans| total_bytes(spans)).sum()
    }
}

fn memory_bytes(span: &Span) -> usize {
    SPAN_OVERHEAD_BYTES + span.key_bytes()
}

fn total_bytes(spans: &[Span]) -> usize {
    spans.iter().map(memory_bytes).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYSPACE: KeyspaceId = KeyspaceId(0);

    #[test]
    fn repeated_reads_and_scans_are_kept_once() {
        let mut reads = ReadSet::new(usize::MAX);
        for _ in 0..20_000 {
            reads.add_key(KEYSPACE, b"a");
            let scan =
                Arc::new(ScanProgress::new(KEYSPACE, Span::with_prefix(b"m"), Arc::default()));
            reads.add_scan(scan.clone());
            scan.record_end();
            assert!(reads.spans[&KEYSPACE].len() + reads.scans.len() < 200);
        }
        let spans = Span::union(reads.into_spans().remove(&KEYSPACE).unwrap());
        assert_eq!(spans, [Span::of_key(b"a"), Span::with_prefix(b"m")]);
    }

    #[test]
    fn reads_beyond_the_limit_stay_within_it_and_none_is_forgotten() {
        const LIMIT_BYTES: usize = 32 << 10;
        for (count, key_bytes) in [(20_000, 8), (100, 20_000)] {
            let mut rng = fastrand::Rng::with_seed(1);
            let mut reads = ReadSet::new(LIMIT_BYTES);
            let mut keys = Vec::new();
            for _ in 0..count {
                let keyspace = KeyspaceId(rng.u64(..3));
                let mut key = vec![0; key_bytes];
                rng.fill(&mut key[..8]);
                reads.add_key(keyspace, &key);
                assert!(reads.span_bytes() <= 2 * LIMIT_BYTES + 3 * key_bytes);
                keys.push((keyspace, key));
            }
            let mut spans = reads.into_spans();
            for spans in spans.values_mut() {
                *spans = Span::union(std::mem::take(spans));
            }
            assert!(
                keys.iter().all(|(keyspace, key)| Span::of_key(key).overlaps_any(&spans[keyspace]))
            );
        }
    }
}
