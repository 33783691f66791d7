//! The steps of `attest`: connect and verify, provision if the owner asks, and pin the certificate.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use sealstone_server::provision::{Provision, Round};
use sealstone_server::{Attested, Served};

use super::owner::Owner;
use super::pin::{Pin, is_pinned, write_pin};
use super::report::report_store;
use super::tasks::{self, TaskOptions};
use crate::commands::appraisal::{PolicyOptions, VerifierOptions, report_claims};
use crate::failure::Failure;
use crate::open::{StoreOptions, TeeKind};
use crate::output::note;

#[derive(Args)]
#[command(group(ArgGroup::new("code").required(true).multiple(true)), group(ArgGroup::new("clients").multiple(true)))]
pub struct Options {
    /// The server, as HOST:PORT
    address: String,
    /// Write the server's certificate here, for Redis clients to trust alone
    #[arg(long, value_name = "FILE")]
    pin: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    verifier: VerifierOptions,
    #[command(flatten)]
    owner: Owner,
    #[command(flatten)]
    tasks: TaskOptions,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let Options { address, pin, policy, verifier, owner, tasks } = options;
    let kind = store.tee.unwrap_or(TeeKind::Sgx);
    policy.require_min_tcb(kind)?;
    let verifier = verifier.verifier(kind, None)?;
    let policy = policy.policy(kind);
    let tasks = tasks.tasks();
    let reopens = store.expect.is_some() || store.anchor.is_some() || store.clock.is_given();
    if !tasks.is_empty() && reopens {
        return Err(Failure::bad_input(
            "--expect, --anchor and a clock have the enclave reopen its store; send them in a request of their own",
        ));
    }
    let request = if tasks.is_empty() { owner.request(store, &address)? } else { None };
    let identity = owner.identity()?;
    if request.is_some() && identity.is_none() {
        return Err(Failure::bad_input(
            "only the owner can provision; pass --owner-cert and --owner-key",
        ));
    }

    let identity = identity.as_ref().map(|identity| [&identity.certificate[..], &identity.key[..]]);
    let mut server = Attested::connect(&address, &*verifier, &policy, identity)?;
    report_claims(server.claims(), &[])?;

    let certificate = if let Some(request) = request {
        let served = provision(server, request, pin.as_deref())?;
        report_store(&served.proof_key, &served.heartbeat, served.recovery_keys)?;
        note_if_certificate_is_new(&served.certificate, pin.as_deref(), &owner);
        served.certificate
    } else {
        server.check_serving()?;
        if !tasks.is_empty() {
            tasks::check_store(&mut server, owner.store, pin.as_deref())?;
        }
        for task in &tasks {
            tasks::run(&mut server, task)?;
        }
        if identity.is_some() {
            report_store(&server.proof_key()?, &server.heartbeat()?, None)?;
        }
        server.certificate().into()
    };

    if let Some(path) = &pin {
        write_pin(path, &certificate)?;
    }
    Ok(())
}

fn provision(
    mut server: Attested,
    mut request: Provision,
    pin_file: Option<&Path>,
) -> Result<Served, Failure> {
    // Only one store is ever served under a certificate, so a pin that matches names the store.
    let pin_names_store = is_pinned(pin_file, server.certificate());
    let store_as_given = request.store;
    if pin_names_store && request.store.is_none() && request.heartbeat.is_none() {
        // A fenced instance gives no heartbeat. The request must then name the store in another way.
        request.store = server.heartbeat().ok().map(|heartbeat| heartbeat.store().0);
    }

    let [propose, confirm] = Round::pair()?;
    request.round = Some(propose);
    let last_request = match server.propose(&request) {
        Ok(()) => Provision { round: Some(confirm), ..Provision::default() },
        // The attested image is of the first release, which takes a request in one round.
        Err(error) if error.to_string().contains("ERR the request is malformed") => {
            if request.settings.as_ref().is_some_and(|settings| settings.clock.is_some()) {
                return Err(Failure::bad_input(
                    "this image has no expiry; upgrade it, or name no clock",
                ));
            }
            Provision { round: None, store: store_as_given, ..request }
        }
        Err(error) => return Err(error.into()),
    };
    Ok(server.provision(&last_request)?)
}

fn note_if_certificate_is_new(certificate: &[u8], pin_file: Option<&Path>, owner: &Owner) {
    let is_new = match Pin::read(pin_file) {
        Some(pin) => !pin.matches(certificate),
        None => owner.asks_for_new_certificate(),
    };
    if is_new {
        note(
            "the enclave has a new certificate; have its clients trust that one alone, \
             from the file of --pin",
        );
    }
}
