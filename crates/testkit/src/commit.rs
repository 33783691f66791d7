//! Random commits of every kind, for a store and for the model. Writes to a keyspace that does not
//! exist are skipped.

use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use sealstone::{Batch, Db, Durability, ErrorKind, Keyspace, KeyspaceOptions, Result};

use crate::model::{
    Bounds, Entries, KEYSPACES, Model, holds_any_key, random_bounds, random_key, random_keyspace,
    random_options, random_value,
};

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

    /// The keys that it writes.
    pub fn bounds(&self) -> Bounds {
        match self {
            Self::Put(key, _) | Self::Delete(key) => {
                (Bound::Included(key.clone()), Bound::Included(key.clone()))
            }
            Self::DeleteRange(bounds) => bounds.clone(),
        }
    }

    /// Changes the model.
    pub fn apply(&self, entries: &mut Entries) {
        match self {
            Self::Put(key, value) => {
                entries.insert(key.clone(), value.clone());
            }
            Self::Delete(key) => {
                entries.remove(key);
            }
            Self::DeleteRange(bounds) => entries.retain(|key, _| !bounds.contains(key)),
        }
    }

    /// Changes the keyspace.
    pub fn run(&self, keyspace: &Keyspace) -> Result<()> {
        match self {
            Self::Put(key, value) => keyspace.put(key, value),
            Self::Delete(key) => keyspace.delete(key),
            Self::DeleteRange(bounds) => keyspace.delete_range(bounds.clone()),
        }
    }
}

