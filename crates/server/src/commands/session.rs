//! A command as the table defines it, and how one is found, permitted and run for a client.

use std::collections::HashMap;

use bytes::Bytes;

use super::arguments::{quoted, wrong_arity};
use super::context::{Context, check_database};
use super::flags::{Flags, Keys};
use crate::abort::{Abort, Outcome, mistake};
use crate::clients::{Block, Client};
use crate::resp::{Protocol, Replies};
use crate::shared::Shared;
use crate::state::Role;
use crate::store::Source;

/// No command has a longer name.
const MAX_NAME_BYTES: usize = 24;
/// How many times the largest request the events of a transaction may take. No request has more than that.
const EVENT_LOG_FACTOR: usize = 3;
/// How much of an unknown command's arguments its error quotes.
const MAX_QUOTED_BYTES: usize = 128;

pub(crate) struct Command {
    /// In lower case. A subcommand's is `command|subcommand`.
    pub name: &'static str,
    /// The length of a request, with the name. A negative one is the least length.
    pub arity: i8,
    pub flags: Flags,
    pub keys: Keys,
    pub handler: Handler,
}

/// A function gets the arguments after the command's name, and at least as many as the arity says.
#[derive(Clone, Copy)]
pub(crate) enum Handler {
    Data(fn(&mut Context, &[Bytes]) -> Outcome),
    Control(fn(&mut Session, &[Bytes]) -> Outcome),
}

pub(crate) struct Family {
    pub name: &'static str,
    pub commands: &'static [Command],
}

pub(crate) struct Table {
    pub families: &'static [Family],
    by_name: HashMap<&'static [u8], Name>,
}

/// What the first word of a request stands for.
#[derive(Default)]
pub(crate) struct Name {
    /// With subcommands, this is what the word means by itself.
    pub command: Option<&'static Command>,
    pub subcommands: Vec<&'static Command>,
}

/// One client, while its command runs.
pub(crate) struct Session<'a> {
    pub client: &'a mut Client,
    pub shared: &'a mut Shared,
    pub table: &'static Table,
    /// Whether the command is part of a transaction or a script.
    pub is_nested: bool,
    /// What a command leaves in place of its reply.
    pub deferred: Option<Deferred>,
}

pub(crate) enum Deferred {
    Block(Block),
    Job(Job),
}

/// Work that would keep the event loop waiting. It starts once the client's earlier writes are committed.
pub(crate) struct Job {
    pub lane: Lane,
    /// About how large its reply may be.
    pub reply_bytes: usize,
    pub work: Box<dyn FnOnce(&mut Replies) -> Outcome + Send>,
}

/// Each has threads of its own, so that no kind of job keeps another waiting.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    Reads,
    Freshness,
    Proofs,
    /// Anyone may ask for this.
    Evidence,
    Admin,
}

impl Command {
    /// Whether the request has a fitting length.
    #[inline]
    pub fn takes(&self, request: &[Bytes]) -> bool {
        let length = usize::from(self.arity.unsigned_abs());
        if self.arity < 0 { request.len() >= length } else { request.len() == length }
    }

    /// The request without the command's name.
    #[inline]
    pub fn arguments<'a>(&self, request: &'a [Bytes]) -> &'a [Bytes] {
        &request[1 + usize::from(self.subcommand().is_some())..]
    }

    #[inline]
    fn subcommand(&self) -> Option<&'static str> {
        let bar = self.name.bytes().position(|byte| byte == b'|')?;
        Some(&self.name[bar + 1..])
    }
}

impl Table {
    pub fn new(families: &'static [Family]) -> Self {
        let mut by_name = HashMap::<_, Name>::new();
        for command in families.iter().flat_map(|family| family.commands) {
            match command.name.split_once('|') {
                Some((parent, _)) => {
                    by_name.entry(parent.as_bytes()).or_default().subcommands.push(command)
                }
                None => by_name.entry(command.name.as_bytes()).or_default().command = Some(command),
            }
        }
        Self { families, by_name }
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &'static [u8]> {
        self.by_name.keys().copied()
    }

