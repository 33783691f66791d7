//! Turns operations and events into the changes that one reader has asked for.

use std::sync::Arc;

use bytes::Bytes;

use super::change::ChangeKind;
use crate::manifest::EventKind;
use crate::types::entry_kind::EntryKind;
use crate::types::operation::Operation;
use crate::types::span::Span;

pub(crate) struct Filter {
    /// A keyspace must have each of these names. So none takes every keyspace.
    pub keyspace_names: Vec<Arc<str>>,
    pub keys: Span,
}

impl Filter {
    pub(super) fn takes_keyspace(&self, name: &str) -> bool {
        self.keyspace_names.iter().all(|wanted| **wanted == *name)
    }

    #[inline]
    pub(super) fn change_of(&self, operation: Operation) -> Option<ChangeKind> {
        let (key, kind) = match operation {
            Operation::Point { key, kind } => (key, kind),
            Operation::DeleteRange(span) => {
                return self.clip(&span).map(|(start, end)| ChangeKind::DeleteRange { start, end });
            }
        };
        if !self.keys.contains(key) {
            return None;
        }
        let key = Bytes::copy_from_slice(key);
        Some(match kind {
            EntryKind::Put(value, deadline) => ChangeKind::Put {
                key,
                value: Bytes::copy_from_slice(value),
                deadline: deadline.to_system_time(),
            },
            EntryKind::Delete => ChangeKind::Delete { key },
        })
    }

    pub(super) fn change_of_event(&self, event: &EventKind) -> Option<ChangeKind> {
        match event {
            EventKind::Create => Some(ChangeKind::CreateKeyspace),
            EventKind::SetOptions => Some(ChangeKind::SetKeyspaceOptions),
            EventKind::Drop => Some(ChangeKind::DropKeyspace),
            EventKind::Erase => Some(ChangeKind::EraseKeyspace),
            EventKind::Load(span) => {
                self.clip(span).map(|(start, end)| ChangeKind::Load { start, end })
            }
        }
    }

    /// The bounds of the part of `span` that was asked for, if there is one.
    fn clip(&self, span: &Span) -> Option<(Bytes, Option<Bytes>)> {
        let Span { start, end } =
            Some(span.intersect(&self.keys)).filter(|span| !span.is_empty())?;
        Some((start, end.key().map(Bytes::copy_from_slice)))
    }
}
