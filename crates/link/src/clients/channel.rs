//! The two connections that carry the clients' traffic, and the part of them that other threads may use.

use std::io::{self, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use crate::client::HostLink;
use crate::frames::{command, push_frame};
use crate::sync::locked;
use crate::wire::{Call, Connection, Request};

/// Send it to the thread that serves the clients, and make [`Clients`](super::Clients) of it there.
pub struct ClientChannel {
    pub(super) events: Connection,
    pub(super) waker: ClientWaker,
    pub(super) latest_time: Arc<AtomicU64>,
}

/// Ends a [`Clients::wait`](super::Clients::wait) from another thread.
#[derive(Clone)]
pub struct ClientWaker(Arc<Commands>);

struct Commands {
    connection: Mutex<Connection>,
    is_waiting: AtomicBool,
    is_woken: AtomicBool,
}

impl HostLink {
    /// Asks the host for its clients. It sends the first after [`HostLink::announce`].
    #[doc(hidden)]
    pub fn client_channel(&self) -> io::Result<ClientChannel> {
        let open = |call| -> io::Result<Connection> {
            let mut connection = self.take_connection()?;
            Request::new(call, "").call(&mut connection, 0)?;
            Ok(connection)
        };
        let commands = open(Call::ClientCommands)?;
        Ok(ClientChannel::new(commands, open(Call::ClientEvents)?, self.latest_time.clone()))
    }
}

impl ClientChannel {
    pub(crate) fn new(
        commands: Connection,
        events: Connection,
        latest_time: Arc<AtomicU64>,
    ) -> Self {
        let commands = Commands {
            connection: Mutex::new(commands),
            is_waiting: AtomicBool::new(false),
            is_woken: AtomicBool::new(false),
        };
        Self { events, waker: ClientWaker(commands.into()), latest_time }
    }

    /// A handle for other threads.
    pub fn waker(&self) -> ClientWaker {
        self.waker.clone()
    }
}

impl ClientWaker {
    /// Ends the wait that is under way, or else the next.
    pub fn wake(&self) {
        self.0.is_woken.store(true, SeqCst);
        if self.0.is_waiting.swap(false, SeqCst) {
            let mut frame = Vec::new();
            push_frame(&mut frame, command::WAKE, 0, &[]);
            // If the link has failed, the wait ends with that.
            let _ = self.send(&frame);
        }
    }

    /// Returns whether it has been woken since the last wait.
    pub(super) fn begin_wait(&self) -> bool {
        self.0.is_waiting.store(true, SeqCst);
        self.0.is_woken.load(SeqCst)
    }

    /// The caller then looks at all that a waker may have changed.
    pub(super) fn end_wait(&self) {
        self.0.is_waiting.store(false, SeqCst);
        self.0.is_woken.store(false, SeqCst);
    }

    pub(super) fn send(&self, frames: &[u8]) -> io::Result<()> {
        locked(&self.0.connection).get_mut().write_all(frames)
    }
}
