//! The state of a store: its keyspaces, with their options, entries and deadlines.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::LazyLock;
use std::time::SystemTime;

use sealstone::{
    DEFAULT_KEYSPACE, Db, ErrorKind, Keyspace, KeyspaceOptions, Result, ValueSeparation,
};

use super::Entries;
use super::effect::{Effect, Effects};

/// The reference for a store: its keyspaces by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Model(pub BTreeMap<String, Contents>);

/// The reference for one keyspace.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Its keys and values.
    pub entries: Entries,
    /// The deadlines of those that have one.
    pub deadlines: BTreeMap<Vec<u8>, SystemTime>,
    /// Of the default keyspace only the default TTL is kept, since each open may set the others.
    pub options: KeyspaceOptions,
    /// If so, the other fields are empty.
    pub is_erased: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self([(DEFAULT_KEYSPACE.into(), Contents::default())].into())
    }
}

impl Model {
    /// All that `db` holds.
    pub fn read(db: &Db) -> Result<Self> {
        Self::read_through(db, Ok)
    }

    /// Like [`Model::read`], through the handle that `view` gives for each keyspace.
    pub fn read_through(db: &Db, view: impl Fn(Keyspace) -> Result<Keyspace>) -> Result<Self> {
        let mut keyspaces = BTreeMap::new();
        for name in db.keyspace_names()? {
            let contents = match db.keyspace(&name) {
                Err(error) if error.kind() == ErrorKind::Erased => Contents::erased(),
                keyspace => Contents::read(&view(keyspace?)?)?,
            };
            keyspaces.insert(name, contents);
        }
        Ok(Self(keyspaces))
    }

    /// A keyspace's contents, which are empty if it is not there.
    pub fn contents(&self, keyspace: &str) -> &Contents {
        static EMPTY: LazyLock<Contents> = LazyLock::new(Contents::default);
        self.0.get(keyspace).unwrap_or(&EMPTY)
    }

    /// A keyspace's entries, or none if it is not there.
    pub fn of(&self, keyspace: &str) -> &Entries {
        &self.contents(keyspace).entries
    }

    /// A keyspace's contents, if it is there and has not been erased.
    pub fn readable(&self, keyspace: &str) -> Option<&Contents> {
        self.0.get(keyspace).filter(|contents| !contents.is_erased)
    }

    /// Makes the changes of a commit. Nothing expires.
    pub fn apply(&mut self, effects: &Effects) {
        for (name, effect) in &effects.list {
            match effect {
                Effect::Drop => drop(self.0.remove(*name)),
                _ => self.0.entry(name.to_string()).or_default().apply(effect),
            }
        }
    }

    /// Removes the entries that have expired by `time`.
    pub fn expire(&mut self, time: SystemTime) {
        for contents in self.0.values_mut() {
            contents.expire(time);
        }
    }

    /// What is left at `time`.
    pub fn at(&self, time: SystemTime) -> Self {
        let mut model = self.clone();
        model.expire(time);
        model
    }

    /// Every deadline in every keyspace.
    pub fn deadlines(&self) -> impl Iterator<Item = SystemTime> {
        self.0.values().flat_map(|contents| contents.deadlines.values().copied())
    }
}

impl Contents {
    /// Those of a keyspace whose secret is gone.
    pub fn erased() -> Self {
        Self { is_erased: true, ..Self::default() }
    }

    /// All that `keyspace` holds. Panics unless a scan's keys ascend.
    pub fn read(keyspace: &Keyspace) -> Result<Self> {
        let mut contents = Self { options: keyspace.options()?, ..Self::default() };
        if keyspace.name() == DEFAULT_KEYSPACE {
            contents.options = KeyspaceOptions::new().default_ttl(contents.options.default_ttl);
        }
        for entry in keyspace.iter().entries() {
            let entry = entry?;
            let key = entry.key.to_vec();
            assert!(contents.entries.keys().next_back() < Some(&key), "a scan is out of order");
            contents.put(&key, &entry.value, entry.deadline);
        }
        Ok(contents)
    }

    /// The value of `key` with its deadline.
    pub fn get(&self, key: &[u8]) -> Option<(&[u8], Option<SystemTime>)> {
        Some((self.entries.get(key)?, self.deadlines.get(key).copied()))
    }

    /// Makes any change but a drop.
    pub fn apply(&mut self, effect: &Effect) {
        match effect {
            Effect::Put { key, value, deadline } => self.put(key, value, *deadline),
            Effect::Delete(key) => {
                self.entries.remove(key);
                self.deadlines.remove(key);
            }
            Effect::DeleteRange(bounds) => {
                self.entries.retain(|key, _| !bounds.contains(key));
                self.deadlines.retain(|key, _| !bounds.contains(key));
            }
            Effect::Create(options) | Effect::SetOptions(options) => self.options = *options,
            Effect::Erase => *self = Self::erased(),
            Effect::Drop => unreachable!("a drop changes the list of keyspaces"),
        }
    }

    /// Removes the entries that have expired by `time`.
    pub fn expire(&mut self, time: SystemTime) {
        for (key, _) in self.deadlines.iter().filter(|(_, deadline)| **deadline <= time) {
            self.entries.remove(key);
        }
        self.deadlines.retain(|_, deadline| *deadline > time);
    }

    fn put(&mut self, key: &[u8], value: &[u8], deadline: Option<SystemTime>) {
        self.entries.insert(key.into(), value.into());
        match deadline {
            Some(deadline) => self.deadlines.insert(key.into(), deadline),
            None => self.deadlines.remove(key),
        };
    }
}

/// Format 1 does not record whether value separation is off or automatic, so those count as the same.
impl PartialEq for Contents {
    fn eq(&self, other: &Self) -> bool {
        let recorded = |options: KeyspaceOptions| match options.value_separation {
            ValueSeparation::Off => options.value_separation(ValueSeparation::Automatic),
            _ => options,
        };
        self.entries == other.entries
            && self.deadlines == other.deadlines
            && self.is_erased == other.is_erased
            && recorded(self.options) == recorded(other.options)
    }
}

/// The keyspace called `name`, if it is there and has not been erased.
pub fn find_readable(db: &Db, name: &str) -> Result<Option<Keyspace>> {
    match db.find_keyspace(name) {
        Err(error) if error.kind() == ErrorKind::Erased => Ok(None),
        found => found,
    }
}
