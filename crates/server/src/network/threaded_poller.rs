//! The interface of `system_poller.rs` for an enclave's own sockets, which can only block. Each socket has a thread that
//! reads and a thread that writes, and those pass its bytes through small buffers.
//!
//! An enclave cannot interrupt a read. So the reading thread begins one only when it is asked to, and a
//! socket that is closed in answer to what it has sent has none under way. Any other stays open, and keeps
//! its slot, until its peer or the host ends it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use super::stream::{ConnectionSlot, Stream};
use crate::sync::locked;

const BUFFER_BYTES: usize = 32 << 10;

pub(crate) struct Poller(Waker);

#[derive(Clone, Default)]
pub(crate) struct Waker(Arc<Monitor<Pending>>);

#[derive(Default)]
struct Pending {
    events: Vec<Event>,
    is_woken: bool,
}

pub(crate) struct Event {
    pub id: u64,
}

pub(crate) struct Socket(Arc<Pipes>);

struct Pipes {
    id: u64,
    stream: TcpStream,
    waker: Waker,
    input: Monitor<Pipe>,
    output: Monitor<Pipe>,
    _slot: ConnectionSlot,
}

#[derive(Default)]
struct Pipe {
    bytes: VecDeque<u8>,
    /// Whether the event loop has been refused, and waits for an event.
    is_awaited: bool,
    /// Whether the stream has ended or failed, or the socket has been dropped.
    is_closed: bool,
}

#[derive(Default)]
struct Monitor<T> {
    state: Mutex<T>,
    changed: Condvar,
}

