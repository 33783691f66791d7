//! Finds the rank of a sorted set's entry, and the entry of a rank, without counting from one end.
//!
//! Level 0 is the entries themselves, in the order of their *sort keys*. Each higher level cuts them into
//! buckets, and stores how many each holds under the sort key at which it starts. The first starts at the
//! empty key. A bucket starts where one of the level below does, so a search descends as in a B-tree.
//!
//! | Members | Levels above 0 | A search reads at most about |
//! |---|---|---|
//! | 1,024 | 0 | 1,000 entries |
//! | 262,144 | 1 | 1,500 |
//! | 67 million | 2 | 2,000 |
//!
//! A change costs one seek and one small write on each level. Changes that fall into one bucket share those.

use bytes::Bytes;

use super::collection::Collection;
use super::dataset::Dataset;
use super::decoder::{Decoder, undecodable};
use crate::abort::Outcome;
use crate::store::{Direction, Fetch, Span};

pub(super) const ENTRY_TAG: u8 = b's';
const BUCKET_TAG: u8 = b'r';

/// The capacity of a bucket on level 1. The unit tests need many levels from few members.
const FIRST_CAPACITY: u64 = if cfg!(test) { 8 } else { 1024 };
/// How many times larger it is on each further level.
const GROWTH: u64 = if cfg!(test) { 4 } else { 256 };

/// An entry that was added to level 0, or removed from it.
pub(super) struct Change {
    pub sort_key: Bytes,
    /// 1 or -1.
    pub delta: i64,
}

struct Bucket {
    start: Bytes,
    count: u64,
}

fn capacity(level: u8) -> u64 {
    FIRST_CAPACITY.saturating_mul(GROWTH.saturating_pow(u32::from(level) - 1))
}

fn prefix(level: u8) -> Vec<u8> {
    if level == 0 { vec![ENTRY_TAG] } else { vec![BUCKET_TAG, level] }
}

fn bucket_key(level: u8, start: &[u8]) -> Vec<u8> {
    [&prefix(level), start].concat()
}

/// The buckets that start in `span`. On level 0, each entry counts as a bucket of one.
fn buckets<'a>(
    set: &Collection,
    data: &'a Dataset,
    level: u8,
    span: &Span,
    direction: Direction,
) -> impl Iterator<Item = Outcome<Bucket>> + use<'a> {
    let prefix = prefix(level);
    let fetch = if level == 0 { Fetch::Keys } else { Fetch::Values };
    set.scan(data, &span.under(&prefix), direction, fetch).map(move |entry| {
        let (mut key, value) = entry?;
        let count = if level == 0 { 1 } else { Decoder(value).u64()? };
        Ok(Bucket { start: key.split_off(prefix.len()), count })
    })
}

/// The last bucket that starts before `end`.
fn last_bucket(set: &Collection, data: &Dataset, level: u8, end: Bytes) -> Outcome<Bucket> {
    let span = Span::new(Bytes::new(), end);
    buckets(set, data, level, &span, Direction::Backward).next().ok_or_else(undecodable)?
}

/// How many entries are before `sort_key`.
pub(super) fn rank(set: &Collection, data: &Dataset, sort_key: &[u8]) -> Outcome<usize> {
    let mut rank = 0;
    let mut span = Span::new(Bytes::new(), sort_key.to_vec());
    for level in (0..=set.record.rank_levels).rev() {
        let mut last_count = 0;
        for bucket in buckets(set, data, level, &span.clone(), Direction::Forward) {
            let bucket = bucket?;
            rank += bucket.count;
            last_count = bucket.count;
            span.start = bucket.start;
        }
        // The last bucket may reach beyond the key, so the next level counts its part.
        if level > 0 {
            rank -= last_count;
        }
    }
    Ok(rank as usize)
}

/// The sort key of the entry that has `rank`, which must be less than the set's length.
pub(super) fn sort_key_at(set: &Collection, data: &Dataset, rank: usize) -> Outcome<Bytes> {
    let rank = rank as u64;
    let rank_from_end = set.record.len - 1 - rank;
    if rank_from_end < rank.min(FIRST_CAPACITY / 2) {
        let entries = buckets(set, data, 0, &Span::ALL, Direction::Backward);
        return Ok(find_bucket(entries, rank_from_end)?.0);
    }

    let top_level = if rank < FIRST_CAPACITY / 2 { 0 } else { set.record.rank_levels };
    let mut start = Bytes::new();
    let mut rank_in_bucket = rank;
    for level in (0..=top_level).rev() {
        let candidates = buckets(set, data, level, &Span::from(start), Direction::Forward);
        (start, rank_in_bucket) = find_bucket(candidates, rank_in_bucket)?;
    }
    Ok(start)
}

