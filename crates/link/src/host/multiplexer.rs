//! Carries the traffic of all of an SGX enclave's clients over two connections of the link.
//!
//! One thread waits for the clients' sockets, and sends the enclave batches of events. Another carries out the
//! enclave's commands. That one never waits for anything else, so the enclave can always write.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};

use super::relayed_client::RelayedClient;
use crate::frames::{
    CHUNK_BYTES, Head, broken_rule, command, decode_time, encode_time, event, push_frame,
};
use crate::sync::locked;
use crate::wire::{Connection, receive};

const LISTENER: Token = Token(usize::MAX);
const WAKER: Token = Token(usize::MAX - 1);
const MAX_EVENTS: usize = 1024;
/// How often the clients' timeouts are checked.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The connections on which an enclave waits for its clients.
pub struct Multiplexer {
    pub(super) commands: Connection,
    pub(super) events: Connection,
}

/// What the two threads share.
struct Hub {
    /// The oldest comes first.
    clients: Mutex<BTreeMap<u64, Arc<Mutex<RelayedClient>>>>,
    agenda: Mutex<Agenda>,
    waker: Waker,
}

/// What the commands have left for the thread that sends events.
#[derive(Default)]
struct Agenda {
    due_clients: Vec<u64>,
    wake_time: Option<SystemTime>,
    failure: Option<io::Error>,
}

struct EventSender {
    hub: Arc<Hub>,
    poll: Poll,
    listener: TcpListener,
    max_clients: usize,
    idle_time: Duration,
    next_id: u64,
    next_check: Instant,
    batch: Vec<u8>,
    buffer: Vec<u8>,
}

impl Multiplexer {
    /// Serves the clients of `listener` until the link fails, and returns that error. A client is closed once
    /// nothing has passed either way for `idle_time`.
    pub fn run(
        self,
        listener: std::net::TcpListener,
        max_clients: usize,
        idle_time: Duration,
    ) -> io::Result<()> {
        let Self { mut commands, mut events } = self;
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener);
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let waker = Waker::new(poll.registry(), WAKER)?;
        let hub = Arc::new(Hub { clients: Mutex::default(), agenda: Mutex::default(), waker });

        thread::Builder::new().name("sealstone-reply".into()).spawn({
            let hub = hub.clone();
            move || {
                let failure = hub.carry_out_all(&mut commands).err();
                locked(&hub.agenda).failure = failure;
                hub.waker.wake()
            }
        })?;

        let mut sender = EventSender {
            hub,
            poll,
            listener,
            max_clients,
            idle_time,
            next_id: 0,
            next_check: Instant::now(),
            batch: Vec::new(),
            buffer: vec![0; CHUNK_BYTES],
        };
        let mut socket_events = Events::with_capacity(MAX_EVENTS);
        loop {
            sender.send_batch(&mut socket_events, &mut events)?;
        }
    }
}

impl Hub {
    fn client(&self, id: u64) -> Option<Arc<Mutex<RelayedClient>>> {
        locked(&self.clients).get(&id).cloned()
    }

    fn carry_out_all(&self, commands: &mut Connection) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let Head { kind, number, length } = Head::read(commands, CHUNK_BYTES)?;
            let data = &mut buffer[..length];
            receive(commands, data)?;
            match kind {
                command::WAKE => self.wake_by(decode_time(number))?,
                _ => self.carry_out(kind, number, data)?,
            }
        }
    }

    fn wake_by(&self, time: SystemTime) -> io::Result<()> {
        let mut agenda = locked(&self.agenda);
        if agenda.wake_time.is_some_and(|earlier| earlier <= time) {
            return Ok(());
        }
        agenda.wake_time = Some(time);
        drop(agenda);
        self.waker.wake()
    }

    fn carry_out(&self, kind: u8, id: u64, data: &[u8]) -> io::Result<()> {
        let Some(client) = self.client(id) else { return Ok(()) };
        let mut client = locked(&client);
        let was_due = client.is_due();
        match kind {
            command::SEND => client.send(data)?,
            command::RECEIVE => client.want_chunk(),
            command::CLOSE => client.close(),
            _ => return Err(broken_rule("a frame is of an unknown kind")),
        }
        if client.is_due() && !was_due {
            locked(&self.agenda).due_clients.push(id);
            self.waker.wake()?;
        }
        Ok(())
    }
}