/// How a commit is made.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// A batch, or the plain methods where they suffice.
    Batch,
    /// A transaction that reads nothing.
    Transaction,
    /// An update. Its one write is a delete, or a put whose value is appended to the old one.
    Update,
    /// An increment by this much. Its one write is a put that only names the key.
    Increment(i64),
    /// A bulk load. Its writes are puts in one keyspace, in order.
    Load,
    /// Creates a keyspace, or changes its options. There are no writes.
    Set(&'static str, KeyspaceOptions),
    /// Drops a keyspace. There are no writes.
    Drop(&'static str),
}

impl Kind {
    /// What `write` comes to in a commit of this kind, if anything.
    fn effect(self, write: &Write, entries: &Entries) -> Option<Write> {
        match (self, write) {
            (Self::Update, Write::Put(key, suffix)) => {
                let old = entries.get(key).map(Vec::as_slice);
                Some(Write::Put(key.clone(), appended(old, suffix)))
            }
            (Self::Update, Write::Delete(key)) if !entries.contains_key(key) => None,
            (Self::Increment(delta), Write::Put(key, _)) => {
                let old = match entries.get(key) {
                    Some(bytes) => i64::from_be_bytes(bytes[..].try_into().ok()?),
                    None => 0,
                };
                Some(Write::Put(key.clone(), old.checked_add(delta)?.to_be_bytes().into()))
            }
            _ => Some(write.clone()),
        }
    }
}

fn appended(old: Option<&[u8]>, suffix: &[u8]) -> Vec<u8> {
    [old.unwrap_or_default(), suffix].concat()
}

/// Changes that are committed together.
#[derive(Clone, Debug)]
pub struct Commit {
    /// Which API makes the commit.
    pub kind: Kind,
    /// In order, each with its keyspace.
    pub writes: Vec<(&'static str, Write)>,
    /// `None` leaves it to the store.
    pub durability: Option<Durability>,
}

impl Commit {
    /// Mostly writes, and now and then a load or a change of keyspaces.
    pub fn random(rng: &mut Rng) -> Self {
        let durable = |kind, writes| Self { kind, writes, durability: Some(Durability::Disk) };
        let name = KEYSPACES[rng.usize(1..KEYSPACES.len())];
        match rng.u8(..100) {
            0..8 => durable(Kind::Set(name, random_options(rng, name)), Vec::new()),
            8 => durable(Kind::Drop(name), Vec::new()),
            9..13 => {
                let name = random_keyspace(rng);
                let entries: Entries =
                    (0..rng.u8(1..30)).map(|_| (random_key(rng), random_value(rng))).collect();
                let puts = entries.into_iter().map(|(key, value)| (name, Write::Put(key, value)));
                durable(Kind::Load, puts.collect())
            }
            13..25 => Self { kind: Kind::Transaction, ..Self::random_batch(rng) },
            25..33 => Self::random_update(rng),
            _ => Self::random_batch(rng),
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

    /// Changes the model.
    pub fn apply(&self, model: &mut Model) {
        match self.kind {
            Kind::Set(name, _) => {
                model.0.entry(name.into()).or_default();
            }
            Kind::Drop(name) => {
                model.0.remove(name);
            }
            _ => {}
        }
        for (name, write) in self.effects(model) {
            write.apply(model.0.get_mut(name).unwrap());
        }
    }

    /// What it really writes to a store that holds `model`.
    pub fn effects(&self, model: &Model) -> Vec<(&'static str, Write)> {
        let effect = |(name, write): &(&'static str, Write)| {
            let entries = model.0.get(*name)?;
            Some((*name, self.kind.effect(write, entries)?))
        };
        self.writes.iter().filter_map(effect).collect()
    }

    /// Changes the store. Where nothing is left to do it commits an empty batch, so that success
    /// always means that the earlier commits are as durable as this one.
    pub fn run(&self, db: &Db) -> Result<()> {
        let mut writes = self.resolve(db)?;
        writes.retain(|(_, write)| holds_any_key(&write.bounds()));
        match (self.kind, &writes[..]) {
            (Kind::Set(name, options), _) => match db.find_keyspace(name)? {
                Some(keyspace) if keyspace.options()? == options => self.batch(db)?.commit(),
                _ => db.keyspace_with(name, options).map(drop),
            },
            (Kind::Drop(name), _) if db.drop_keyspace(name)? => Ok(()),
            (Kind::Load, [(keyspace, _), ..]) => {
                let mut load = keyspace.bulk_load()?;
                for (_, write) in &writes {
                    let Write::Put(key, value) = write else { unreachable!("a load only puts") };
                    load.put(key, value)?;
                }
                load.commit().map(drop)
            }
            (Kind::Transaction, [_, ..]) => {
                let mut transaction = db.transaction();
                for (keyspace, write) in &writes {
                    write.run(&transaction.keyspace(keyspace)?)?;
                }
                if let Some(durability) = self.durability {
                    transaction.durability(durability);
                }
                transaction.commit()
            }
            (Kind::Update, [(keyspace, Write::Put(key, suffix))]) => {
                keyspace.update(key, |old| Some(appended(old, suffix))).map(drop)
            }
            (Kind::Update, [(keyspace, Write::Delete(key))]) => {
                keyspace.update(key, |_| None::<&[u8]>).map(drop)
            }
            (Kind::Increment(delta), [(keyspace, Write::Put(key, _))]) => {
                match keyspace.increment(key, delta) {
                    // A refusal vouches for the earlier commits too. The model shows whether it was right.
                    Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
                    outcome => outcome.map(drop),
                }
            }
            (_, [(keyspace, write)]) if self.durability.is_none() => write.run(keyspace),
            _ => self.batch(db)?.commit(),
        }
    }

    /// The writes as a batch.
    pub fn batch(&self, db: &Db) -> Result<Batch> {
        let mut batch = db.batch();
        for (keyspace, write) in self.resolve(db)? {
            match write {
                Write::Put(key, value) => batch.put_in(&keyspace, key, value),
                Write::Delete(key) => batch.delete_in(&keyspace, key),
                Write::DeleteRange(bounds) => batch.delete_range_in(&keyspace, bounds.clone()),
            };
        }
        if let Some(durability) = self.durability {
            batch.durability(durability);
        }
        Ok(batch)
    }

    /// The writes whose keyspaces exist, each with a handle on its keyspace.
    fn resolve(&self, db: &Db) -> Result<Vec<(Keyspace, &Write)>> {
        let mut writes = Vec::new();
        for (name, write) in &self.writes {
            if let Some(keyspace) = db.find_keyspace(name)? {
                writes.push((keyspace, write));
            }
        }
        Ok(writes)
    }
}