/// The start of the bucket that holds `rank`, and the rank within it.
fn find_bucket(
    buckets: impl Iterator<Item = Outcome<Bucket>>,
    mut rank: u64,
) -> Outcome<(Bytes, u64)> {
    for bucket in buckets {
        let bucket = bucket?;
        if rank < bucket.count {
            return Ok((bucket.start, rank));
        }
        rank -= bucket.count;
    }
    Err(undecodable())
}

/// Brings the index up to date, after level 0 and the set's length have been changed.
pub(super) fn update(
    set: &mut Collection,
    data: &mut Dataset,
    mut changes: Vec<Change>,
) -> Outcome {
    let levels = set.record.rank_levels;
    if levels > 0 && set.record.len <= FIRST_CAPACITY / 4 {
        set.record.rank_levels = 0;
        return set.delete_range(data, &Span::with_prefix(&[BUCKET_TAG]));
    }

    // Splitting and merging rely on the counts of all levels, so those come first.
    changes.sort_unstable_by(|a, b| a.sort_key.cmp(&b.sort_key));
    let mut unbalanced = Vec::new();
    for level in 1..=levels {
        for start in apply(set, data, level, &changes)? {
            unbalanced.push((level, start));
        }
    }
    for (level, start) in unbalanced {
        rebalance(set, data, level, start)?;
    }

    while set.record.len > capacity(set.record.rank_levels + 1) {
        set.record.rank_levels += 1;
        let whole = Bucket { start: Bytes::new(), count: set.record.len };
        split(set, data, set.record.rank_levels, whole)?;
    }
    Ok(())
}

/// Adds the sorted `changes` to the counts. Returns the starts of the buckets that are too full or too empty.
fn apply(
    set: &mut Collection,
    data: &mut Dataset,
    level: u8,
    mut changes: &[Change],
) -> Outcome<Vec<Bytes>> {
    let mut unbalanced = Vec::new();
    while let Some(last) = changes.last() {
        let mut bucket = last_bucket(set, data, level, Span::successor(&last.sort_key))?;
        let (earlier, inside) =
            changes.split_at(changes.partition_point(|change| change.sort_key < bucket.start));
        changes = earlier;

        let delta: i64 = inside.iter().map(|change| change.delta).sum();
        if delta == 0 {
            continue;
        }
        bucket.count = bucket.count.checked_add_signed(delta).ok_or_else(undecodable)?;
        write(set, data, level, &bucket)?;
        if bucket.count > capacity(level) || is_sparse(level, &bucket) {
            unbalanced.push(bucket.start);
        }
    }
    Ok(unbalanced)
}

fn is_sparse(level: u8, bucket: &Bucket) -> bool {
    bucket.count <= capacity(level) / 8 && !bucket.start.is_empty()
}

fn rebalance(set: &mut Collection, data: &mut Dataset, level: u8, start: Bytes) -> Outcome {
    let Some(count) = set.get(data, &bucket_key(level, &start))? else { return Ok(()) };
    let bucket = Bucket { start, count: Decoder(count).u64()? };
    if bucket.count > capacity(level) {
        return split(set, data, level, bucket);
    }
    let starts_higher_bucket = set.get(data, &bucket_key(level + 1, &bucket.start))?.is_some();
    if !is_sparse(level, &bucket) || starts_higher_bucket {
        return Ok(());
    }

    set.delete(data, &bucket_key(level, &bucket.start))?;
    let mut previous = last_bucket(set, data, level, bucket.start.clone())?;
    previous.count += bucket.count;
    write(set, data, level, &previous)?;
    if previous.count > capacity(level) {
        split(set, data, level, previous)?;
    }
    // The bucket below may have been kept only because this one started there.
    if level > 1 {
        rebalance(set, data, level - 1, bucket.start)?;
    }
    Ok(())
}

/// Cuts `whole` into buckets that are about half full.
fn split(set: &mut Collection, data: &mut Dataset, level: u8, whole: Bucket) -> Outcome {
    let half = capacity(level) / 2;
    let mut parts = Vec::new();
    let mut part = Bucket { start: whole.start.clone(), count: 0 };
    let mut remaining = whole.count;
    for lower in buckets(set, data, level - 1, &Span::from(whole.start), Direction::Forward) {
        let lower = lower?;
        if part.count >= half {
            parts.push(std::mem::replace(&mut part, Bucket { start: lower.start, count: 0 }));
        }
        if part.count == 0 && remaining <= capacity(level) {
            break;
        }
        part.count += lower.count;
        remaining = remaining.checked_sub(lower.count).ok_or_else(undecodable)?;
        if remaining == 0 {
            break;
        }
    }
    part.count += remaining;
    parts.push(part);
    parts.iter().try_for_each(|part| write(set, data, level, part))
}

fn write(set: &mut Collection, data: &mut Dataset, level: u8, bucket: &Bucket) -> Outcome {
    set.put(data, &bucket_key(level, &bucket.start), bucket.count.to_be_bytes().to_vec())
}