impl EventSender {
    /// Waits for the sockets, and sends a batch if there is anything to tell or the enclave's time has come.
    fn send_batch(
        &mut self,
        socket_events: &mut Events,
        enclave: &mut Connection,
    ) -> io::Result<()> {
        let wake_time = locked(&self.hub.agenda).wake_time;
        let until = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
        let timeout = wake_time.map_or(CHECK_INTERVAL, until).min(CHECK_INTERVAL);
        match self.poll.poll(socket_events, Some(timeout)) {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => return Ok(()),
            outcome => outcome?,
        }

        for event in &*socket_events {
            match event.token() {
                LISTENER => self.accept_all(),
                WAKER => {}
                Token(id) => self.visit(id as u64, |client| client.update(event)),
            }
        }
        self.check_timeouts();

        let mut agenda = locked(&self.hub.agenda);
        if let Some(failure) = agenda.failure.take() {
            return Err(failure);
        }
        let is_time = agenda.wake_time.take_if(|time| *time <= SystemTime::now()).is_some();
        let due_clients = std::mem::take(&mut agenda.due_clients);
        drop(agenda);
        for id in due_clients {
            self.visit(id, |_| ());
        }

        if is_time || !self.batch.is_empty() {
            push_frame(&mut self.batch, event::TIME, encode_time(SystemTime::now()), &[]);
            enclave.get_mut().write_all(&self.batch)?;
            self.batch.clear();
        }
        Ok(())
    }

    /// Lets `change` have the client, and then adds its frames to the batch.
    fn visit(&mut self, id: u64, change: impl FnOnce(&mut RelayedClient)) {
        let Some(client) = self.hub.client(id) else { return };
        let mut client = locked(&client);
        change(&mut client);
        client.report(&mut self.batch, &mut self.buffer);
        let is_finished = client.is_finished();
        drop(client);
        if is_finished {
            locked(&self.hub.clients).remove(&id);
        }
    }

    fn check_timeouts(&mut self) {
        let now = Instant::now();
        if now < self.next_check {
            return;
        }
        self.next_check = now + CHECK_INTERVAL;
        let idle_time = self.idle_time;
        let ids = Vec::from_iter(locked(&self.hub.clients).keys().copied());
        for id in ids {
            self.visit(id, |client| client.check_time(now, idle_time));
        }
        // The last try may have ended early, for want of descriptors.
        self.accept_all();
    }

    fn accept_all(&mut self) {
        while let Ok((mut socket, _)) = self.listener.accept() {
            let id = self.next_id;
            self.next_id += 1;
            let interest = Interest::READABLE | Interest::WRITABLE;
            let is_usable = self.make_room()
                && socket.set_nodelay(true).is_ok()
                && self.poll.registry().register(&mut socket, Token(id as usize), interest).is_ok();
            if is_usable {
                let client = Mutex::new(RelayedClient::new(id, socket));
                locked(&self.hub.clients).insert(id, client.into());
            }
        }
    }

    /// When all places are taken, the oldest client that has sent nothing or has been closed gives up its own.
    fn make_room(&self) -> bool {
        let mut clients = locked(&self.hub.clients);
        if clients.len() < self.max_clients {
            return true;
        }
        let oldest = clients.iter().find(|(_, client)| locked(client).is_dispensable());
        let Some(id) = oldest.map(|(id, _)| *id) else { return false };
        clients.remove(&id);
        true
    }
}
