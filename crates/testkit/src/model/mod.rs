//! What a store should hold, and random keys, values and options.

mod effect;
mod state;
pub mod time;

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use sealstone::{
    Bytes, CompactionStyle, Compression, DEFAULT_KEYSPACE, Iter, KeyspaceOptions, Result, Sealing,
    ValueSeparation,
};

pub use self::effect::{Effect, Effects};
pub use self::state::{Contents, Model, find_readable};

/// The reference for one keyspace: an ordinary ordered map.
pub type Entries = BTreeMap<Vec<u8>, Vec<u8>>;
/// A range of keys, which may be inverted.
pub type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// Zstandard, or LZ4 in an enclave, where Zstandard does not run.
pub const STRONGEST_COMPRESSION: Compression =
    if cfg!(unix) { Compression::Zstd } else { Compression::Lz4 };

/// The lowest threshold. It sends the largest of the random values to value files.
pub const SEPARATE_EARLY: ValueSeparation = ValueSeparation::AtLeast(64);

/// Tables take other steps for keys that share a prefix as long as this.
const LONG_PREFIX: [u8; 260] = [b'b'; 260];

const FIFO_KEYSPACE: &str = "queue";
/// The keyspaces that random commits use. The last is a FIFO one that never fills.
pub const KEYSPACES: [&str; 4] =
    [DEFAULT_KEYSPACE, "first keyspace", "second keyspace", FIFO_KEYSPACE];

/// Those of [`KEYSPACES`] that are erasable in a workload with all features.
pub const ERASABLE_KEYSPACES: [&str; 2] = [KEYSPACES[2], FIFO_KEYSPACE];

/// The end of a scan that an entry is taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The front.
    Forward,
    /// The back.
    Backward,
}

impl Direction {
    /// Takes the next item from this end.
    pub fn next_of<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::Forward => items.next(),
            Self::Backward => items.next_back(),
        }
    }
}

/// Whether some key is in both ranges.
pub fn overlap(a: &Bounds, b: &Bounds) -> bool {
    // If any key is in both, then the later of their first keys is.
    let key = first_key(a).max(first_key(b));
    a.contains(&key) && b.contains(&key)
}

/// Whether the range is neither empty nor inverted.
pub fn holds_any_key(bounds: &Bounds) -> bool {
    bounds.contains(&first_key(bounds))
}

/// The smallest key that the start bound admits.
pub fn first_key(bounds: &Bounds) -> Vec<u8> {
    match &bounds.0 {
        Bound::Included(key) => key.clone(),
        Bound::Excluded(key) => successor(key),
        Bound::Unbounded => Vec::new(),
    }
}

/// The smallest key that the end bound shuts out, if it has one.
pub fn end_key(bounds: &Bounds) -> Option<Vec<u8>> {
    match &bounds.1 {
        Bound::Included(key) => Some(successor(key)),
        Bound::Excluded(key) => Some(key.clone()),
        Bound::Unbounded => None,
    }
}

/// The range of just `key`.
pub fn only(key: &[u8]) -> Bounds {
    (Bound::Included(key.into()), Bound::Included(key.into()))
}

/// The first key after all that begin with `prefix`, if there is one.
pub fn prefix_end(prefix: &[u8]) -> Option<Bytes> {
    let last = prefix.iter().rposition(|byte| *byte < 0xff)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat().into())
}

/// The smallest key after `key`.
pub fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// One of [`KEYSPACES`], and the default one half of the time.
pub fn random_keyspace(rng: &mut Rng) -> &'static str {
    KEYSPACES[rng.usize(..6).saturating_sub(2)]
}

