//! The state of execution. The other files of this folder have its methods.

use std::collections::VecDeque;
use std::sync::Arc;

use sealstone::Result;

use super::workers::Workers;
use crate::abort::Outcome;
use crate::clients::ClientId;
use crate::commands::Job;
use crate::data::Event;
use crate::resp::Replies;
use crate::shared::Shared;
use crate::state::Server;

pub(crate) struct Executor {
    pub shared: Shared,
    pub(super) committer: Workers<Result<()>>,
    /// Whether the committer has a commit.
    pub(super) is_committing: bool,
    pub(super) has_last_commit_failed: bool,
    /// The clients that wait until writes are no longer paused.
    pub(super) paused_writers: Vec<ClientId>,
    /// Those that start once their clients' earlier writes are committed.
    pub(super) waiting_jobs: Vec<(ClientId, Job)>,
    /// They are kept here until a thread is free, so that their replies do not pile up.
    pub(super) waiting_slow_reads: VecDeque<ClientId>,
    /// An empty list, which saves each command an allocation.
    pub(super) spare_events: Vec<Event>,
    /// In the order of [`Lane`](crate::commands::Lane).
    pub(super) lanes: [Workers<FinishedJob>; 5],
}

pub(super) struct FinishedJob {
    /// `None` for the server's own.
    pub client: Option<ClientId>,
    pub purpose: Purpose,
    pub outcome: Outcome<Replies>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A command's own job, which cannot be done again.
    Command,
    SlowRead,
    /// A sync that ends the doubt about the failed commits, of which there have been this many.
    Settling {
        failed_commits: u64,
    },
}

impl Executor {
    pub fn new(server: Arc<Server>) -> Self {
        let workers = |name, max_threads| Workers::new(name, max_threads, server.waker.clone());
        Self {
            lanes: [
                workers("sealstone-read", 2),
                workers("sealstone-fresh", 1),
                workers("sealstone-proof", 1),
                workers("sealstone-attest", 1),
                workers("sealstone-admin", 1),
            ],
            committer: Workers::new("sealstone-commit", 1, server.waker.clone()),
            is_committing: false,
            has_last_commit_failed: false,
            paused_writers: Vec::new(),
            waiting_jobs: Vec::new(),
            waiting_slow_reads: VecDeque::new(),
            spare_events: Vec::new(),
            shared: Shared::new(server),
        }
    }
}
