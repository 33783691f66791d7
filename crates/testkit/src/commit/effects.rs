//! What a commit comes to in the model.

use std::time::SystemTime;

use sealstone::KeyspaceOptions;

use super::{Commit, Kind, Write, appended};
use crate::model::time::{Lifetime, NO_TIME};
use crate::model::{Contents, Effect, Effects, Model, holds_any_key};

impl Write {
    /// What it does at `now` in a keyspace with `options`, if anything.
    pub fn effect(&self, options: &KeyspaceOptions, now: SystemTime) -> Option<Effect> {
        match self.clone() {
            Self::Put(key, value) => {
                Some(Effect::Put { key, value, deadline: default_deadline(options, now) })
            }
            Self::PutExpiring(key, value, lifetime) => {
                Some(Effect::Put { key, value, deadline: lifetime.deadline(now) })
            }
            Self::Delete(key) => Some(Effect::Delete(key)),
            Self::DeleteRange(bounds) => {
                holds_any_key(&bounds).then_some(Effect::DeleteRange(bounds))
            }
        }
    }
}

impl Commit {
    /// Changes a model in which nothing expires.
    pub fn apply(&self, model: &mut Model) {
        model.apply(&self.effects(model, NO_TIME));
    }

    /// What it does at `now` to a store that holds `model`, none of which has expired by then.
    pub fn effects(&self, model: &Model, now: SystemTime) -> Effects {
        let of_write = |(name, write): &(&'static str, Write)| {
            Some((*name, self.kind.effect_of(write, model.readable(name)?, now)?))
        };
        let of_writes = self.writes.iter().filter_map(of_write);
        let list = self.kind.effect_on_keyspace(model).into_iter().chain(of_writes).collect();
        let loaded = self.writes.first().filter(|_| matches!(self.kind, Kind::Load));
        Effects { list, loaded_into: loaded.map(|(name, _)| model.contents(name).options) }
    }
}

impl Kind {
    fn effect_on_keyspace(self, model: &Model) -> Option<(&'static str, Effect)> {
        match self {
            Self::Set(name, options) if !model.0.contains_key(name) => {
                Some((name, Effect::Create(options)))
            }
            Self::Set(name, options) => {
                let is_change = model.readable(name)?.options != options;
                is_change.then_some((name, Effect::SetOptions(options)))
            }
            Self::Drop(name) => {
                let has_secret = model.0.get(name)?.options.erasable;
                (!has_secret).then_some((name, Effect::Drop))
            }
            Self::Erase(name) => model.readable(name).map(|_| (name, Effect::Erase)),
            _ => None,
        }
    }

    /// What `write` comes to in a commit of this kind, if anything.
    fn effect_of(self, write: &Write, contents: &Contents, now: SystemTime) -> Option<Effect> {
        let changed = |key: &[u8], value| {
            let deadline = match contents.get(key) {
                Some((_, deadline)) => deadline,
                None => default_deadline(&contents.options, now),
            };
            Some(Effect::Put { key: key.into(), value, deadline })
        };
        let entries = &contents.entries;
        match (self, write) {
            (Self::Update, Write::Put(key, suffix)) => {
                changed(key, appended(entries.get(key).map(Vec::as_slice), suffix))
            }
            (Self::Update, Write::Delete(key)) if !entries.contains_key(key) => None,
            (Self::Increment(delta), Write::Put(key, _)) => {
                let old = match entries.get(key) {
                    Some(bytes) => i64::from_be_bytes(bytes[..].try_into().ok()?),
                    None => 0,
                };
                changed(key, old.checked_add(delta)?.to_be_bytes().into())
            }
            (Self::SetExpiry(lifetime), Write::Put(key, _)) => {
                let (value, old) = contents.get(key)?;
                let deadline = lifetime.deadline(now);
                let put = Effect::Put { key: key.clone(), value: value.into(), deadline };
                (deadline != old).then_some(put)
            }
            _ => write.effect(&contents.options, now),
        }
    }
}

fn default_deadline(options: &KeyspaceOptions, now: SystemTime) -> Option<SystemTime> {
    Lifetime::For(options.default_ttl?).deadline(now)
}
