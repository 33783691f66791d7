//! One connection: reading its requests, running as many as its limits allow, and sending the replies.

use std::io;
use std::time::{Duration, Instant};

use super::input::Input;
use crate::clients::{Client, ClientHandle, ClientId, Peer, WaitReason};
use crate::execution::Executor;
use crate::network::poller::Socket;
use crate::network::stream::{Addresses, Security};
use crate::network::tls;
use crate::network::transport::Transport;
use crate::resp::Parsed;
use crate::shared::Shared;
use crate::state::Settings;

/// How long a client has for the handshake and its password together.
const LOGIN_TIME: Duration = Duration::from_secs(10);
const MAX_REQUESTS_BEFORE_LOGIN: usize = 16;
/// No further request of a client runs while it has this much to be sent.
const MAX_UNSENT_BYTES: usize = 64 << 10;
/// A turn ends after the request that takes it over this much work, which is a few milliseconds.
const MAX_TURN_STEPS: u64 = 10_000;
const MIN_READ_BYTES: usize = 1 << 10;
const MAX_PREFETCHED_KEYS: usize = 512;

pub(super) struct Connection {
    pub client: ClientHandle,
    pub transport: Transport,
    input: Input,
    state: State,
    requests_before_login: usize,
    has_logged_in: bool,
    /// Whether the event loop has it on its list for a turn.
    pub is_scheduled: bool,
}

/// Why the last turn has ended.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Handshaking,
    /// All that has arrived whole has run.
    NeedsInput,
    /// The memory budget has no room for the next request.
    NeedsMemory,
    /// It may have requests to run. The client waits for a reply, has too many to read, or waits for its turn.
    Paused,
}

impl Connection {
    /// Adds its client to `shared`. `settings` are those under which it has arrived.
    pub fn open(
        shared: &mut Shared,
        id: ClientId,
        socket: Socket,
        addresses: Option<Addresses>,
        security: Security,
        settings: &Settings,
    ) -> io::Result<Self> {
        let no_certificate = || io::Error::other("the server has no certificate");
        let tls = match security {
            Security::Plain => None,
            Security::Tls => Some(settings.tls.clone().ok_or_else(no_certificate)?),
        };
        let transport = Transport::new(socket, tls.as_ref().map(|tls| tls.config.clone()))?;
        let state = if tls.is_some() { State::Handshaking } else { State::NeedsInput };

        let is_admitted = tls.is_none();
        let setup_number = settings.setup_number;
        let peer = Peer { setup_number, addresses, tls, is_owner: false, is_admitted };
        let mut client = Client::new(id, peer, shared.now);
        client.user = client.peer.initial_user(&shared.settings);
        Ok(Self {
            client: shared.clients.add(client),
            transport,
            input: Input::default(),
            state,
            requests_before_login: 0,
            has_logged_in: false,
            is_scheduled: false,
        })
    }

    /// Reads ahead of the turn, and tells the store which keys that will read. Returns how many they are.
    pub fn receive_early(&mut self, shared: &mut Shared, buffer: &mut [u8]) -> io::Result<usize> {
        if self.state != State::NeedsInput || self.client.borrow().user.is_none() {
            return Ok(0);
        }
        self.receive(shared, buffer)?;
        self.state = State::Paused;

        let requests = self.input.parser.peek_single_arguments().take(MAX_PREFETCHED_KEYS);
        let names = Vec::from_iter(requests.flatten());
        shared.data.prefetch_strings(self.client.borrow().database, &names);
        Ok(names.len())
    }

    /// It reads at most once, and limits its work, so that a pipeline does not keep the other clients waiting.
    #[inline]
    pub fn take_turn(&mut self, executor: &mut Executor, buffer: &mut [u8]) -> io::Result<()> {
        executor.refresh();
        if self.client.borrow().is_killed {
            return Ok(());
        }
        if self.client.borrow().waits_for(WaitReason::Retry) {
            executor.resume(&self.client);
            executor.serve_blocked_clients();
            // That may have taken long, so the time has moved on.
            executor.refresh();
        }
        if matches!(self.state, State::Paused | State::NeedsMemory) {
            self.run_requests(executor);
        }

        match self.state {
            State::Handshaking | State::NeedsInput => {
                self.receive(&mut executor.shared, buffer)?;
                // What has just arrived was sent after any change of settings that its sender knows of.
                executor.refresh();
                self.prefetch(&executor.shared);
                self.run_requests(executor);
            }
            State::Paused if self.may_read_ahead(&executor.shared) => {
                self.read_ahead(&mut executor.shared, buffer)?
            }
            State::Paused | State::NeedsMemory => {}
        }

        self.input.parser.shrink();
        self.close_if_input_has_ended(&mut executor.shared);
        let client = &mut *self.client.borrow_mut();
        self.recharge(&mut executor.shared, client);
        executor.shared.memory.release_permit_if_unneeded(client);
        Ok(())
    }

