//! Chooses commits: plain ones, which any store takes, and ones that also use expiry and erasure.

use std::ops::Bound;

use fastrand::Rng;
use sealstone::Durability;

use super::{Commit, Kind, Write};
use crate::model::time::{Lifetime, random_ttl};
use crate::model::{
    ERASABLE_KEYSPACES, Entries, KEYSPACES, random_bounds, random_key, random_keyspace,
    random_options, random_value,
};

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

    /// Gives half of the puts a lifetime.
    pub fn with_random_lifetime(self, rng: &mut Rng) -> Self {
        match self {
            Self::Put(key, value) if rng.bool() => {
                Self::PutExpiring(key, value, Lifetime::random(rng))
            }
            write => write,
        }
    }
}

impl Commit {
    /// Mostly writes, and now and then a load or a change of keyspaces.
    pub fn random(rng: &mut Rng) -> Self {
        let name = KEYSPACES[rng.usize(1..KEYSPACES.len())];
        match rng.u8(..100) {
            0..8 => Self::of_keyspace(Kind::Set(name, random_options(rng, name))),
            8 => Self::of_keyspace(Kind::Drop(name)),
            9..13 => {
                let name = random_keyspace(rng);
                let entries: Entries =
                    (0..rng.u8(1..30)).map(|_| (random_key(rng), random_value(rng))).collect();
                let puts = entries.into_iter().map(|(key, value)| (name, Write::Put(key, value)));
                Self { writes: puts.collect(), ..Self::of_keyspace(Kind::Load) }
            }
            13..25 => Self { kind: Kind::Transaction, ..Self::random_batch(rng) },
            25..33 => Self::random_update(rng),
            _ => Self::random_batch(rng),
        }
    }

    /// Like [`Commit::random`], for a store with [all features](crate::features::Features).
    pub fn random_with_all_features(rng: &mut Rng) -> Self {
        let erasable = ERASABLE_KEYSPACES[rng.usize(..2)];
        match rng.u8(..100) {
            0 => Self::of_keyspace(Kind::Erase(erasable)),
            1..5 => Self::of_keyspace(Kind::Drop(erasable)),
            5..11 => Self {
                kind: Kind::SetExpiry(Lifetime::random(rng)),
                writes: vec![(random_keyspace(rng), Write::Put(random_key(rng), Vec::new()))],
                durability: None,
            },
            11..15 => Self::random_update(rng),
            _ => Self::random(rng).with_all_features(rng),
        }
    }

    /// Creates `name` in a store with all features, or changes its options.
    pub fn random_set(rng: &mut Rng, name: &'static str) -> Self {
        let options = random_options(rng, name)
            .erasable(ERASABLE_KEYSPACES.contains(&name))
            .default_ttl(rng.bool().then(|| random_ttl(rng)));
        Self::of_keyspace(Kind::Set(name, options))
    }

    /// Gives its puts lifetimes, or its keyspace the options of a store with all features.
    pub fn with_all_features(self, rng: &mut Rng) -> Self {
        match self.kind {
            Kind::Set(name, _) => Self::random_set(rng, name),
            Kind::Batch | Kind::Transaction | Kind::Load => {
                let expiring = |(name, write): (_, Write)| (name, write.with_random_lifetime(rng));
                Self { writes: self.writes.into_iter().map(expiring).collect(), ..self }
            }
            _ => self,
        }
    }

    /// An update or an increment. Some of them find a value that makes them write nothing.
    fn random_update(rng: &mut Rng) -> Self {
        let key = random_key(rng);
        let (kind, write) = match rng.u8(..8) {
            0 => (Kind::Update, Write::Delete(key)),
            1..4 => (Kind::Update, Write::Put(key, random_value(rng))),
            _ => (Kind::Increment(rng.i64(..)), Write::Put(key, Vec::new())),
        };
        Self { kind, writes: vec![(random_keyspace(rng), write)], durability: None }
    }

    /// One write, a few, or now and then more than a tiny write buffer holds.
    pub fn random_batch(rng: &mut Rng) -> Self {
        let most = [1, 1, 1, 1, 1, 2, 3, 5, 8, 40][rng.usize(..10)];
        let durabilities =
            [None, Some(Durability::Buffered), Some(Durability::Os), Some(Durability::Disk)];
        Self {
            kind: Kind::Batch,
            writes: (0..rng.usize(1..=most))
                .map(|_| (random_keyspace(rng), Write::random(rng)))
                .collect(),
            durability: durabilities[rng.usize(..4)],
        }
    }
}
