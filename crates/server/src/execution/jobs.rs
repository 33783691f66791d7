//! Hands a waiting client's request to a worker, and takes the result back. No client may be borrowed here.

use sealstone::{Db, Error, ErrorKind, Result};

use super::executor::{Executor, FinishedJob, Purpose};
use super::workers::catch_panic;
use crate::abort::{Abort, Outcome};
use crate::clients::{Client, ClientHandle, WaitReason};
use crate::commands::{Context, Handler, Lane, TABLE};
use crate::data::Dataset;
use crate::resp::Replies;

impl Executor {
    /// Adds the replies that workers have made.
    pub fn collect_jobs(&mut self) {
        while let Some(job) = self.lanes.iter_mut().find_map(|lane| lane.take_result()) {
            if let (Purpose::Settling { failed_commits }, Ok(_)) = (job.purpose, &job.outcome) {
                self.end_doubt_about(failed_commits);
            }
            if let Some(handle) = job.client.and_then(|id| self.shared.clients.get(id)) {
                self.finish_job(&mut handle.borrow_mut(), job.purpose, job.outcome);
            } else if let Err(Abort::Store(error)) = job.outcome {
                self.shared.server.report(&error);
            }
        }
    }

    /// Starts the jobs that no longer wait for a commit or a thread. Then it pauses or resumes writes.
    pub fn start_jobs(&mut self) {
        for (id, job) in std::mem::take(&mut self.waiting_jobs) {
            let Some(handle) = self.shared.clients.get(id) else { continue };
            if handle.borrow().output.waits_for_commit() {
                self.waiting_jobs.push((id, job));
            } else {
                self.hand_over(&handle, job.lane, Purpose::Command, job.work);
            }
        }

        // A snapshot that lacked a write could find a key expired whose deadline that write has extended.
        while self.is_slow_read_due() && !self.shared.data.view.has_uncommitted_writes() {
            let id = self.waiting_slow_reads.pop_front().expect("one is due");
            if let Some(handle) = self.shared.clients.get(id) {
                self.start_slow_read(&handle);
            }
        }

        let must_pause = self.is_slow_read_due() || self.shared.data.view.is_full();
        self.shared.data.view.are_writes_paused = must_pause;
        if !must_pause {
            self.resume_writers();
        }
    }

    fn is_slow_read_due(&self) -> bool {
        !self.waiting_slow_reads.is_empty() && self.lanes[Lane::Reads as usize].has_room()
    }

    fn resume_writers(&mut self) {
        for id in self.paused_writers.drain(..) {
            if let Some(handle) = self.shared.clients.get(id) {
                retry(&mut handle.borrow_mut());
                self.shared.clients.changed.push(id);
            }
        }
    }

    fn start_slow_read(&mut self, handle: &ClientHandle) {
        let view = self.shared.data.view.committed();
        let server = self.shared.server.clone();

        let client = handle.borrow();
        let request = client.wait.as_ref().expect("the client waits").request.clone();
        let user = client.user().clone();
        let database = client.database;
        drop(client);

        self.hand_over(handle, Lane::Reads, Purpose::SlowRead, move |replies| {
            let command = TABLE.find(&request)?;
            let Handler::Data(run) = command.handler else {
                unreachable!("only data commands are READ")
            };
            let data = &mut Dataset::new(view?);
            let mut context =
                Context::new(data, replies, &server.cursors, &user, database, command.name);
            context.may_block = true;
            run(&mut context, command.arguments(&request))?;
            // What it was going to read has been deleted meanwhile. Only the event loop can let it wait.
            if context.block.is_some() {
                return Err(Abort::TooSlow);
            }
            replies.check_limit()
        });
    }

    /// For a client whose write has met the doubt.
    pub(super) fn start_settling(&mut self, handle: &ClientHandle) {
        let db = self.shared.settings.source.db();
        self.hand_over(handle, Lane::Freshness, self.settling(), move |_| settle(db));
    }

