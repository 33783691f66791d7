//! Takes one request from the client to its reply, or to what it must wait for.

use sealstone::{Error, ErrorKind};

use super::executor::Executor;
use super::workers::catch_panic;
use crate::abort::{Abort, Outcome};
use crate::clients::{Client, ClientHandle, ReplyMode, Wait, WaitReason};
use crate::commands::{Command, Deferred, Flags, Session, TABLE};
use crate::resp::{Request, copy_request, failure_text, size_of_request};
use crate::shared::ITEM_OVERHEAD_BYTES;
use crate::state::LOG_TARGET;

/// A read of more entries than this, which take a few milliseconds, is left to a worker.
const MAX_INLINE_STEPS: usize = 10_000;
/// More than a read takes to find that it must block, for each word of its request.
const BLOCKING_STEPS_PER_WORD: usize = 8;
/// A command that takes more than this, which is some tenths of a second, is logged.
const LOGGED_STEPS: u64 = 300_000;
/// How often a read starts again because a replica's writer has deleted a file that it needed.
const MAX_REPLICA_RETRIES: usize = 3;

/// A request that has been permitted.
pub(super) struct Call {
    pub command: &'static Command,
    pub request: Request,
    /// Whether the client has turned its reply off.
    pub is_silent: bool,
}

impl Call {
    #[inline]
    fn max_inline_steps(&self) -> usize {
        match self.command.flags {
            flags if !flags.contains(Flags::READ) => usize::MAX,
            flags if flags.contains(Flags::BLOCKING) => {
                MAX_INLINE_STEPS + BLOCKING_STEPS_PER_WORD * self.request.len()
            }
            _ => MAX_INLINE_STEPS,
        }
    }
}

/// What is left to do for a call, once its client is no longer borrowed.
enum Rest {
    Nothing,
    Settling,
}

impl Executor {
    /// The client must not be waiting.
    #[inline]
    pub fn execute(&mut self, handle: &ClientHandle, request: Request) {
        self.shared.server.counters.commands.increment();
        let call = self.admit(&mut handle.borrow_mut(), request);
        if let Some(call) = call {
            self.run(handle, call);
            self.serve_blocked_clients();
        }
    }

    /// Runs the request that the client waits with again. It stays blocked if it blocks again.
    pub fn resume(&mut self, handle: &ClientHandle) {
        let wait = handle.borrow_mut().wait.take().expect("the client waits");
        let command = TABLE.find(&wait.request).expect("it has been found before");
        self.run(handle, Call { command, request: wait.request, is_silent: wait.is_silent });
    }

    /// Refuses or queues the request, or else returns it to be run.
    #[inline]
    fn admit(&mut self, client: &mut Client, request: Request) -> Option<Call> {
        let is_silent = client.reply_mode != ReplyMode::On;
        if client.reply_mode == ReplyMode::SkipNext {
            client.reply_mode = ReplyMode::On;
        }

        let mut session = self.session(client);
        let permitted = TABLE.find(&request).and_then(|command| {
            session.check_permitted(command)?;
            session.check_mode(command)?;
            Ok(command)
        });
        let start = session.client.output.end();
        match (permitted, &mut session.client.transaction) {
            (Ok(command), Some(transaction)) if !command.flags.contains(Flags::NOT_QUEUED) => {
                transaction.bytes += size_of_request(&request) + ITEM_OVERHEAD_BYTES;
                transaction.requests.push(copy_request(&request));
                session.replies().status("QUEUED");
            }
            (Ok(command), _) => {
                client.last_command = command.name;
                let is_silent = is_silent && !command.flags.contains(Flags::PUSHES);
                return Some(Call { command, request, is_silent });
            }
            (Err(Abort::Mistake(text)), _) if request[0].eq_ignore_ascii_case(b"exec") => {
                session.shared.discard_transaction(session.client);
                let cause = text.strip_prefix("ERR ").unwrap_or(&text);
                session
                    .reply_error(&format!("EXECABORT Transaction discarded because of: {cause}"));
            }
            (Err(refusal), transaction) => {
                if let Some(transaction) = transaction {
                    transaction.has_failed = true;
                }
                session.reply_if_mistake(refusal).expect("only a mistake refuses a request");
            }
        }

        if is_silent {
            client.output.truncate(start);
        }
        self.shared.memory.recharge(client);
        None
    }

    #[inline]
    fn run(&mut self, handle: &ClientHandle, call: Call) {
        let mut client = handle.borrow_mut();
        let start = client.output.end();
        let steps_before = self.shared.data.view.steps();
        let outcome = self.attempt_with_retries(&mut client, &call);
        let steps = self.shared.data.view.steps() - steps_before;
        if steps > LOGGED_STEPS {
            let command = call.command.name;
            tracing::info!(target: LOG_TARGET, command, client = client.id, steps, "a command has kept the other clients waiting");
        }

        let is_held = self.shared.must_hold_answer()
            || (self.shared.has_messages() && client.output.waits_for_commit());
        if !matches!(outcome, Ok(Some(Deferred::Block(_)))) {
            self.shared.blocked.remove(client.id);
        }

        let rest = self.conclude(&mut client, call, outcome, start, is_held);
        self.shared.memory.recharge(&mut client);
        let id = client.id;
        drop(client);

        self.apply_effects(Some(id), is_held);
        match rest {
            Rest::Nothing => self.commit_if_full(),
            Rest::Settling => self.start_settling(handle),
        }
    }

