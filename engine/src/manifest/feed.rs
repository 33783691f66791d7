//! What the manifest retains for the change feed: flushed logs, and the commits made in the manifest.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::storage::FileId;
use crate::types::codec::{Decoder, Malformed, Parsed, Sink};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::wal::ChangeLog;

/// The most logs that are retained, and the most events. Each has a record in the manifest.
const MAX_RECORDS: usize = 4096;
/// The bounds of a load are cut to this length, which widens its range.
const MAX_LOAD_BOUND_BYTES: usize = 256;
/// What an event counts as towards the retained size.
const EVENT_BYTES: u64 = 256;

#[derive(Clone, Default)]
pub(crate) struct Feed {
    /// The oldest logs go once the others have this size. It is 0 if the feed is off.
    pub retained_bytes: u64,
    /// The feed has the commits after this one.
    pub start: Sequence,
    logs: BTreeMap<FileId, ChangeLog>,
    /// The same logs by their last sequence.
    log_ids: BTreeMap<Sequence, FileId>,
    events: BTreeMap<Sequence, Event>,
}

/// A commit that was made in the manifest.
#[derive(Clone)]
pub(crate) struct Event {
    pub keyspace: KeyspaceId,
    /// After a drop, only this tells the name of the keyspace that earlier commits wrote to.
    pub name: Arc<str>,
    pub kind: EventKind,
}

#[derive(Clone)]
pub(crate) enum EventKind {
    Create,
    SetOptions,
    Drop,
    Erase,
    /// The span encloses the loaded keys.
    Load(Span),
}

impl Feed {
    pub fn is_on(&self) -> bool {
        self.retained_bytes > 0
    }

    /// In the order of their ids.
    pub fn logs(&self) -> impl Iterator<Item = &ChangeLog> {
        self.logs.values()
    }

    pub fn log(&self, id: FileId) -> Option<&ChangeLog> {
        self.logs.get(&id)
    }

    /// The first log that reaches `sequence`.
    pub fn log_reaching(&self, sequence: Sequence) -> Option<&ChangeLog> {
        self.log_ids.range(sequence..).next().map(|(_, id)| &self.logs[id])
    }

    /// The logs that have no commit after `sequence`.
    pub fn logs_up_to(&self, sequence: Sequence) -> impl Iterator<Item = &ChangeLog> {
        self.log_ids.range(..=sequence).map(|(_, id)| &self.logs[id])
    }

    /// In order, from `sequence` on.
    pub fn events_from(&self, sequence: Sequence) -> impl Iterator<Item = (Sequence, &Event)> {
        self.events.range(sequence..).map(|(sequence, event)| (*sequence, event))
    }

    /// Where the feed must start once it has `added` logs too, if that is later than now.
    pub fn start_after_adding(&self, added: &[ChangeLog]) -> Option<Sequence> {
        let logs: Vec<_> = self.logs_up_to(Sequence::LATEST).chain(added).collect();
        let mut ends: Vec<_> = logs.iter().map(|log| log.last).collect();
        ends.extend(self.events.keys());
        ends.sort();

        let log_bytes: u64 = logs.iter().map(|log| log.file_bytes).sum();
        let mut later_bytes = log_bytes + self.events.len() as u64 * EVENT_BYTES;
        let mut log_count = logs.len();
        let mut event_count = self.events.len();
        let mut whole_logs = logs.into_iter().peekable();
        let mut start = None;
        for end in ends {
            let is_over_count = log_count > MAX_RECORDS || event_count >= MAX_RECORDS;
            if self.events.contains_key(&end) {
                event_count -= 1;
                later_bytes -= EVENT_BYTES;
            } else {
                log_count -= 1;
            }
            // A start at an event may cut off any part of the log around it, so none of that counts.
            while let Some(log) = whole_logs.next_if(|log| log.first <= end) {
                later_bytes -= log.file_bytes;
            }
            if later_bytes < self.retained_bytes && !is_over_count {
                break;
            }
            start = Some(end.max(self.start));
        }
        start
    }

    pub(super) fn logs_mut(&mut self) -> impl Iterator<Item = &mut ChangeLog> {
        self.logs.values_mut()
    }

    /// Returns the log of the same commits that it replaces, if there is one.
    pub(super) fn add_log(&mut self, log: ChangeLog) -> Parsed<Option<ChangeLog>> {
        let id = log.key.name().id;
        if self.logs.contains_key(&id) {
            return Err(Malformed("a log is retained twice"));
        }
        let replaced = self.log_ids.insert(log.last, id).and_then(|old| self.logs.remove(&old));
        self.logs.insert(id, log);
        Ok(replaced)
    }

    pub(super) fn add_event(&mut self, sequence: Sequence, event: Event) {
        self.events.insert(sequence, event);
    }

    /// Returns the logs that are no longer needed.
    pub(super) fn start_after(&mut self, start: Sequence) -> Vec<ChangeLog> {
        self.start = start;
        self.events = self.events.split_off(&start.next());
        let kept = self.log_ids.split_off(&start.next());
        let dropped = std::mem::replace(&mut self.log_ids, kept);
        dropped.values().filter_map(|id| self.logs.remove(id)).collect()
    }
}

impl EventKind {
    /// For a load of the keys in `span`.
    pub fn load(span: Span) -> Self {
        let start =
            Bytes::copy_from_slice(&span.start[..span.start.len().min(MAX_LOAD_BOUND_BYTES)]);
        let end = match span.end.key().and_then(|key| key.get(..MAX_LOAD_BOUND_BYTES)) {
            Some(prefix) => Span::with_prefix(prefix).end,
            None => span.end,
        };
        Self::Load(Span { start, end })
    }
}

impl Event {
    pub(super) fn encode(&self, out: &mut impl Sink) {
        self.keyspace.encode(out);
        out.put_string(self.name.as_bytes());
        match &self.kind {
            EventKind::Create => out.put_byte(0),
            EventKind::SetOptions => out.put_byte(1),
            EventKind::Drop => out.put_byte(2),
            EventKind::Erase => out.put_byte(3),
            EventKind::Load(span) => {
                out.put_byte(4);
                span.encode(out);
            }
        }
    }

    pub(super) fn decode(input: &mut Decoder) -> Parsed<Self> {
        let keyspace = KeyspaceId::decode(input)?;
        let name = super::keyspace::decode_name(input)?;
        let kind = match input.byte()? {
            0 => EventKind::Create,
            1 => EventKind::SetOptions,
            2 => EventKind::Drop,
            3 => EventKind::Erase,
            4 => EventKind::Load(Span::decode(input)?),
            _ => return Err(Malformed("an event is of no known kind")),
        };
        Ok(Self { keyspace, name, kind })
    }
}
