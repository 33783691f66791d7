//! Whether the server is healthy. It looks for the failures that no client's command may meet.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use sealstone::{Error, ErrorKind, Replica, Result};
use sealstone_server::Server;

use crate::daemon::sockets;
use crate::failure::Failure;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Health {
    server: Arc<Server>,
    replica: Option<Replica>,
    /// The outcome of the last call to the anchor.
    anchor_check: Mutex<Result<()>>,
}

impl Health {
    /// Starts the threads that tell the server of failures in the background.
    pub fn watch(
        server: &Arc<Server>,
        replica: Option<Replica>,
        anchor_check_interval: Option<Duration>,
    ) -> Result<Arc<Self>, Failure> {
        let health =
            Arc::new(Self { server: server.clone(), replica, anchor_check: Mutex::new(Ok(())) });
        let reporter = health.clone();
        sockets::spawn(move || reporter.report_failures())?;
        if let Some(interval) = anchor_check_interval {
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

    fn check_store(&self) -> Result<()> {
        if let Some(replica) = &self.replica
            && self.server.status().is_replica
        {
            return replica.lag().error.map_or(Ok(()), Err);
        }
        self.server.db()?.check_health()?;
        self.anchor_check().clone()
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
            let outcome = match self.server.db() {
                Ok(db) if !db.is_read_only() => db.confirm_fresh(),
                _ => Ok(()),
            };
            *self.anchor_check() = outcome;
        }
    }

    fn anchor_check(&self) -> MutexGuard<'_, Result<()>> {
        self.anchor_check.lock().expect("nothing panics under this lock")
    }
}
