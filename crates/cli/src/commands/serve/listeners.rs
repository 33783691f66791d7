//! The places where the server listens. They are bound before the store is opened, so that a bad one
//! creates no store.

use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use sealstone::tee::nitro::HostLink;
use sealstone_server::Server;
use sealstone_server::monitoring::{Audience, Health};

use super::options::Options;
use crate::daemon::monitoring;
use crate::daemon::sockets::{self, SocketFile};
use crate::failure::Failure;
use crate::open::{ON_HOST, host_link};
use crate::output::note;

pub struct Listeners {
    unix: Option<(UnixListener, PathBuf)>,
    tcp: Option<(TcpListener, SocketAddr)>,
    host: Option<&'static HostLink>,
    metrics: Option<(TcpListener, SocketAddr)>,
}

impl Listeners {
    /// Also returns the Unix socket's file, which must be kept while the server runs.
    pub fn bind(options: &Options) -> Result<(Self, Option<SocketFile>), Failure> {
        let bind_unix = |path| sockets::bind_unix(path, options.socket_mode);
        let (unix, socket_file) = options.socket.as_deref().map(bind_unix).transpose()?.unzip();
        let address = options.listen.as_deref();
        let host = host_link().filter(|_| address == Some(ON_HOST));
        let listeners = Self {
            unix: unix.zip(options.socket.clone()),
            tcp: address.filter(|_| host.is_none()).map(sockets::bind).transpose()?,
            host,
            metrics: options.metrics.as_deref().map(sockets::bind).transpose()?,
        };
        Ok((listeners, socket_file))
    }

    /// Gives each listener a thread. If an enclave's host goes, the store's files go with it, and
    /// `end` is sent the failure.
    pub fn serve(
        self,
        server: &Arc<Server>,
        health: Arc<Health>,
        end: Sender<Result<(), Failure>>,
    ) -> Result<(), Failure> {
        if let Some(listener) = self.metrics {
            let summary = move |needs_metrics: bool| {
                health.summary(needs_metrics.then_some(Audience::Operator))
            };
            monitoring::serve(listener, summary)?;
        }
        if let Some((listener, path)) = self.unix {
            let server = server.clone();
            sockets::spawn(move || server.serve_unix(&listener))?;
            note(&format!("listening on {path:?}"));
        }
        if let Some((listener, address)) = self.tcp {
            let server = server.clone();
            sockets::spawn(move || server.serve_tcp(&listener))?;
            note(&format!("listening on {address}"));
        }
        if let Some(link) = self.host {
            let server = server.clone();
            sockets::spawn(move || {
                let _ = end.send(Err(serve_through_host(&server, link)));
            })?;
            note("listening on the host");
        }
        Ok(())
    }
}

/// Returns only when the host has gone.
fn serve_through_host(server: &Arc<Server>, link: &HostLink) -> Failure {
    loop {
        match link.accept() {
            Ok(client) => server.serve_relayed(client),
            Err(cause) => return Failure::io("take clients from the host", &cause),
        }
    }
}