impl<T> Monitor<T> {
    fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut locked(&self.state));
        self.changed.notify_one();
        result
    }

    fn wait_until(&self, is_ready: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        let waited = self.changed.wait_while(locked(&self.state), |state| !is_ready(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

impl Poller {
    pub fn new() -> io::Result<(Self, Waker)> {
        let waker = Waker::default();
        Ok((Self(waker.clone()), waker))
    }

    pub fn register(&self, id: u64, stream: Stream, slot: ConnectionSlot) -> io::Result<Socket> {
        #[allow(irrefutable_let_patterns, reason = "only an enclave has no other kind")]
        let Stream::Tcp(stream) = stream else { return Err(ErrorKind::Unsupported.into()) };
        let input = Monitor::<Pipe>::default();
        input.update(|pipe| pipe.is_awaited = true);
        let pipes = Pipes {
            id,
            stream,
            waker: self.0.clone(),
            input,
            output: Monitor::default(),
            _slot: slot,
        };

        let socket = Socket(Arc::new(pipes));
        for pump in [Pipes::pump_output, Pipes::pump_input] {
            let pipes = socket.0.clone();
            thread::Builder::new().spawn(move || pump(&pipes))?;
        }
        Ok(socket)
    }

    /// The writing thread reports room by itself.
    pub fn await_room(&self, _: u64, _: &mut Socket) -> io::Result<()> {
        Ok(())
    }

    pub fn wait(
        &mut self,
        timeout: Duration,
        events: &mut Vec<impl From<Event>>,
    ) -> io::Result<()> {
        let monitor = &self.0.0;
        let mut pending = locked(&monitor.state);
        if !pending.is_woken && !timeout.is_zero() {
            let waited = monitor.changed.wait_timeout(pending, timeout);
            pending = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        pending.is_woken = false;
        events.extend(pending.events.drain(..).map(Into::into));
        Ok(())
    }
}

impl Waker {
    pub fn wake(&self) {
        self.0.update(|pending| pending.is_woken = true);
    }
}

impl Pipes {
    fn pump_input(&self) {
        let mut buffer = vec![0; BUFFER_BYTES];
        while !self.input.wait_until(|pipe| pipe.is_awaited || pipe.is_closed).is_closed {
            let count = match (&self.stream).read(&mut buffer) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                outcome => outcome.unwrap_or(0),
            };
            self.input.update(|pipe| {
                pipe.bytes.extend(&buffer[..count]);
                pipe.is_awaited = false;
                pipe.is_closed |= count == 0;
            });
            self.report();
        }
    }

    /// It writes what is left when the socket is dropped.
    fn pump_output(&self) {
        loop {
            let mut pipe = self.output.wait_until(|pipe| !pipe.bytes.is_empty() || pipe.is_closed);
            let mut bytes = std::mem::take(&mut pipe.bytes);
            let was_awaited = std::mem::take(&mut pipe.is_awaited);
            drop(pipe);
            if was_awaited {
                self.report();
            }
            if bytes.is_empty() || (&self.stream).write_all(bytes.make_contiguous()).is_err() {
                break;
            }
        }
        self.output.update(|pipe| *pipe = Pipe { is_closed: true, ..Pipe::default() });
        self.report();
    }

    fn report(&self) {
        self.waker.0.update(|pending| {
            pending.events.push(Event { id: self.id });
            pending.is_woken = true;
        });
    }
}

impl Socket {
    /// The pipes know what the socket is ready for.
    pub fn update(&mut self, _: &Event) {}

    pub fn is_readable(&self) -> bool {
        !locked(&self.0.input.state).is_awaited
    }

    pub fn has_peer_closed(&self) -> bool {
        locked(&self.0.input.state).is_closed
    }

    pub fn is_write_blocked(&self) -> bool {
        locked(&self.0.output.state).is_awaited
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.input.update(|pipe| {
            pipe.is_awaited = pipe.bytes.is_empty() && !pipe.is_closed;
            if pipe.is_awaited {
                Err(ErrorKind::WouldBlock.into())
            } else {
                pipe.bytes.read(buffer)
            }
        })
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.output.update(|pipe| {
            if pipe.is_closed {
                return Err(ErrorKind::BrokenPipe.into());
            }
            let room = BUFFER_BYTES - pipe.bytes.len();
            pipe.is_awaited = room == 0;
            if pipe.is_awaited {
                return Err(ErrorKind::WouldBlock.into());
            }
            pipe.bytes.write(&bytes[..room.min(bytes.len())])
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        for pipe in [&self.0.input, &self.0.output] {
            pipe.update(|pipe| pipe.is_closed = true);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::network::stream::ConnectionCount;

    #[test]
    fn an_echo_through_the_threads_loses_nothing_and_frees_its_slot() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let count = ConnectionCount::default();
        let (mut poller, waker) = Poller::new().unwrap();
        let stream = Stream::Tcp(listener.accept().unwrap().0);
        let mut socket = poller.register(7, stream, count.take_slot(1).unwrap()).unwrap();
        let sent = Vec::from_iter((0..2_000_000u32).map(|number| (number % 251) as u8));

        let mut echoed = Vec::new();
        thread::scope(|scope| {
            scope.spawn(|| (&peer).write_all(&sent).unwrap());
            scope.spawn(|| (&peer).read_to_end(&mut echoed).unwrap());
            waker.wake();

            let mut unsent = VecDeque::new();
            let mut echoed_bytes = 0;
            while echoed_bytes < sent.len() {
                let mut buffer = [0; 5000];
                if !unsent.is_empty() && !socket.is_write_blocked() {
                    let written = socket.write(unsent.as_slices().0).unwrap_or(0);
                    echoed_bytes += unsent.drain(..written).len();
                    poller.await_room(7, &mut socket).unwrap();
                } else if unsent.is_empty() && socket.is_readable() {
                    let read = socket.read(&mut buffer).unwrap_or(0);
                    unsent.extend(&buffer[..read]);
                } else {
                    let mut events = Vec::<Event>::new();
                    poller.wait(Duration::from_secs(3600), &mut events).unwrap();
                    for event in events {
                        assert_eq!(event.id, 7);
                        socket.update(&event);
                    }
                }
            }
            assert!(!socket.has_peer_closed());
            drop(socket);
        });
        assert!(echoed == sent);
        sealstone_testkit::eventually(|| count.get() == 0);
    }
}
