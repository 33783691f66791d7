//! The state of execution. The other files of this folder have its methods.

use std::io;
use std::sync::Arc;

use sealstone::Result;

use super::workers::Workers;
use crate::abort::Outcome;
use crate::clients::ClientId;
use crate::commands::Lane;
use crate::resp::Replies;
use crate::shared::Shared;
use crate::state::Server;

pub(crate) struct Executor {
    pub shared: Shared,
    pub(super) committer: Workers<Result<()>>,
    /// Whether the committer has a commit.
    pub(super) is_committing: bool,
    pub(super) has_last_commit_failed: bool,
    /// In the order of [`Lane`].
    pub(super) lanes: [Workers<FinishedJob>; 5],
}

pub(super) struct FinishedJob {
    pub client: ClientId,
    pub outcome: Outcome<Replies>,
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
            shared: Shared::new(server),
        }
    }

    pub(super) fn submit(
        &mut self,
        lane: Lane,
        job: impl FnOnce() -> FinishedJob + Send + 'static,
    ) -> io::Result<()> {
        self.lanes[lane as usize].submit(job)
    }
}
