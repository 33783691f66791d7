//! Changes to the model that no longer depend on its state or on the time.

use std::time::SystemTime;

use sealstone::KeyspaceOptions;

use super::{Bounds, only};

/// One change.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names say what is done")]
pub enum Effect {
    Put { key: Vec<u8>, value: Vec<u8>, deadline: Option<SystemTime> },
    Delete(Vec<u8>),
    DeleteRange(Bounds),
    Create(KeyspaceOptions),
    SetOptions(KeyspaceOptions),
    Drop,
    Erase,
}

/// All that one commit really changes, which may be nothing.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// In order, each with its keyspace.
    pub list: Vec<(&'static str, Effect)>,
    /// If they are the puts of a bulk load, the options of its keyspace.
    pub loaded_into: Option<KeyspaceOptions>,
}

impl Effect {
    /// The keys that it writes, unless it changes a whole keyspace.
    pub fn bounds(&self) -> Option<Bounds> {
        match self {
            Self::Put { key, .. } | Self::Delete(key) => Some(only(key)),
            Self::DeleteRange(bounds) => Some(bounds.clone()),
            Self::Create(_) | Self::SetOptions(_) | Self::Drop | Self::Erase => None,
        }
    }
}

impl Effects {
    /// Whether the store must record its time from this commit on.
    pub fn bring_deadlines(&self) -> bool {
        self.list.iter().any(|(_, effect)| match effect {
            Effect::Put { deadline, .. } => deadline.is_some(),
            Effect::Create(options) | Effect::SetOptions(options) => options.default_ttl.is_some(),
            _ => false,
        })
    }
}
