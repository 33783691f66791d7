//! What a store should hold, and random keys, values and options.

use std::collections::BTreeMap;
use std::ops::Bound;

use fastrand::Rng;
use sealstone::{
    CompactionStyle, Compression, DEFAULT_KEYSPACE, Db, Iter, KeyspaceOptions, Result, Sealing,
};

/// The reference for one keyspace: an ordinary ordered map.
pub type Entries = BTreeMap<Vec<u8>, Vec<u8>>;
/// A range of keys, which may be inverted.
pub type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// The keyspaces that random commits use. The last is a FIFO one that never fills.
pub const KEYSPACES: [&str; 4] = [DEFAULT_KEYSPACE, "first keyspace", "second keyspace", "queue"];

/// The reference for a store: its keyspaces by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model(pub BTreeMap<String, Entries>);

impl Default for Model {
    fn default() -> Self {
        Self([(DEFAULT_KEYSPACE.into(), Entries::new())].into())
    }
}

impl Model {
    /// All that `db` holds.
    pub fn read(db: &Db) -> Result<Self> {
        let read = |name: String| Ok((name.clone(), read_all(db.keyspace(name)?.iter())?));
        db.keyspace_names()?.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    /// A keyspace's entries, or none if it is not there.
    pub fn of(&self, keyspace: &str) -> &Entries {
        static NONE: Entries = Entries::new();
        self.0.get(keyspace).unwrap_or(&NONE)
    }
}

/// The default keyspace half of the time.
pub fn random_keyspace(rng: &mut Rng) -> &'static str {
    KEYSPACES[rng.usize(..6).saturating_sub(2)]
}

/// Any options that `keyspace` can be changed to.
pub fn random_options(rng: &mut Rng, keyspace: &str) -> KeyspaceOptions {
    let style = match keyspace == KEYSPACES[3] {
        true => CompactionStyle::Fifo { max_bytes: 1 << 40 },
        false => [CompactionStyle::Levelled, CompactionStyle::Tiered][rng.usize(..2)],
    };
    let options = KeyspaceOptions::new()
        .sealing([Sealing::PerValue, Sealing::PerBlock][rng.usize(..2)])
        .compression(
            [Compression::None, Compression::Lz4, crate::STRONGEST_COMPRESSION][rng.usize(..3)],
        )
        .compaction(style)
        .proofs(keyspace != KEYSPACES[3] && rng.bool());
    if rng.bool() { options } else { options.block_size(64 << rng.u8(..5)) }
}

/// One of about a thousand keys, among them the empty one, keys that are prefixes of others, and
/// keys that differ only after 16 bytes.
pub fn random_key(rng: &mut Rng) -> Vec<u8> {
    let mut key = [&b""[..], b"", b"a", b"a long prefix that is shared/"][rng.usize(..4)].to_vec();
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

/// Panics unless `entries` are those of `model` that are wanted. The bits of `turns` choose the end
/// that each is taken from.
pub fn compare(
    mut entries: Iter,
    model: &Entries,
    is_wanted: impl Fn(&Vec<u8>) -> bool,
    mut turns: u64,
) {
    let mut expected = model.iter().filter(|(key, _)| is_wanted(key));
    loop {
        turns = turns.rotate_right(1);
        let (found, wanted) = match turns % 2 {
            0 => (entries.next(), expected.next()),
            _ => (entries.next_back(), expected.next_back()),
        };
        let found = found.map(Result::unwrap);
        assert_eq!(
            found.as_ref().map(|(k, v)| (&k[..], &v[..])),
            wanted.map(|(k, v)| (&k[..], &v[..]))
        );
        if wanted.is_none() {
            return assert!(entries.next().is_none() && entries.next_back().is_none());
        }
    }
}
