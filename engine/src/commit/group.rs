//! Group commit: a thread queues its commit, and whoever gets the writer's lock writes the whole queue.

use std::sync::{Arc, OnceLock};

use sealstone_platform::Result;

use super::errors::indeterminate;
use super::outcome::{Staged, WriteResult};
use super::pipeline::Committer;
use super::queue::{Job, Queued};
use super::update::Target;
use super::writer::Writer;

impl Committer<'_> {
    /// Queues a commit, and returns once this thread or another has written its group. Returns `None` if
    /// the commit was left out because it writes into a reservation.
    pub(super) fn write_in_group(self, job: Job) -> Result<Option<WriteResult>> {
        let own = Arc::new(Queued { job, result: OnceLock::new() });
        self.pipeline.queue.lock().push(own.clone());

        let mut writer = self.pipeline.writer.lock();
        if own.result.get().is_none() {
            self.lead_group(&mut writer)?;
        }
        if let Some(result) = own.result.get() {
            return Ok(result.clone());
        }
        // Another leader took the commit from the queue and panicked, which has failed the store.
        let failure =
            self.context.tree.health().check_writable().expect_err("the store has failed");
        Err(indeterminate(&failure))
    }

    /// Writes the whole queue as one group, and gives each commit its result.
    fn lead_group(self, writer: &mut Option<Writer>) -> Result<()> {
        let context = self.context;
        let _guard = context.tree.health().fail_on_panic();
        let group = std::mem::take(&mut *self.pipeline.queue.lock());
        let writer = self.open_writer(writer)?;

        let mut outcomes = Vec::with_capacity(group.len());
        for queued in &group {
            outcomes.push(self.stage_unless_reserved(writer, &queued.job));
        }
        let written = writer.end_group(context);
        for (queued, outcome) in group.iter().zip(outcomes) {
            let result = outcome.map(|staged| WriteResult::new(writer, staged, &written));
            queued.result.get_or_init(|| result);
        }
        Ok(())
    }

    fn stage_unless_reserved(self, writer: &mut Writer, job: &Job) -> Option<Result<Staged>> {
        let reservations = &self.pipeline.reservations;
        match job {
            Job::Request { request, durability } => {
                if reservations.cover_any(request.mutations()) {
                    return None;
                }
                let staged = writer.stage(
                    self.context,
                    request.mutations(),
                    &request.conditions,
                    *durability,
                );
                Some(Staged::from_writer(staged))
            }
            Job::Increment { keyspace, key, delta } => {
                let target = Target { keyspace: *keyspace, key };
                if reservations.cover_any(target.as_writes()) {
                    return None;
                }
                Some(self.stage_increment(writer, target, *delta))
            }
        }
    }
}