    /// Readers and blocked clients must not depend on a write to end the doubt. Call this now and then.
    pub fn settle_if_in_doubt(&mut self) {
        let is_wanted = self.shared.data.view.is_in_doubt()
            && self.lanes[Lane::Freshness as usize].has_room()
            && self.shared.server.status().alarm.is_none();
        if !is_wanted {
            return;
        }
        let db = self.shared.settings.source.db();
        let purpose = self.settling();
        let task = move || {
            let outcome = catch_panic(|| settle(db)).map(|()| Replies::default());
            FinishedJob { client: None, purpose, outcome }
        };
        // Without a thread, the next call tries again.
        let _ = self.lanes[Lane::Freshness as usize].submit(task);
    }

    fn settling(&self) -> Purpose {
        Purpose::Settling { failed_commits: self.shared.server.counters.failed_commits.get() }
    }

    fn end_doubt_about(&mut self, failed_commits: u64) {
        if failed_commits == self.shared.server.counters.failed_commits.get() {
            self.shared.data.view.end_doubt();
            // One of those commits may have taken effect.
            self.shared.blocked.note_change_to_all();
        }
    }

    fn hand_over(
        &mut self,
        handle: &ClientHandle,
        lane: Lane,
        purpose: Purpose,
        work: impl FnOnce(&mut Replies) -> Outcome + Send + 'static,
    ) {
        let client = &mut *handle.borrow_mut();
        client.output.replies.limit = self.shared.memory.reply_limit(client);
        let mut replies = client.output.replies.nested(client.output.replies.protocol);
        let id = client.id;
        let task = move || {
            let outcome = catch_panic(|| work(&mut replies));
            FinishedJob { client: Some(id), purpose, outcome: outcome.map(|()| replies) }
        };
        if let Err(cause) = self.lanes[lane as usize].submit(task) {
            let error =
                Error::new(ErrorKind::Unavailable, format!("cannot start a thread: {cause}"));
            self.finish_job(client, purpose, Err(error.into()));
        }
    }

    fn finish_job(&mut self, client: &mut Client, purpose: Purpose, outcome: Outcome<Replies>) {
        self.shared.clients.changed.push(client.id);
        let start = client.output.end();
        match (purpose, outcome) {
            (Purpose::Settling { .. }, Ok(_)) | (Purpose::SlowRead, Err(Abort::TooSlow)) => {
                return retry(client);
            }
            (Purpose::Command, Ok(replies)) => client.output.append(replies.bytes),
            // Others may have taken the room meanwhile.
            (_, Ok(replies)) if replies.bytes.len() <= self.shared.memory.output_room(client) => {
                client.output.append(replies.bytes);
            }
            (_, Ok(_) | Err(Abort::NeedsMemory)) => {
                self.shared.memory.request_permit(client);
                return retry(client);
            }
            (_, Err(abort)) => self.reply_to_abort(client, abort),
        }

        // Only `EXEC` waits inside a transaction.
        if client.transaction.is_some() {
            self.shared.discard_transaction(client);
        }
        if client.wait.take().is_some_and(|wait| wait.is_silent) {
            client.output.truncate(start);
        } else if purpose == Purpose::SlowRead && self.shared.confirms_reads() {
            self.shared.clients.hold(client, start, 1);
        }
        self.shared.memory.recharge(client);
    }
}

/// After a sync, each failed commit has either taken effect or never will.
fn settle(db: Result<Db>) -> Outcome {
    db?.sync().map_err(|error| match error.kind() {
        ErrorKind::Indeterminate => {
            let message =
                format!("nothing was written, since an earlier commit is still in doubt: {error}");
            Error::new(ErrorKind::Unavailable, message).into()
        }
        _ => error.into(),
    })
}

fn retry(client: &mut Client) {
    client.wait.as_mut().expect("the client waits").reason = WaitReason::Retry;
}
