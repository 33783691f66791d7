//! Makes a commit in a store.

use std::time::SystemTime;

use sealstone::{Batch, Db, ErrorKind, Keyspace, KeyspaceOptions, Result};

use super::{Commit, Kind, Write, appended};
use crate::model::time::NO_TIME;
use crate::model::{ERASABLE_KEYSPACES, find_readable, holds_any_key};

impl Write {
    /// Changes the keyspace, whose time is `now`.
    pub fn run(&self, keyspace: &Keyspace, now: SystemTime) -> Result<()> {
        match self {
            Self::Put(key, value) => keyspace.put(key, value),
            Self::PutExpiring(key, value, lifetime) => {
                keyspace.put_with_expiry(key, value, lifetime.expiry(now))
            }
            Self::Delete(key) => keyspace.delete(key),
            Self::DeleteRange(bounds) => keyspace.delete_range(bounds.clone()),
        }
    }
}

impl Commit {
    /// Like [`Commit::run_at`], for a commit without fixed deadlines.
    pub fn run(&self, db: &Db) -> Result<()> {
        self.run_at(db, NO_TIME)
    }

    /// Changes the store, whose time is `now`. Where nothing is left to do it commits an empty batch, so
    /// that success always means that the earlier commits are as durable as this one.
    pub fn run_at(&self, db: &Db, now: SystemTime) -> Result<()> {
        let mut writes = self.resolve(db)?;
        writes.retain(|(_, write)| holds_any_key(&write.bounds()));
        match (self.kind, &writes[..]) {
            (Kind::Set(name, options), _) if set_keyspace(db, name, options)? => Ok(()),
            (Kind::Drop(name), _) if drop_keyspace(db, name)? => Ok(()),
            (Kind::Erase(name), _) if erase_keyspace(db, name)? => Ok(()),
            (Kind::Load, [(keyspace, _), ..]) => load(keyspace, &writes, now),
            (Kind::Transaction, [_, ..]) => {
                let mut transaction = db.transaction();
                for (keyspace, write) in &writes {
                    write.run(&transaction.keyspace(keyspace)?, now)?;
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
            (Kind::SetExpiry(lifetime), [(keyspace, Write::Put(key, _))]) => {
                keyspace.set_expiry(key, lifetime.expiry(now)).map(drop)
            }
            (_, [(keyspace, write)]) if self.durability.is_none() => write.run(keyspace, now),
            _ => self.batch(db, now)?.commit(),
        }
    }

    /// The writes as a batch, for a store whose time is `now`.
    pub fn batch(&self, db: &Db, now: SystemTime) -> Result<Batch> {
        let mut batch = db.batch();
        for (keyspace, write) in self.resolve(db)? {
            match write {
                Write::Put(key, value) => batch.put_in(&keyspace, key, value),
                Write::PutExpiring(key, value, lifetime) => {
                    batch.put_with_expiry_in(&keyspace, key, value, lifetime.expiry(now))
                }
                Write::Delete(key) => batch.delete_in(&keyspace, key),
                Write::DeleteRange(bounds) => batch.delete_range_in(&keyspace, bounds.clone()),
            };
        }
        if let Some(durability) = self.durability {
            batch.durability(durability);
        }
        Ok(batch)
    }

    /// The writes whose keyspaces can be used, each with a handle on its keyspace.
    fn resolve(&self, db: &Db) -> Result<Vec<(Keyspace, &Write)>> {
        let mut writes = Vec::new();
        for (name, write) in &self.writes {
            if let Some(keyspace) = find_readable(db, name)? {
                writes.push((keyspace, write));
            }
        }
        Ok(writes)
    }
}

fn load(keyspace: &Keyspace, writes: &[(Keyspace, &Write)], now: SystemTime) -> Result<()> {
    let mut load = keyspace.bulk_load()?;
    for (_, write) in writes {
        match write {
            Write::Put(key, value) => load.put(key, value)?,
            Write::PutExpiring(key, value, lifetime) => {
                load.put_with_expiry(key, value, lifetime.expiry(now))?
            }
            _ => unreachable!("a load only puts"),
        }
    }
    load.commit().map(drop)
}

// The next three return whether they have made a commit. The model shows whether a refusal was right.

fn set_keyspace(db: &Db, name: &str, options: KeyspaceOptions) -> Result<bool> {
    if let Some(keyspace) = find_readable(db, name)?
        && keyspace.options()? == options
    {
        return Ok(false);
    }
    match db.keyspace_with(name, options) {
        Err(error) if error.kind() == ErrorKind::Erased => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

fn drop_keyspace(db: &Db, name: &str) -> Result<bool> {
    let may_have_secret = ERASABLE_KEYSPACES.contains(&name);
    match db.drop_keyspace(name) {
        Err(error) if error.kind() == ErrorKind::InvalidInput && may_have_secret => Ok(false),
        outcome => outcome,
    }
}

fn erase_keyspace(db: &Db, name: &str) -> Result<bool> {
    let was_readable = find_readable(db, name)?.is_some();
    if !db.keyspace_names()?.iter().any(|existing| existing == name) {
        return Ok(false);
    }
    db.erase_keyspace(name)?;
    Ok(was_readable)
}