    #[inline]
    fn attempt_with_retries(
        &mut self,
        client: &mut Client,
        call: &Call,
    ) -> Outcome<Option<Deferred>> {
        let mut retry_count = 0;
        loop {
            match self.attempt(client, call) {
                Err(Abort::NeedsMemory)
                    if client.user.is_some() && self.shared.memory.request_permit(client) => {}
                Err(Abort::Store(error))
                    if retry_count < MAX_REPLICA_RETRIES
                        && self.may_pass_on_replica(&error, call) =>
                {
                    retry_count += 1;
                    self.shared.data.view.refresh();
                }
                outcome => return outcome,
            }
        }
    }

    /// `EXEC` has used up its queue, and so cannot be run again.
    fn may_pass_on_replica(&self, error: &Error, call: &Call) -> bool {
        let is_replica = self.shared.settings.source.replica().is_some();
        is_replica
            && error.kind() == ErrorKind::Unavailable
            && !call.command.flags.contains(Flags::NOT_QUEUED)
    }

    /// Runs the call whole, or undoes it.
    #[inline]
    fn attempt(&mut self, client: &mut Client, call: &Call) -> Outcome<Option<Deferred>> {
        self.shared.data.view.begin(call.max_inline_steps());
        client.output.replies.limit = self.shared.memory.reply_limit(client);
        let start = client.output.end();
        let database = client.database;

        let mut session = self.session(client);
        let outcome = catch_panic(|| session.run(call.command, &call.request));
        let deferred = session.deferred;
        if outcome.is_err() {
            self.shared.data.roll_back();
            self.shared.take_messages();
            client.output.truncate(start);
            client.database = database;
        }
        self.shared.data.view.keep();
        outcome.map(|()| deferred)
    }

    /// Leaves the client with its reply, which begins at `start`, or waiting for it.
    #[inline]
    fn conclude(
        &mut self,
        client: &mut Client,
        call: Call,
        outcome: Outcome<Option<Deferred>>,
        start: usize,
        is_held: bool,
    ) -> Rest {
        match outcome {
            Ok(None) => {}
            Ok(Some(Deferred::Block(mut block))) => {
                self.shared.blocked.add(client.id, &block);
                let request = block.request.take().unwrap_or(call.request);
                let registered_bytes =
                    block.keys.iter().map(|key| key.name.len() + ITEM_OVERHEAD_BYTES).sum();
                wait(client, Call { request, ..call }, WaitReason::Blocked, registered_bytes);
                return Rest::Nothing;
            }
            Ok(Some(Deferred::Job(job))) => {
                wait(client, call, WaitReason::Job, job.reply_bytes);
                self.waiting_jobs.push((client.id, job));
                return Rest::Nothing;
            }
            Err(Abort::TooSlow) => {
                wait(client, call, WaitReason::Job, 0);
                self.waiting_slow_reads.push_back(client.id);
                return Rest::Nothing;
            }
            Err(Abort::WritesPaused) => {
                wait(client, call, WaitReason::Commit, 0);
                self.paused_writers.push(client.id);
                return Rest::Nothing;
            }
            Err(Abort::StoreInDoubt) => {
                wait(client, call, WaitReason::Job, 0);
                return Rest::Settling;
            }
            Err(Abort::NeedsMemory) if client.user.is_some() => {
                wait(client, call, WaitReason::Retry, 0);
                return Rest::Nothing;
            }
            Err(abort) => self.reply_to_abort(client, abort),
        }

        // `CLIENT REPLY ON` is answered although replies were off.
        let has_turned_replies_on =
            call.command.name == "client|reply" && client.reply_mode == ReplyMode::On;
        if call.is_silent && !has_turned_replies_on {
            client.output.truncate(start);
        }
        if is_held {
            let reply_count = usize::from(client.output.end() > start);
            self.shared.clients.hold(client, start, reply_count);
        }
        Rest::Nothing
    }

    #[cold]
    pub(super) fn reply_to_abort(&mut self, client: &mut Client, abort: Abort) {
        let text = match abort {
            Abort::Mistake(text) => text.into_owned(),
            Abort::Store(error) => {
                self.shared.server.report(&error);
                failure_text(&error)
            }
            Abort::TooLarge => {
                let limit = self.shared.server.limits.message_bytes;
                format!(
                    "ERR the reply is over the limit of {limit} bytes, with what the command holds; nothing was written"
                )
            }
            Abort::NeedsMemory | Abort::StoreInDoubt | Abort::WritesPaused | Abort::TooSlow => {
                "BUSY the server cannot do this now; try again".into()
            }
        };
        self.session(client).reply_error(&text);
    }

    #[inline]
    fn session<'a>(&'a mut self, client: &'a mut Client) -> Session<'a> {
        Session {
            client,
            shared: &mut self.shared,
            table: &TABLE,
            is_nested: false,
            deferred: None,
        }
    }
}

/// `more_bytes` is what the wait takes in memory beside its request.
fn wait(client: &mut Client, call: Call, reason: WaitReason, more_bytes: usize) {
    let bytes = size_of_request(&call.request) + more_bytes;
    client.wait = Some(Wait {
        request: copy_request(&call.request),
        reason,
        bytes,
        is_silent: call.is_silent,
    });
}
