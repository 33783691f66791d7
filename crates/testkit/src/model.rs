//! What a store should hold, and random things to do to one.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use sealstone::{Batch, Db, Durability, Iter, Result};

/// The reference: an ordinary ordered map.
pub type Model = BTreeMap<Vec<u8>, Vec<u8>>;
/// A range of keys, which may be inverted.
pub type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// One change.
#[derive(Clone, Debug)]
pub enum Write {
    /// A key and its value.
    Put(Vec<u8>, Vec<u8>),
    /// A key.
    Delete(Vec<u8>),
    /// A range of keys.
    DeleteRange(Bounds),
}

impl Write {
    /// Mostly puts, and range deletes that are mostly narrow.
    pub fn random(rng: &mut Rng) -> Self {
        let key = random_key(rng);
        match rng.u8(..100) {
            0 => Self::DeleteRange(random_bounds(rng)),
            1..8 => {
                let end = [&key[..], &[rng.u8(..)]].concat();
                Self::DeleteRange((Bound::Included(key), Bound::Excluded(end)))
            }
            8..25 => Self::Delete(key),
            _ => Self::Put(key, random_value(rng)),
        }
    }

    /// Changes the model.
    pub fn apply(&self, model: &mut Model) {
        match self {
            Self::Put(key, value) => drop(model.insert(key.clone(), value.clone())),
            Self::Delete(key) => drop(model.remove(key)),
            Self::DeleteRange(bounds) => model.retain(|key, _| !bounds.contains(key)),
        }
    }
}

/// Changes that are committed together.
#[derive(Clone, Debug)]
pub struct Commit {
    /// In order.
    pub writes: Vec<Write>,
    /// `None` leaves it to the store.
    pub durability: Option<Durability>,
}

impl Commit {
    /// One write, a few, or now and then more than a tiny write buffer holds.
    pub fn random(rng: &mut Rng) -> Self {
        let count = [1, 1, 1, 1, 1, 2, 3, 5, 8, 40][rng.usize(..10)];
        let durabilities =
            [None, Some(Durability::Buffered), Some(Durability::Os), Some(Durability::Disk)];
        Self {
            writes: (0..rng.usize(1..=count)).map(|_| Write::random(rng)).collect(),
            durability: durabilities[rng.usize(..4)],
        }
    }

    /// Changes the model.
    pub fn apply(&self, model: &mut Model) {
        self.writes.iter().for_each(|write| write.apply(model));
    }

    /// Changes the store, through the plain methods where they suffice.
    pub fn run(&self, db: &Db) -> Result<()> {
        match (&self.writes[..], self.durability) {
            ([Write::Put(key, value)], None) => db.put(key, value),
            ([Write::Delete(key)], None) => db.delete(key),
            ([Write::DeleteRange(bounds)], None) => db.delete_range(bounds.clone()),
            _ => self.batch(db).commit(),
        }
    }

    /// The changes as a batch.
    pub fn batch(&self, db: &Db) -> Batch {
        let mut batch = db.batch();
        for write in &self.writes {
            match write {
                Write::Put(key, value) => batch.put(key, value),
                Write::Delete(key) => batch.delete(key),
                Write::DeleteRange(bounds) => batch.delete_range(bounds.clone()),
            };
        }
        self.durability.map(|durability| batch.durability(durability));
        batch
    }
}

/// One of about a thousand keys, among them the empty one, keys that are prefixes of others, and
/// keys that differ only after 16 bytes.
pub fn random_key(rng: &mut Rng) -> Vec<u8> {
    let mut key = [&b""[..], b"", b"a", b"a long prefix that is shared/"][rng.usize(..4)].to_vec();
    let length = [0, 1, 2, 2, 3, 3, 3, 3][rng.usize(..8)];
    key.extend((0..length).map(|_| [0, 1, b'a', b'b', b'c', 0xfe, 0xff][rng.usize(..7)]));
    key
}

/// Mostly short, sometimes empty, and sometimes larger than a tiny block.
pub fn random_value(rng: &mut Rng) -> Vec<u8> {
    let most = [0, 8, 8, 8, 20, 20, 60, 300][rng.usize(..8)];
    (0..rng.usize(most / 2..=most)).map(|_| rng.u8(..)).collect()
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
pub fn read_all(entries: Iter) -> Result<Model> {
    let entries: Vec<_> =
        entries.map(|entry| entry.map(|(k, v)| (k.to_vec(), v.to_vec()))).collect::<Result<_>>()?;
    assert!(entries.is_sorted_by(|a, b| a.0 < b.0), "a scan is out of order");
    Ok(entries.into_iter().collect())
}