    #[inline]
    pub fn name(&self, word: &[u8]) -> Option<&Name> {
        let mut buffer = [0; MAX_NAME_BYTES];
        let lowercase = buffer.get_mut(..word.len())?;
        lowercase.copy_from_slice(word);
        lowercase.make_ascii_lowercase();
        self.by_name.get(&*lowercase)
    }

    /// The command of a request, if that has a fitting length.
    #[inline]
    pub fn find(&self, request: &[Bytes]) -> Outcome<&'static Command> {
        let command = self.command(request)?;
        if command.takes(request) { Ok(command) } else { Err(wrong_arity(command.name)) }
    }

    /// The command that a request names.
    #[inline]
    pub fn command(&self, request: &[Bytes]) -> Outcome<&'static Command> {
        let name = self.name(&request[0]).ok_or_else(|| unknown_command(request))?;
        match request.get(1).filter(|_| !name.subcommands.is_empty()) {
            Some(word) => name.subcommand(word).ok_or_else(|| {
                let parent = quoted(&request[0]).to_uppercase();
                mistake!("ERR unknown subcommand '{}'. Try {parent} HELP.", quoted(word))
            }),
            None => name.command.ok_or_else(|| wrong_arity(&quoted(&request[0]).to_lowercase())),
        }
    }
}

impl Name {
    pub fn subcommand(&self, word: &[u8]) -> Option<&'static Command> {
        let is_named = |command: &&Command| {
            command.subcommand().is_some_and(|name| word.eq_ignore_ascii_case(name.as_bytes()))
        };
        self.subcommands.iter().copied().find(is_named)
    }
}

#[cold]
fn unknown_command(request: &[Bytes]) -> Abort {
    let mut text = format!("ERR unknown command '{}'", quoted(&request[0]));
    let mut arguments = String::new();
    for argument in &request[1..] {
        let Some(room @ 1..) = MAX_QUOTED_BYTES.checked_sub(arguments.len()) else { break };
        arguments += &format!("'{}' ", quoted(&argument[..argument.len().min(room)]));
    }
    if !arguments.is_empty() {
        text += &format!(", with args beginning with: {arguments}");
    }
    Abort::Mistake(text.into())
}

