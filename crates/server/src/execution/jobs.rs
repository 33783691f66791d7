//! Hands a waiting client's request to a worker, and takes the result back. No client may be borrowed here.

use sealstone::{Error, ErrorKind};

use super::executor::{Executor, FinishedJob, Purpose};
use super::workers::catch_panic;
use crate::abort::{Abort, Outcome};
use crate::clients::{Client, ClientHandle, WaitReason};
use crate::commands::{Context, Handler, Job, Lane, TABLE};
use crate::data::Dataset;
use crate::resp::Replies;

impl Executor {
    /// Adds the replies that workers have made.
    pub fn collect_jobs(&mut self) {
        while let Some(job) = self.lanes.iter_mut().find_map(|lane| lane.take_result()) {
            if let Some(handle) = self.shared.clients.get(job.client) {
                self.finish_job(&mut handle.borrow_mut(), job.purpose, job.outcome);
            } else if let Err(Abort::Store(error)) = job.outcome {
                self.shared.server.report(&error);
            }
        }
    }

    pub(super) fn start_job(&mut self, handle: &ClientHandle, job: Job) {
        if handle.borrow().output.waits_for_commit() {
            self.commit_all();
        }
        self.hand_over(handle, job.lane, Purpose::Command, job.work);
    }

    /// The worker's snapshot must lack no write. Otherwise it could find a key expired whose deadline an
    /// uncommitted write has extended.
    pub(super) fn start_slow_read(&mut self, handle: &ClientHandle) {
        self.commit_all();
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
            run(&mut context, command.arguments(&request))?;
            replies.check_limit()
        });
    }

    /// After a sync, each failed commit has either taken effect or never will.
    pub(super) fn start_settling(&mut self, handle: &ClientHandle) {
        let db = self.shared.settings.source.db();
        let purpose =
            Purpose::Settling { failed_commits: self.shared.server.counters.failed_commits.get() };
        self.hand_over(handle, Lane::Freshness, purpose, move |_| {
            db?.sync().map_err(|error| match error.kind() {
                ErrorKind::Indeterminate => {
                    let message = format!(
                        "nothing was written, since an earlier commit is still in doubt: {error}"
                    );
                    Error::new(ErrorKind::Unavailable, message).into()
                }
                _ => error.into(),
            })
        });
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
            FinishedJob { client: id, purpose, outcome: outcome.map(|()| replies) }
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
            (Purpose::Settling { failed_commits }, Ok(_)) => {
                if failed_commits == self.shared.server.counters.failed_commits.get() {
                    self.shared.data.view.end_doubt();
                }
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
            client.output.replies.bytes.truncate(start);
        } else if purpose == Purpose::SlowRead && self.shared.confirms_reads() {
            self.shared.clients.hold(client, start, 1);
        }
        self.shared.memory.recharge(client);
    }
}

fn retry(client: &mut Client) {
    client.wait.as_mut().expect("the client waits for its job").reason = WaitReason::Retry;
}
