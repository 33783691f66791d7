//! Tells the host the enclave's health and metrics.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use sealstone::tee::sgx::HostLink;
use sealstone::{Error, Result};
use sealstone_server::Server;
use sealstone_server::monitoring::{Audience, Health, Mode};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
const ANCHOR_CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub fn start(server: &Arc<Server>, link: HostLink) -> Result<()> {
    let health = Health::watch(server, Mode::Writer, Some(ANCHOR_CHECK_INTERVAL))?;
    let server = server.clone();
    let report = move || {
        loop {
            let mut summary = health.summary(Some(Audience::Host));
            if server.db().is_err() && server.status().alarm.is_none() {
                summary.failure = Some("WaitingForOwner".into());
            }
            let json = serde_json::to_vec(&summary);
            // The main thread notices if the host has gone.
            let _ = link.report(&json.expect("it has no map"));
            thread::sleep(REPORT_INTERVAL);
        }
    };
    let spawned = thread::Builder::new().spawn(report);
    spawned.map(drop).map_err(|cause| Error::io("start a thread", &cause))
}
