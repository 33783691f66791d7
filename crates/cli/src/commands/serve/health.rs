//! Whether the server is healthy. It looks for the failures that no client's command may meet.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use sealstone::{Error, ErrorKind, Replica, Result};
use sealstone_server::Server;
use sealstone_server::failover::Failover;

use crate::daemon::sockets;
use crate::failure::Failure;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How the server holds its store.
pub enum Mode {
    Writer,
    Replica(Replica),
    Failover(Arc<Failover>),
}

pub struct Health {
    server: Arc<Server>,
    mode: Mode,
    /// The outcome of the last call to the anchor.
    anchor_check: Mutex<Result<()>>,
}

impl Health {
    /// Starts the threads that tell the server of failures in the background.
    pub fn watch(
        server: &Arc<Server>,
        mode: Mode,
        anchor_check_interval: Option<Duration>,
    ) -> Result<Arc<Self>, Failure> {
        let health =
            Arc::new(Self { server: server.clone(), mode, anchor_check: Mutex::new(Ok(())) });
        let reporter = health.clone();
        sockets::spawn(move || reporter.report_failures())?;
        if let (Mode::Writer, Some(interval)) = (&health.mode, anchor_check_interval) {
            let checker = health.clone();
            sockets::spawn(move || checker.check_anchor_at(interval))?;
        }
        Ok(health)
    }

    /// An alarm stays, even if its cause has gone. Any other failure counts only while it lasts.
    pub fn check(&self) -> Result<()> {
        match self.server.status().alarm {
            Some(alarm) => Err(alarm),
            None => self.check_store(),
        }
    }

    /// Whether clients should send their writes here.
    pub fn is_writer(&self) -> bool {
        match &self.mode {
            Mode::Writer => self.check_store().is_ok(),
            Mode::Replica(_) => false,
            Mode::Failover(failover) => failover.is_writer() && self.check_store().is_ok(),
        }
    }

    fn check_store(&self) -> Result<()> {
        match &self.mode {
            Mode::Writer => {
                self.server.db()?.check_health()?;
                self.anchor_check().clone()
            }
            Mode::Replica(replica) => replica.lag().error.map_or(Ok(()), Err),
            Mode::Failover(failover) => failover.check_health(),
        }
    }

    /// Reports each failure once, when it begins.
    fn report_failures(&self) {
        let mut last_kind = None;
        loop {
            thread::sleep(POLL_INTERVAL);
            // Only the server's own end closes the store.
            let failure =
                self.check_store().err().filter(|error| error.kind() != ErrorKind::Closed);
            let kind = failure.as_ref().map(Error::kind);
            if let Some(error) = failure
                && kind != last_kind
            {
                self.server.report(&error);
            }
            last_kind = kind;
        }
    }

    /// A writer that commits nothing would never learn that it has been fenced.
    fn check_anchor_at(&self, interval: Duration) {
        loop {
            thread::sleep(interval);
            let outcome = self.server.db().and_then(|db| db.confirm_fresh());
            *self.anchor_check() = outcome;
        }
    }

    fn anchor_check(&self) -> MutexGuard<'_, Result<()>> {
        self.anchor_check.lock().expect("nothing panics under this lock")
    }
}
