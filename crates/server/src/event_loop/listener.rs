//! Starts and stops a server's event loop, and accepts connections for it.

use std::io::{self, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use sealstone::tee::Attester;
use sealstone::{Error, ErrorKind, Result};
use sealstone_link::HostLink;

use super::run::EventLoop;
use crate::network::descriptors::DescriptorBudget;
use crate::network::poller::{Network, Waker};
use crate::network::stream::{Accepted, Security, Stream};
use crate::state::{Arrival, Limits, Owner, Server};
use crate::sync::locked;

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(10);
/// Scripts need this much. An enclave's threads all have the stack of its image.
const STACK_BYTES: usize = 8 << 20;

impl Server {
    /// Starts a server's event loop, which runs until [`Server::shut_down`].
    ///
    /// With `attester`, anyone can ask for evidence that binds the TLS certificate.
    pub fn new(
        mut limits: Limits,
        attester: Option<Box<dyn Attester>>,
        owner: Option<Owner>,
    ) -> Result<Arc<Self>> {
        let budget = DescriptorBudget::new(limits.connections, 1, limits.reserved_descriptors);
        limits.connections = budget.connections;
        Self::start(Network::own().map_err(cannot_start)?, limits, attester, owner)
    }

    /// Like [`Server::new`], for an SGX enclave. Its clients are those of the host, which begins to pass them on
    /// at [`HostLink::announce`]. It takes no others.
    pub fn behind_host(
        link: &HostLink,
        limits: Limits,
        attester: Option<Box<dyn Attester>>,
        owner: Option<Owner>,
    ) -> Result<Arc<Self>> {
        let channel = link.client_channel().map_err(cannot_start)?;
        Self::start(Network::of_host(channel), limits, attester, owner)
    }

    fn start(
        (network, waker): (Network, Waker),
        limits: Limits,
        attester: Option<Box<dyn Attester>>,
        owner: Option<Owner>,
    ) -> Result<Arc<Self>> {
        let server = Arc::new(Self::unstarted(limits, attester, owner, waker)?);
        let run = {
            let server = server.clone();
            move || EventLoop::run(server, network)
        };
        let thread = thread::Builder::new().name("sealstone-server".into()).stack_size(STACK_BYTES);
        *locked(&server.event_loop) = Some(thread.spawn(run).map_err(cannot_start)?);
        Ok(server)
    }

    /// Commits what has run, sends the replies that the sockets take, and closes all connections.
    pub fn shut_down(&self) {
        self.is_shutting_down.store(true, Ordering::SeqCst);
        self.waker.wake();
        let event_loop = locked(&self.event_loop).take();
        if let Some(thread) = event_loop {
            thread.join().expect("a panic there ends the process");
        }
        locked(&self.arrivals).clear();
    }

    /// Takes TLS connections, and never returns.
    pub fn serve_tcp(self: &Arc<Self>, listener: &TcpListener) {
        accept_forever(|| {
            let (stream, _) = listener.accept()?;
            stream.set_nodelay(true)?;
            #[cfg(unix)]
            crate::network::keepalive::enable(&stream)?;
            self.hand_over(Stream::Tcp(stream), Security::Tls);
            Ok(())
        });
    }

    /// Takes plain connections, and never returns. Only the socket's permissions and the passwords keep
    /// anyone out.
    #[cfg(unix)]
    pub fn serve_unix(self: &Arc<Self>, listener: &std::os::unix::net::UnixListener) {
        accept_forever(|| {
            self.hand_over(Stream::Unix(listener.accept()?.0), Security::Plain);
            Ok(())
        });
    }

    /// Takes a TLS connection that an enclave's host has relayed.
    #[cfg(unix)]
    pub fn serve_relayed(self: &Arc<Self>, stream: std::os::unix::net::UnixStream) {
        self.hand_over(Stream::Unix(stream), Security::Tls);
    }

    fn reject(&self, mut stream: Stream, security: Security) {
        self.counters.report_rejection();
        // A refusal over TLS would take a handshake.
        if security == Security::Plain {
            let _ = stream.write_all(b"-ERR max number of clients reached\r\n");
        }
    }

    fn hand_over(&self, stream: Stream, security: Security) {
        let settings = self.settings();
        let slot = self
            .connection_count
            .take_slot(self.limits.connections)
            .filter(|_| settings.setup_number > 0);
        let Some(slot) = slot else { return self.reject(stream, security) };

        let mut arrivals = locked(&self.arrivals);
        if !self.is_shutting_down.load(Ordering::SeqCst) {
            arrivals.push(Arrival { accepted: Accepted { stream, security, slot }, settings });
        }
        drop(arrivals);
        self.waker.wake();
    }
}

fn cannot_start(cause: io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format!("cannot start the server: {cause}"))
}

fn accept_forever(accept: impl Fn() -> io::Result<()>) {
    loop {
        if accept().is_err() {
            // Most likely the process is out of descriptors, and some will be freed.
            thread::sleep(ACCEPT_RETRY_DELAY);
        }
    }
}
