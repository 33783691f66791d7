//! The loop itself.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::connection::Connection;
use crate::clients::{Client, ClientId, Peer};
use crate::execution::Executor;
use crate::network::poller::{Event, Poller};
use crate::network::stream::Security;
use crate::network::transport::Transport;
use crate::state::{Arrival, LOG_TARGET, Server};
use crate::sync::locked;

const READ_BUFFER_BYTES: usize = 64 << 10;
const TICK_INTERVAL: Duration = Duration::from_millis(100);
/// How often every connection is looked at.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct EventLoop {
    executor: Executor,
    poller: Poller,
    connections: HashMap<ClientId, Connection>,
    /// The connections that get a turn in the next round.
    scheduled: Vec<ClientId>,
    events: Vec<Event>,
    read_buffer: Vec<u8>,
    next_tick: Instant,
    next_check: Instant,
}

/// A server without its event loop would take connections and never answer. The store is safe, as in any crash.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}

impl EventLoop {
    /// Returns once the server has been shut down.
    pub fn run(server: Arc<Server>, poller: Poller) {
        let _guard = AbortOnPanic;
        let mut event_loop = Self {
            executor: Executor::new(server.clone()),
            poller,
            connections: HashMap::new(),
            scheduled: Vec::new(),
            events: Vec::new(),
            read_buffer: vec![0; READ_BUFFER_BYTES],
            next_tick: Instant::now(),
            next_check: Instant::now(),
        };
        while !server.is_shutting_down.load(SeqCst) {
            event_loop.run_round();
        }
        event_loop.executor.commit_all();
        event_loop.send_replies();
    }

    fn run_round(&mut self) {
        self.wait_for_sockets();
        self.executor.refresh();
        self.executor.collect_commit();
        self.executor.collect_jobs();
        self.executor.start_jobs();
        self.executor.serve_blocked_clients();
        self.accept_arrivals();
        self.run_timers();

        for id in std::mem::take(&mut self.scheduled) {
            self.give_turn(id);
        }
        self.executor.advance_commits();
        self.executor.start_jobs();
        self.send_replies();

        // A snapshot would keep old versions alive while the loop sleeps.
        self.executor.shared.data.view.refresh();
        let shared = &self.executor.shared;
        shared.server.counters.rounds.increment();
        shared.server.counters.blocked_clients.store(shared.blocked.len(), Relaxed);
        shared.server.counters.memory_bytes.store(shared.memory.used_bytes(), Relaxed);
    }

    fn wait_for_sockets(&mut self) {
        let next_timeout =
            self.executor.shared.blocked.next_deadline().map(|(deadline, _)| deadline);
        let next_timer = next_timeout.map_or(self.next_tick, |timeout| timeout.min(self.next_tick));
        let is_idle = self.scheduled.is_empty() && !self.executor.can_serve_blocked_clients();
        let timeout = match is_idle {
            true => next_timer.saturating_duration_since(self.executor.shared.now),
            false => Duration::ZERO,
        };
        self.poller
            .wait(timeout, &mut self.events)
            .expect("waiting fails only for a wrong argument");
        self.executor.shared.now = Instant::now();

        for event in self.events.drain(..) {
            if let Some(connection) = self.connections.get_mut(&event.id) {
                connection.transport.socket.update(&event);
                schedule(&mut self.scheduled, event.id, connection);
            }
        }
    }

    fn accept_arrivals(&mut self) {
        let arrivals = std::mem::take(&mut *locked(&self.executor.shared.server.arrivals));
        if arrivals.is_empty() {
            return;
        }
        // They may have come under settings that the loop has not seen yet.
        self.executor.refresh();
        for arrival in arrivals {
            if let Err(cause) = self.accept(arrival) {
                tracing::debug!(target: LOG_TARGET, %cause, "cannot take a connection");
            }
        }
    }

