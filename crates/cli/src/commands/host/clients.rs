//! The socket on which the enclave's clients connect.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use clap::Args;
use sealstone_link::{Multiplexer, Stream};

use super::relay::relay;
use crate::daemon::{descriptors, sockets};
use crate::failure::Failure;

/// The limit on relayed clients, which take three threads each.
const MAX_CONNECTIONS: usize = 1024;
/// A client takes one socket to this process, and one from here to the enclave.
const DESCRIPTORS_PER_CONNECTION: usize = 2;
/// For the enclave's link and the files that it has open.
const RESERVED_DESCRIPTORS: usize = 256;

#[derive(Args)]
pub struct ClientOptions {
    /// Where its clients connect, as HOST:PORT
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:6379")]
    listen: String,
    /// How long a client may be silent
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
    idle_time: Duration,
}

pub struct Clients {
    listener: TcpListener,
    pub address: SocketAddr,
    max_clients: usize,
    idle_time: Duration,
}

impl ClientOptions {
    pub fn bind(&self) -> Result<Clients, Failure> {
        let budget = descriptors::make_room(
            MAX_CONNECTIONS,
            DESCRIPTORS_PER_CONNECTION,
            RESERVED_DESCRIPTORS,
        );
        let (listener, address) = sockets::bind(&self.listen)?;
        // A socket refuses a timeout of zero.
        let idle_time = self.idle_time.max(Duration::from_millis(1));
        Ok(Clients { listener, address, max_clients: budget.connections, idle_time })
    }
}

impl Clients {
    /// Passes all clients' traffic over the link, until the enclave has ended.
    pub fn multiplex(self, multiplexer: Multiplexer) -> io::Result<()> {
        // A multiplexed client takes one descriptor. So more fit than the enclave accepts, and it decides whom to close.
        let max_clients = self.max_clients * DESCRIPTORS_PER_CONNECTION;
        multiplexer.run(self.listener, max_clients, self.idle_time)
    }

    /// Relays each client over a connection from `connect_to_enclave`, and never returns.
    pub fn relay_all(
        self,
        connect_to_enclave: impl Fn() -> io::Result<Stream> + Send + Sync + 'static,
    ) {
        let idle_time = self.idle_time;
        sockets::serve_each(self.listener.incoming(), self.max_clients, move |client| {
            // An error here ends only that client's connection.
            let _ = relay(&client, &connect_to_enclave, idle_time);
        });
    }
}
