//! What a filter leaves of a commit.

use sealstone::{Bytes, ChangeKind, Changes};

use super::log::Change;
use crate::model::prefix_end;

#[derive(Clone, Copy, Debug)]
pub struct Filter {
    /// `None` takes every keyspace.
    pub keyspace: Option<&'static str>,
    pub prefix: &'static [u8],
}

impl Filter {
    /// Makes the feed use it.
    pub fn attach(self, feed: Changes) -> Changes {
        match self.keyspace {
            Some(name) => feed.keyspace(name).prefix(self.prefix),
            None => feed.prefix(self.prefix),
        }
    }

    /// The changes that pass, which may be none.
    pub fn apply(self, changes: Vec<Change>) -> Vec<Change> {
        changes.into_iter().filter_map(|change| self.narrow(change)).collect()
    }

    fn narrow(self, mut change: Change) -> Option<Change> {
        let passes = match &mut change.kind {
            _ if self.keyspace.is_some_and(|name| name != change.keyspace) => false,
            ChangeKind::Put { key, .. } | ChangeKind::Delete { key } => {
                key.starts_with(self.prefix)
            }
            ChangeKind::DeleteRange { start, end } | ChangeKind::Load { start, end } => {
                *start = start.clone().max(Bytes::from_static(self.prefix));
                *end = end.take().into_iter().chain(prefix_end(self.prefix)).min();
                end.as_ref().is_none_or(|end| *start < *end)
            }
            _ => true,
        };
        passes.then_some(change)
    }
}