    /// Sends what the socket takes. Returns whether that has freed any memory.
    #[inline]
    pub fn send(&mut self, shared: &mut Shared) -> io::Result<bool> {
        let client = &mut *self.client.borrow_mut();
        let sent_bytes = self.transport.write(client.output.sendable())?;
        if sent_bytes > 0 {
            client.output.mark_sent(sent_bytes);
            client.active_at = shared.now;
            shared.memory.recharge(client);
        }
        Ok(sent_bytes > 0)
    }

    /// Whether a turn would get anywhere. After `has_freed_memory`, one that was short of that may try again.
    #[inline]
    pub fn has_work(&self, shared: &Shared, has_freed_memory: bool) -> bool {
        let client = self.client.borrow();
        let may_get_memory = has_freed_memory || !client.memory.waits_for_permit;
        match self.state {
            _ if client.is_closing => false,
            State::Handshaking | State::NeedsInput => {
                self.input.has_backlog() || self.transport.is_readable()
            }
            State::NeedsMemory => may_get_memory,
            State::Paused if client.waits_for(WaitReason::Retry) && may_get_memory => true,
            State::Paused => can_run(&client) || self.may_read_ahead(shared),
        }
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        let client = self.client.borrow();
        client.is_killed
            || (client.is_closing
                && client.output.unsent_bytes() == 0
                && self.transport.is_flushed())
    }

