//! The commits that wait for a leader to write them.

use std::sync::OnceLock;

use super::outcome::WriteResult;
use super::request::Request;
use crate::options::Durability;
use crate::types::keyspace::KeyspaceId;

/// A commit in a form that another thread can stage.
pub(super) enum Job {
    Request { request: Request, durability: Durability },
    Increment { keyspace: KeyspaceId, key: Box<[u8]>, delta: i64 },
}

pub(super) struct Queued {
    pub job: Job,
    /// Set by the group's leader, under the writer's lock. `None` if a reservation held the commit back.
    pub result: OnceLock<Option<WriteResult>>,
}