    fn accept(&mut self, Arrival { accepted, settings }: Arrival) -> io::Result<()> {
        let tls = match accepted.security {
            Security::Plain => None,
            Security::Tls => Some(
                settings.tls.clone().ok_or(io::Error::other("the server has no certificate"))?,
            ),
        };
        let shared = &mut self.executor.shared;
        let id = shared.server.counters.total_connections.increment();
        let addresses = accepted.stream.addresses();
        let socket = self.poller.register(id, accepted.stream, accepted.slot)?;
        let transport = Transport::new(socket, tls.as_ref().map(|tls| tls.config.clone()))?;

        let is_admitted = tls.is_none();
        let peer = Peer {
            setup_number: settings.setup_number,
            addresses,
            tls,
            is_owner: false,
            is_admitted,
        };
        let mut client = Client::new(id, peer, shared.now);
        client.user = client.peer.initial_user(&shared.settings);
        self.connections.insert(id, Connection::new(shared.clients.add(client), transport));
        Ok(())
    }

    fn run_timers(&mut self) {
        let now = self.executor.shared.now;
        self.executor.time_out_blocked_clients();
        if now < self.next_tick {
            return;
        }
        let has_more = self.executor.tick();
        self.next_tick = if has_more { now } else { now + TICK_INTERVAL };
        if now >= self.next_check {
            self.check_connections();
            self.executor.settle_if_in_doubt();
            self.next_check = now + CHECK_INTERVAL;
        }
    }

    /// Closes those that have timed out, and takes back the permits that the budget has made needless.
    fn check_connections(&mut self) {
        let shared = &mut self.executor.shared;
        for connection in self.connections.values() {
            if connection.has_timed_out(shared.now, shared.server.limits.idle_time) {
                shared.kill(&mut connection.client.borrow_mut());
            } else if !connection.is_scheduled {
                shared.memory.release_permit_if_unneeded(&mut connection.client.borrow_mut());
            }
        }
    }

    #[inline]
    fn give_turn(&mut self, id: ClientId) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        connection.is_scheduled = false;
        match connection.take_turn(&mut self.executor, &mut self.read_buffer) {
            Ok(()) => self.executor.shared.clients.changed.push(id),
            Err(cause) => {
                tracing::debug!(target: LOG_TARGET, client = id, %cause, "a connection has failed");
                self.close(id);
            }
        }
    }

    /// Writes to each client that has changed, and then closes it or schedules it if need be.
    fn send_replies(&mut self) {
        loop {
            self.executor.grant_permits();
            let mut changed = std::mem::take(&mut self.executor.shared.clients.changed);
            if changed.is_empty() {
                return;
            }
            for id in changed.drain(..) {
                if !matches!(self.send(id), Ok(Flow::Continue)) {
                    self.close(id);
                }
            }
        }
    }

    #[inline]
    fn send(&mut self, id: ClientId) -> io::Result<Flow> {
        let Some(connection) = self.connections.get_mut(&id) else { return Ok(Flow::Continue) };
        if connection.client.borrow().is_killed {
            return Ok(Flow::Close);
        }
        let shared = &mut self.executor.shared;
        let has_sent = connection.send(shared)?;
        if connection.is_finished() {
            return Ok(Flow::Close);
        }

        self.poller.await_room(id, &mut connection.transport.socket)?;
        if connection.has_work(shared, has_sent) {
            schedule(&mut self.scheduled, id, connection);
        } else if !connection.is_scheduled {
            shared.memory.release_permit_if_unneeded(&mut connection.client.borrow_mut());
        }
        Ok(Flow::Continue)
    }

    fn close(&mut self, id: ClientId) {
        let Some(connection) = self.connections.remove(&id) else { return };
        let shared = &mut self.executor.shared;
        let client = &mut *connection.client.borrow_mut();
        shared.kill(client);
        shared.memory.release_permit_if_unneeded(client);
        shared.clients.remove(id);
    }
}

enum Flow {
    Continue,
    Close,
}

#[inline]
fn schedule(scheduled: &mut Vec<ClientId>, id: ClientId, connection: &mut Connection) {
    if !connection.is_scheduled {
        connection.is_scheduled = true;
        scheduled.push(id);
    }
}