    pub fn is_handshaking(&self) -> bool {
        self.transport.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    /// Whether it has never logged in.
    pub fn is_stranger(&self) -> bool {
        !self.has_logged_in && self.client.borrow().user.is_none()
    }

    pub fn has_timed_out(&self, now: Instant, idle_time: Duration) -> bool {
        let client = self.client.borrow();
        if self.is_stranger() {
            return now.duration_since(client.connected_at) > LOGIN_TIME.min(idle_time);
        }
        let waits_for_server =
            client.is_listening() || client.wait.is_some() || client.output.waits_for_commit();
        let may_be_silent = waits_for_server && client.output.sendable().is_empty();
        !may_be_silent && now.duration_since(client.active_at) > idle_time
    }

    #[inline]
    fn run_requests(&mut self, executor: &mut Executor) {
        if self.state == State::Handshaking && !self.finish_handshake(&executor.shared) {
            return;
        }
        let max_steps = executor.shared.data.view.steps() + MAX_TURN_STEPS;
        self.state = loop {
            let mut client = self.client.borrow_mut();
            if !can_run(&client) || executor.shared.data.view.steps() > max_steps {
                break State::Paused;
            }

            let memory = &mut executor.shared.memory;
            let max_bytes = memory.max_input_bytes(&client).saturating_sub(client.kept_bytes());
            let allowed_bytes = memory.request_limit(&client, self.input.parser.request_bytes());
            let error = match self.input.parser.next(max_bytes.min(allowed_bytes)) {
                Parsed::Incomplete => break State::NeedsInput,
                Parsed::Request(_)
                    if client.peer.setup_number != executor.shared.settings.setup_number =>
                {
                    client.is_closing = true;
                    continue;
                }
                Parsed::Request(request) => {
                    drop(client);
                    executor.execute(&self.client, request);
                    self.count_request();
                    continue;
                }
                Parsed::TooLarge(bytes) if bytes <= max_bytes && client.user.is_some() => {
                    match memory.request_permit(&mut client) {
                        true => continue,
                        false => break State::NeedsMemory,
                    }
                }
                Parsed::TooLarge(_) => format!(
                    "ERR the request, with what is queued and watched, is over the limit of {} bytes; nothing was written",
                    memory.max_input_bytes(&client)
                ),
                Parsed::Malformed(cause) => format!("ERR Protocol error: {cause}"),
            };
            // Nothing tells where the next request begins.
            client.output.replies.error(&error);
            client.is_closing = true;
        };
    }

    #[inline]
    fn count_request(&mut self) {
        let mut client = self.client.borrow_mut();
        if client.user.is_some() {
            self.has_logged_in = true;
            self.requests_before_login = 0;
            return;
        }
        self.requests_before_login += 1;
        client.is_closing |=
            self.requests_before_login >= MAX_REQUESTS_BEFORE_LOGIN && client.wait.is_none();
    }

    /// Fetching the keys of a pipeline of `GET`s together takes less time than fetching each in its turn.
    #[inline]
    fn prefetch(&self, shared: &Shared) {
        let client = self.client.borrow();
        let requests = || self.input.parser.peek_single_arguments().take(MAX_PREFETCHED_KEYS);
        let names = || requests().map_while(|name| name);
        if client.user.is_some() && names().nth(1).is_some() {
            shared.data.prefetch_strings(client.database, &Vec::from_iter(names()));
        }
    }

    /// Gives the parser more.
    #[inline]
    fn receive(&mut self, shared: &mut Shared, buffer: &mut [u8]) -> io::Result<()> {
        if self.input.has_backlog() {
            self.input.parse_backlog();
        } else if self.transport.is_readable() {
            // An argument that has been allowed has its memory. Between requests, a little must always fit.
            let room = shared
                .memory
                .input_room(&self.client.borrow())
                .saturating_add(self.input.parser.missing_bytes());
            let max_bytes = buffer.len().min(room.max(MIN_READ_BYTES));
            self.transport.read(&mut buffer[..max_bytes], |bytes| self.input.parser.push(bytes))?;
            self.client.borrow_mut().active_at = shared.now;
        }
        self.recharge(shared, &mut self.client.borrow_mut());
        Ok(())
    }

    /// Many clients send a whole pipeline before they read a reply, so each side would wait for the other. And
    /// only reading tells that a blocked client has gone.
    #[inline]
    fn may_read_ahead(&self, shared: &Shared) -> bool {
        let client = self.client.borrow();
        let is_stuck =
            self.transport.socket.is_write_blocked() || client.waits_for(WaitReason::Blocked);
        is_stuck
            && self.transport.is_readable()
            && !client.is_closing
            && !client.memory.waits_for_permit
            && client.user.is_some()
            && self.input.memory_bytes() + client.kept_bytes()
                < shared.memory.max_input_bytes(&client)
    }

    fn read_ahead(&mut self, shared: &mut Shared, buffer: &mut [u8]) -> io::Result<()> {
        let client = &mut *self.client.borrow_mut();
        if shared.memory.input_room(client) == 0 && !shared.memory.request_permit(client) {
            return Ok(());
        }
        let max_bytes = buffer.len().min(shared.memory.input_room(client));
        self.transport.read(&mut buffer[..max_bytes], |bytes| self.input.add_to_backlog(bytes))
    }

    /// A client that has finished sending still gets its replies, unless it would have to be woken for one.
    #[inline]
    fn close_if_input_has_ended(&self, shared: &mut Shared) {
        let has_ended = self.transport.has_ended();
        let client = &mut *self.client.borrow_mut();
        if client.waits_for(WaitReason::Blocked)
            && (has_ended || self.transport.socket.has_peer_closed())
        {
            shared.blocked.remove(client.id);
            client.wait = None;
            client.is_closing = true;
        }
        let has_run_all = matches!(self.state, State::Handshaking | State::NeedsInput)
            && !self.input.has_backlog();
        client.is_closing |= has_ended && has_run_all;
    }

    #[inline]
    fn recharge(&self, shared: &mut Shared, client: &mut Client) {
        client.memory.input_bytes = self.input.memory_bytes();
        shared.memory.recharge(client);
    }

    /// Finds out what the client's certificate entitles it to. Returns false if the handshake goes on.
    fn finish_handshake(&self, shared: &Shared) -> bool {
        let Some(session) = self.transport.tls.as_ref().filter(|session| !session.is_handshaking())
        else {
            return false;
        };
        let client = &mut *self.client.borrow_mut();
        let peer = &mut client.peer;

        // The handshake has failed for any certificate that is neither the owner's nor a client's.
        let certificate = session.peer_certificates().and_then(<[_]>::first);
        let key = certificate.and_then(tls::public_key);
        peer.is_owner = shared
            .server
            .owner
            .as_ref()
            .is_some_and(|owner| key.as_ref() == Some(&owner.public_key));
        let demands_certificate =
            peer.tls.as_ref().is_some_and(|tls| tls.settings.demands_certificate());
        let is_client =
            if demands_certificate { certificate.is_some() } else { shared.settings.needs_login() };
        peer.is_admitted = peer.is_owner || is_client;
        client.user = peer.initial_user(&shared.settings);
        true
    }
}

#[inline]
fn can_run(client: &Client) -> bool {
    client.wait.is_none()
        && !client.is_closing
        && !client.is_killed
        && client.output.unsent_bytes() < MAX_UNSENT_BYTES
}
