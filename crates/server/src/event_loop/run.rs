//! The loop itself.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use sealstone_link::{ClientEvent, ClientSocket};

use super::connection::Connection;
use crate::clients::ClientId;
use crate::execution::Executor;
use crate::network::poller::{Event, Network, Poller, Socket};
use crate::network::stream::{Addresses, Security};
use crate::state::{Arrival, LOG_TARGET, Server};
use crate::sync::locked;

const READ_BUFFER_BYTES: usize = 64 << 10;
/// An enclave receives the requests of several clients before it runs any, until they read this many keys.
const BATCH_KEYS: usize = 256;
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
    /// Returns once the server has been shut down, or its host has gone.
    pub fn run(server: Arc<Server>, network: Network) {
        let _guard = AbortOnPanic;
        let mut event_loop = Self {
            executor: Executor::new(server.clone()),
            poller: Poller::new(network),
            connections: HashMap::new(),
            scheduled: Vec::new(),
            events: Vec::new(),
            read_buffer: vec![0; READ_BUFFER_BYTES],
            next_tick: Instant::now(),
            next_check: Instant::now(),
        };
        while !server.is_shutting_down.load(SeqCst) {
            if let Err(cause) = event_loop.wait_for_sockets() {
                assert!(event_loop.poller.is_of_host(), "a wait has had a wrong argument: {cause}");
                tracing::error!(target: LOG_TARGET, %cause, "the host has dropped all clients");
                break;
            }
            event_loop.run_round();
        }
        event_loop.executor.commit_all();
        event_loop.send_replies();
    }

    fn run_round(&mut self) {
        self.executor.refresh();
        self.executor.collect_commit();
        self.executor.collect_jobs();
        self.executor.start_jobs();
        self.executor.serve_blocked_clients();
        self.accept_arrivals();
        self.run_timers();

        let scheduled = std::mem::take(&mut self.scheduled);
        let mut rest = &scheduled[..];
        while !rest.is_empty() {
            let count =
                if self.poller.is_of_host() { self.receive_batch(rest) } else { rest.len() };
            for id in rest.split_off(..count).expect("the batch is a part of the rest") {
                self.give_turn(*id);
                // This takes no system call, and lets the host and the client work beside the enclave.
                if self.poller.is_of_host() {
                    self.send_replies();
                }
            }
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

    fn wait_for_sockets(&mut self) -> io::Result<()> {
        let next_timeout =
            self.executor.shared.blocked.next_deadline().map(|(deadline, _)| deadline);
        let next_timer = next_timeout.map_or(self.next_tick, |timeout| timeout.min(self.next_tick));
        let is_idle = self.scheduled.is_empty() && !self.executor.can_serve_blocked_clients();
        let timeout = match is_idle {
            true => next_timer.saturating_duration_since(self.executor.shared.now),
            false => Duration::ZERO,
        };
        self.executor.shared.now = self.poller.wait(timeout, &mut self.events)?;

        let mut events = std::mem::take(&mut self.events);
        for event in events.drain(..) {
            match event {
                Event::Own(event) => {
                    if let Some(connection) = self.connections.get_mut(&event.id) {
                        connection.transport.socket.update(&event);
                        schedule(&mut self.scheduled, event.id, connection);
                    }
                }
                Event::Host(ClientEvent::Changed(id)) => {
                    if let Some(connection) = self.connections.get_mut(&id) {
                        schedule(&mut self.scheduled, id, connection);
                    }
                }
                Event::Host(ClientEvent::Opened(socket)) => {
                    log_failure(self.accept_from_host(socket))
                }
            }
        }
        self.events = events;
        Ok(())
    }

    fn accept_arrivals(&mut self) {
        let arrivals = std::mem::take(&mut *locked(&self.executor.shared.server.arrivals));
        if arrivals.is_empty() {
            return;
        }
        // They may have come under settings that the loop has not seen yet.
        self.executor.refresh();
        for arrival in arrivals {
            log_failure(self.accept(arrival));
        }
    }

    fn accept(&mut self, Arrival { accepted, settings }: Arrival) -> io::Result<()> {
        let shared = &mut self.executor.shared;
        let id = shared.server.counters.total_connections.increment();
        let addresses = accepted.stream.addresses();
        let socket = self.poller.register(id, accepted.stream, accepted.slot)?;
        let connection =
            Connection::open(shared, id, socket, addresses, accepted.security, &settings)?;
        self.connections.insert(id, connection);
        Ok(())
    }

    fn accept_from_host(&mut self, socket: ClientSocket) -> io::Result<()> {
        self.executor.refresh();
        let server = self.executor.shared.server.clone();
        if server.connection_count.get() >= server.limits.connections {
            self.close_oldest_stranger();
        }
        let Some(slot) = server.connection_count.take_slot(server.limits.connections) else {
            server.counters.report_rejection();
            return Ok(());
        };

        let id = server.counters.total_connections.increment();
        let addresses = socket.addresses().map(|[peer, local]| Addresses { peer, local });
        let socket = Socket::of_host(id, socket, slot);
        let shared = &mut self.executor.shared;
        let settings = shared.settings.clone();
        let mut connection =
            Connection::open(shared, id, socket, addresses, Security::Tls, &settings)?;
        // Its first bytes have come with it.
        schedule(&mut self.scheduled, id, &mut connection);
        self.connections.insert(id, connection);
        Ok(())
    }

    /// An enclave has few places, so those who never log in must not be able to hold them all. One that has
    /// finished its handshake is more likely to be a client, and goes last.
    fn close_oldest_stranger(&mut self) {
        let strangers = self.connections.iter().filter(|(_, connection)| connection.is_stranger());
        let ranked = strangers.map(|(id, connection)| (!connection.is_handshaking(), *id));
        if let Some((_, id)) = ranked.min() {
            self.close(id);
        }
    }

    /// Receives the requests of the first of `ids`, so that the host reads their blocks together. Returns how many
    /// connections that is.
    fn receive_batch(&mut self, ids: &[ClientId]) -> usize {
        let mut key_count = 0;
        for (index, id) in ids.iter().enumerate() {
            if key_count >= BATCH_KEYS {
                return index;
            }
            let Some(connection) = self.connections.get_mut(id) else { continue };
            match connection.receive_early(&mut self.executor.shared, &mut self.read_buffer) {
                Ok(count) => key_count += count,
                Err(cause) => self.close_after(*id, &cause),
            }
        }
        ids.len()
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
            Err(cause) => self.close_after(id, &cause),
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

    fn close_after(&mut self, id: ClientId, cause: &io::Error) {
        tracing::debug!(target: LOG_TARGET, client = id, %cause, "a connection has failed");
        self.close(id);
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

fn log_failure(accepted: io::Result<()>) {
    if let Err(cause) = accepted {
        tracing::debug!(target: LOG_TARGET, %cause, "cannot take a connection");
    }
}

#[inline]
fn schedule(scheduled: &mut Vec<ClientId>, id: ClientId, connection: &mut Connection) {
    if !connection.is_scheduled {
        connection.is_scheduled = true;
        scheduled.push(id);
    }
}
