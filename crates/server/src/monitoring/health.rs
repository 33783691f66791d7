//! Whether the server is healthy. It looks for the failures that no client's command may meet.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use sealstone::{Error, ErrorKind, Replica, Result};

use crate::failover::Failover;
use crate::state::Server;
use crate::sync::locked;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How the server holds its store.
pub enum Mode {
    /// It is the one writer.
    Writer,
    /// It follows a writer.
    Replica(Replica),
    /// It is either, in turn.
    Failover(Arc<Failover>),
}

/// Watches a server until the process ends.
pub struct Health {
    pub(super) server: Arc<Server>,
    mode: Mode,
    /// The failure of the last call to the anchor, with the number of the store that made it.
    anchor_failure: Mutex<Option<(u64, Error)>>,
}

impl Health {
    /// Starts the threads that tell the server of failures in the background.
    pub fn watch(
        server: &Arc<Server>,
        mode: Mode,
        anchor_check_interval: Option<Duration>,
    ) -> Result<Arc<Self>> {
        let health =
            Arc::new(Self { server: server.clone(), mode, anchor_failure: Mutex::default() });
        let reporter = health.clone();
        spawn(move || reporter.report_failures())?;
        if let (Mode::Writer, Some(interval)) = (&health.mode, anchor_check_interval) {
            let checker = health.clone();
            spawn(move || checker.check_anchor_at(interval))?;
        }
        Ok(health)
    }

    /// An alarm stays, even if its cause has gone. Any other failure counts only while it lasts.
    pub(super) fn check(&self) -> Result<()> {
        match self.server.status().alarm {
            Some(alarm) => Err(alarm),
            None => self.check_store(),
        }
    }

    /// Whether clients should send their writes here.
    pub(super) fn is_writer(&self) -> bool {
        match &self.mode {
            Mode::Writer => self.check_store().is_ok(),
            Mode::Replica(_) => false,
            Mode::Failover(failover) => failover.is_writer() && self.check_store().is_ok(),
        }
    }

    fn check_store(&self) -> Result<()> {
        match &self.mode {
            Mode::Writer => {
                let settings = self.server.settings();
                settings.source.db()?.check_health()?;
                match &*locked(&self.anchor_failure) {
                    Some((number, error)) if *number == settings.source_number => {
                        Err(error.clone())
                    }
                    _ => Ok(()),
                }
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
            let settings = self.server.settings();
            let outcome = settings.source.db().and_then(|db| db.confirm_fresh());
            // An enclave's store may have no anchor.
            let failure = outcome.err().filter(|error| error.kind() != ErrorKind::InvalidInput);
            *locked(&self.anchor_failure) = failure.map(|error| (settings.source_number, error));
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = thread::Builder::new().name("sealstone-health".into()).spawn(work);
    spawned.map(drop).map_err(|cause| Error::io("start a thread", &cause))
}
