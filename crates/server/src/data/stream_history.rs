//! How far a consumer group has come in its stream. That can be told only where no entry has been deleted.

use super::dataset::Dataset;
use super::record::StreamState;
use super::stream::Stream;
use super::stream_group::Group;
use super::stream_id::StreamId;
use crate::abort::Outcome;
use crate::store::Direction;

pub(crate) struct History {
    state: StreamState,
    len: u64,
    /// The least id if the stream is empty.
    pub first_id: StreamId,
}

impl Stream {
    pub fn history(&self, data: &Dataset) -> Outcome<History> {
        let first_id = self.outermost_id(data, Direction::Forward)?.unwrap_or_default();
        Ok(History { state: self.state().clone(), len: self.0.record.len, first_id })
    }
}

impl History {
    /// Moves the group on to its next entry.
    pub fn advance(&self, group: &mut Group, id: StreamId) {
        let counted = self.trusted_read_count(group).filter(|_| group.last_id >= self.first_id);
        group.read_count = counted.map(|count| count + 1).or_else(|| self.count_up_to(id));
        group.last_id = id;
    }

    /// How many entries the group has yet to read.
    pub fn lag(&self, group: &Group) -> Option<i64> {
        let is_before_all =
            group.last_id < self.first_id && self.state.max_deleted_id < self.first_id;
        if self.len == 0 || is_before_all {
            return Some(self.len as i64);
        }
        let read_count =
            self.trusted_read_count(group).or_else(|| self.count_up_to(group.last_id))?;
        Some(self.state.added_count as i64 - read_count as i64)
    }

    /// The group's count, unless an entry may have been deleted ahead of it.
    fn trusted_read_count(&self, group: &Group) -> Option<u64> {
        let deleted = self.state.max_deleted_id;
        group.read_count.filter(|_| deleted == StreamId::MIN || deleted < group.last_id)
    }

    /// How many of all the entries that the stream has had are up to `id`. The stream must have one.
    fn count_up_to(&self, id: StreamId) -> Option<u64> {
        let has_gaps = self.state.max_deleted_id >= self.first_id;
        let trimmed_count = self.state.added_count.saturating_sub(self.len);
        match id {
            _ if id != StreamId::MIN && id < self.state.max_deleted_id => None,
            _ if id == self.state.last_id => Some(self.state.added_count),
            _ if has_gaps || id > self.first_id => None,
            _ => Some(trimmed_count + u64::from(id == self.first_id)),
        }
    }
}
