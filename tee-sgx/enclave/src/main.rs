//! Sealstone's engine and server in one SGX enclave, with TLS ending inside.
//!
//! `sealstone host` starts it. Its one argument is that host's address. All else comes from its owner,
//! whose certificate is compiled in and so is part of the measurement.
//!
//! The crate `sealstone-provisioning` decides what a restart or an owner's request does. Here,
//! `provisioner` runs that state machine, and `env` carries out its steps.

#[cfg(any(test, target_env = "sgx"))]
mod allocator;
mod anchor_clients;
mod annex;
mod certificate;
mod env;
mod log;
mod monitoring;
mod provisioner;
mod records;
mod refusals;
mod request;
mod serving;
mod state;
mod tasks;
mod unlock;

use std::error::Error;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use sealstone::tee::sgx::{SealBy, Sgx};
use sealstone_server::{Owner, Server};

use crate::annex::Annex;
use crate::log::Log;
use crate::provisioner::Provisioner;
use crate::state::Enclave;

/// The owner's certificate, in PEM.
const OWNER: Option<&str> = option_env!("SEALSTONE_OWNER");
/// If set, the MRSIGNER in hexadecimal that the store is sealed to.
const SIGNER: Option<&str> = option_env!("SEALSTONE_SIGNER");
/// The size of the heap that the image is made with.
const HEAP_MIB: Option<&str> = option_env!("SEALSTONE_HEAP_MIB");

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// It prints errors itself, because the runner takes any exit code but 0 for a panic, and hides its message.
fn main() {
    // A panic's message could quote data, so only its location is printed.
    std::panic::set_hook(Box::new(|panic| {
        if let Some(location) = panic.location() {
            eprintln!("sealstone-enclave: a thread panicked at {location}");
        }
    }));
    if let Err(error) = run() {
        eprintln!("sealstone-enclave: {error}");
        std::process::exit(1);
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let seal_by = match SIGNER {
        Some(signer) => SealBy::Signer(hex::FromHex::from_hex(signer)?),
        None => SealBy::Measurement,
    };
    let tee = Sgx::new()?.seal_by(seal_by)?;
    let link = tee.host_link()?;
    let print = |line: &str| eprintln!("sealstone-enclave: {line}");
    tracing::subscriber::set_global_default(Log::new(link.clock(), print))?;

    let no_owner = "it has no owner; build it with `cargo xtask enclave`";
    let owner = OWNER.ok_or(no_owner)?;
    let heap_mib = HEAP_MIB.ok_or(no_owner)?;
    let tee = tee.quoter(link.clone()).scope(owner);
    // The rest of the heap is for the connections.
    let store_bytes = (heap_mib.parse::<usize>()? << 20) / 8 * 3;

    let annex = Annex {
        storage: link.annex(),
        tee: tee.clone().scope(format!("annex\n{owner}")),
        legacy_tee: SIGNER.is_some().then(|| tee.clone()),
    };
    let enclave = Enclave::new(tee.clone(), link.clone(), annex, store_bytes);
    let provisioner = Arc::new(Mutex::new(Provisioner::new(enclave)));
    let owner = Owner::new(owner.as_bytes(), {
        let provisioner = provisioner.clone();
        move |server, request| locked(&provisioner).provision(server, request)
    })?;
    let server = serving::start(&link, tee, owner, store_bytes)?;
    server.on_admin_request({
        let server = server.clone();
        let link = link.clone();
        move |db, json| tasks::run(&server, &link, db, json)
    });
    resume(provisioner, server.clone())?;
    monitoring::start(&server, link.clone())?;

    // It listens on no port. This returns only when the host has gone.
    let _ = link.announce(0);
    // That is how it is stopped, and so no failure.
    eprintln!("sealstone-enclave: its host has gone");
    std::process::exit(0)
}

/// Tries to open the store without the owner. A thread goes on trying while the anchor is unavailable.
fn resume(provisioner: Arc<Mutex<Provisioner>>, server: Arc<Server>) -> Result<(), Box<dyn Error>> {
    let mut must_retry = locked(&provisioner).resume(&server)?;
    thread::Builder::new().spawn(move || {
        while must_retry {
            thread::sleep(RETRY_INTERVAL);
            must_retry = locked(&provisioner).resume(&server).unwrap_or(false);
        }
    })?;
    Ok(())
}

fn locked(provisioner: &Mutex<Provisioner>) -> MutexGuard<'_, Provisioner> {
    provisioner.lock().unwrap_or_else(PoisonError::into_inner)
}