impl Session<'_> {
    /// The session for the commands of a transaction or a script.
    pub fn nested(&mut self) -> Session<'_> {
        Session {
            client: self.client,
            shared: self.shared,
            table: self.table,
            is_nested: true,
            deferred: None,
        }
    }

    #[inline]
    pub fn replies(&mut self) -> &mut Replies {
        &mut self.client.output.replies
    }

    /// Fails unless this client may send `command` to this server.
    #[inline]
    pub fn check_permitted(&self, command: &Command) -> Outcome {
        let flags = command.flags;
        let Some(user) = &self.client.user else { return self.check_before_login(flags) };

        let role = match flags {
            _ if flags.contains(Flags::ADMIN_ONLY) => Role::Admin,
            _ if flags.intersects(Flags::WRITE | Flags::WRITER_ONLY) => Role::Writer,
            _ => Role::Reader,
        };
        if user.role < role
            || (flags.contains(Flags::ALL_DATABASES) && !user.may_use_all_databases())
        {
            return Err(mistake!(
                "NOPERM User {} has no permissions to run the '{}' command",
                user.name,
                command.name
            ));
        }
        if flags.contains(Flags::WRITE) && self.shared.data.view.source().is_read_only() {
            return Err(Abort::mistake("READONLY You can't write against a read only replica."));
        }
        Ok(())
    }

    /// Fails if the client is in a mode that does not take `command`.
    #[inline]
    pub fn check_mode(&self, command: &Command) -> Outcome {
        if self.client.transaction.is_some() && command.flags.contains(Flags::NO_MULTI) {
            return Err(Abort::mistake("ERR Command not allowed inside a transaction"));
        }
        if self.is_only_subscriber() && !command.flags.contains(Flags::WHILE_SUBSCRIBED) {
            return Err(mistake!(
                "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET \
                 are allowed in this context",
                command.name
            ));
        }
        Ok(())
    }

    /// In RESP2, a client cannot tell a reply from a message.
    #[inline]
    pub fn is_only_subscriber(&self) -> bool {
        self.client.subscription_count() > 0
            && self.client.output.replies.protocol == Protocol::Resp2
    }

    /// Runs a command that has been permitted. A client's mistake becomes its reply.
    #[inline]
    pub fn run(&mut self, command: &Command, request: &[Bytes]) -> Outcome {
        let start = self.client.output.end();
        let limit = self.replies().limit;
        let outcome = match command.handler {
            Handler::Data(run) => self.run_on_data(command, run, command.arguments(request)),
            Handler::Control(run) => run(self, command.arguments(request)),
        };

        // What the command has held in memory is free again.
        self.replies().limit = limit;
        if let Err(abort) = outcome {
            self.replies().bytes.truncate(start);
            self.reply_if_mistake(abort)?;
        }
        // A control command checks what may be long by itself, since not all that it does can be undone.
        if matches!(command.handler, Handler::Data(_)) {
            self.replies().check_limit()?;
        }
        Ok(())
    }

    /// Passes on any other kind.
    pub fn reply_if_mistake(&mut self, abort: Abort) -> Outcome {
        let Abort::Mistake(text) = abort else { return Err(abort) };
        self.reply_error(&text);
        Ok(())
    }

    pub fn reply_error(&mut self, text: &str) {
        self.shared.server.counters.error_replies.increment();
        self.replies().error(text);
    }

    /// Leaves the reply to `work`, on another thread. The command must be `NO_MULTI` and `NO_SCRIPT`.
    pub fn start_job(
        &mut self,
        lane: Lane,
        work: impl FnOnce(&mut Replies) -> Outcome + Send + 'static,
    ) -> Outcome {
        self.deferred = Some(Deferred::Job(Job { lane, reply_bytes: 0, work: Box::new(work) }));
        Ok(())
    }

    #[inline]
    fn run_on_data(
        &mut self,
        command: &Command,
        run: fn(&mut Context, &[Bytes]) -> Outcome,
        arguments: &[Bytes],
    ) -> Outcome {
        let client = &mut *self.client;
        let user = client.user.as_deref().expect("no data command is permitted before a login");
        if command.flags.intersects(Flags::READ | Flags::WRITE) {
            check_database(user, client.database)?;
        }

        let replies = &mut client.output.replies;
        let cursors = &self.shared.server.cursors;
        let mut context = Context::new(
            &mut self.shared.data,
            replies,
            cursors,
            user,
            client.database,
            command.name,
        );
        context.may_block = !self.is_nested;
        run(&mut context, arguments)?;
        // A script could write the same keys without end.
        if context.data.event_bytes()
            > self.shared.server.limits.message_bytes.saturating_mul(EVENT_LOG_FACTOR)
        {
            return Err(Abort::TooLarge);
        }
        client.database = context.database;
        self.deferred = context.block.map(Deferred::Block);
        Ok(())
    }

    #[cold]
    fn check_before_login(&self, flags: Flags) -> Outcome {
        let is_admitted = self.client.peer.is_admitted;
        if flags.contains(Flags::PUBLIC) || (is_admitted && flags.contains(Flags::BEFORE_LOGIN)) {
            return Ok(());
        }
        Err(Abort::mistake(match self.shared.settings.source {
            _ if is_admitted => "NOAUTH Authentication required.",
            Source::Store(Err(_)) => "UNAVAILABLE it is waiting for its owner",
            _ => "NOAUTH this needs a client certificate that the server trusts",
        }))
    }
}