/// Any options that `keyspace` can be changed to.
pub fn random_options(rng: &mut Rng, keyspace: &str) -> KeyspaceOptions {
    let is_fifo = keyspace == FIFO_KEYSPACE;
    let style = if is_fifo {
        CompactionStyle::Fifo { max_bytes: 1 << 40 }
    } else {
        [CompactionStyle::Levelled, CompactionStyle::Tiered][rng.usize(..2)]
    };
    let separations = [ValueSeparation::Automatic, ValueSeparation::Off, SEPARATE_EARLY];
    let options = KeyspaceOptions::new()
        .value_separation(separations[rng.usize(..3)])
        .sealing([Sealing::PerValue, Sealing::PerBlock][rng.usize(..2)])
        .compression([Compression::None, Compression::Lz4, STRONGEST_COMPRESSION][rng.usize(..3)])
        .compaction(style)
        .proofs(!is_fifo && rng.bool());
    if rng.bool() { options } else { options.block_size(64 << rng.u8(..5)) }
}

/// One of about a thousand keys, among them the empty one, keys that are prefixes of others, and
/// keys that differ only after 16 bytes, or after hundreds.
pub fn random_key(rng: &mut Rng) -> Vec<u8> {
    let prefix: &[u8] = match rng.u8(..32) {
        0 => &LONG_PREFIX,
        1..8 => b"a long prefix that is shared/",
        8..16 => b"a",
        _ => b"",
    };
    let mut key = prefix.to_vec();
    let length = [0, 1, 2, 2, 3, 3, 3, 3][rng.usize(..8)];
    key.extend((0..length).map(|_| [0, 1, b'a', b'b', b'c', 0xfe, 0xff][rng.usize(..7)]));
    key
}

/// Mostly short, sometimes empty, and sometimes larger than a tiny block. Half of them compress.
pub fn random_value(rng: &mut Rng) -> Vec<u8> {
    let most = [0, 8, 8, 8, 20, 20, 60, 300][rng.usize(..8)];
    let period = if rng.bool() { most } else { 5 };
    let pattern: Vec<_> = (0..period).map(|_| rng.u8(..)).collect();
    pattern.into_iter().cycle().take(rng.usize(most / 2..=most)).collect()
}

/// Any two bounds, in either order.
pub fn random_bounds(rng: &mut Rng) -> Bounds {
    let mut bound = || match rng.u8(..5) {
        0 => Bound::Unbounded,
        1 | 2 => Bound::Included(random_key(rng)),
        _ => Bound::Excluded(random_key(rng)),
    };
    (bound(), bound())
}

/// All that a scan yields. Panics unless the keys ascend.
pub fn read_all(entries: Iter) -> Result<Entries> {
    let entries: Vec<_> =
        entries.map(|entry| entry.map(|(k, v)| (k.to_vec(), v.to_vec()))).collect::<Result<_>>()?;
    assert!(entries.is_sorted_by(|a, b| a.0 < b.0), "a scan is out of order");
    Ok(entries.into_iter().collect())
}

/// Panics unless `scan` yields exactly the entries of `model` that are wanted. The bits of
/// `directions` choose the end that each entry is taken from.
pub fn assert_scan_matches(
    mut scan: Iter,
    model: &Entries,
    is_wanted: impl Fn(&Vec<u8>) -> bool,
    mut directions: u64,
) {
    let mut expected = model.iter().filter(|(key, _)| is_wanted(key));
    loop {
        directions = directions.rotate_right(1);
        let direction =
            if directions.is_multiple_of(2) { Direction::Forward } else { Direction::Backward };
        let found = direction.next_of(&mut scan).map(Result::unwrap);
        assert_same_entry(found.as_ref(), direction.next_of(&mut expected));
        if found.is_none() {
            break;
        }
    }
    assert!(scan.next().is_none());
    assert!(scan.next_back().is_none());
}

/// Panics unless a scan and the model gave the same entry, or both gave none.
#[track_caller]
pub fn assert_same_entry(found: Option<&(Bytes, Bytes)>, expected: Option<(&Vec<u8>, &Vec<u8>)>) {
    assert_eq!(
        found.map(|(key, value)| (&key[..], &value[..])),
        expected.map(|(key, value)| (&key[..], &value[..]))
    );
}
