//! Runs the state machine for the owner's requests and for restarts, and has the enclave wait for its
//! owner whenever nothing is served.

use sealstone::{AnchorSettings, Error, ErrorKind, Heartbeat, Result};
use sealstone_crypto::SecretKey;
use sealstone_server::provision::{Provision, Round};
use sealstone_server::{Server, Setup};

use crate::certificate;
use crate::env::RequestEnv;
use crate::records::Record;
use crate::refusals::Failure;
use crate::request::{Request, check_keeps_clock, translate};
use crate::state::Enclave;

type Run = sealstone_provisioning::Run<AnchorSettings, Heartbeat>;

pub struct Provisioner {
    enclave: Enclave,
    proposal: Option<Proposal>,
    /// Why the enclave waits for its owner, as last reported. Empty if it has served since.
    last_reason: String,
}

/// A plan that waits for the owner to confirm it with `token`.
struct Proposal {
    token: [u8; 16],
    plan: Plan,
}

struct Plan {
    request: Provision,
    /// The settings that were served, or in the annex, when the plan was made.
    recalled: Option<Record>,
    run: Run,
}

impl Provisioner {
    pub fn new(enclave: Enclave) -> Self {
        Self { enclave, proposal: None, last_reason: String::new() }
    }

    /// Opens the store without the owner, if it has an anchor. Returns whether to try that again.
    pub fn resume(&mut self, server: &Server) -> Result<bool> {
        if self.enclave.is_serving() {
            return Ok(false);
        }
        let Err(error) = self.restart(server, &Request::default()) else {
            // Any proposal was planned while nothing was served, so it no longer applies.
            self.proposal = None;
            return Ok(false);
        };
        self.wait_for_owner(server, &error)?;
        Ok(error.kind() == ErrorKind::Unavailable)
    }

    /// Handles a request from the owner: plans it, and carries it out unless it awaits confirmation.
    pub fn provision(&mut self, server: &Server, request: Provision) -> Result<()> {
        let round = request.round;
        let mut plan = if let Some(Round::Confirm(token)) = round {
            let proposal = self.proposal.take_if(|proposal| proposal.token == token);
            let message = "the enclave has done something else meanwhile; send the request again";
            proposal.ok_or_else(|| Error::new(ErrorKind::Unavailable, message))?.plan
        } else {
            self.proposal = None;
            check_keeps_clock(&request, self.enclave.served.as_ref())?;
            self.plan(server, &translate(&request)?, request)?
        };
        if let Some(Round::Propose(token)) = round {
            self.proposal = Some(Proposal { token, plan });
            return Ok(());
        }

        let was_serving = self.enclave.is_serving();
        let Err(error) = self.carry_out(server, &mut plan) else { return Ok(()) };
        if self.enclave.is_serving() {
            return Err(error);
        }

        // If the failed run has stopped the service, try to bring that back.
        let is_restored = was_serving && self.restart(server, &plan.run.fallback()).is_ok();
        if !is_restored {
            self.wait_for_owner(server, &error)?;
        }
        Err(error)
    }

    fn restart(&mut self, server: &Server, machine_request: &Request) -> Result<()> {
        let mut plan = self.plan(server, machine_request, Provision::default())?;
        self.carry_out(server, &mut plan)
    }

    fn plan(
        &mut self,
        server: &Server,
        machine_request: &Request,
        request: Provision,
    ) -> Result<Plan> {
        let mut env = RequestEnv::new(&mut self.enclave, server, &request, None);
        let run = sealstone_provisioning::plan(&mut env, machine_request)
            .map_err(|Failure(error)| error)?;
        let recalled = env.recalled;
        Ok(Plan { request, recalled, run })
    }

    fn carry_out(&mut self, server: &Server, plan: &mut Plan) -> Result<()> {
        let Plan { request, recalled, run } = plan;
        let mut env = RequestEnv::new(&mut self.enclave, server, request, recalled.take());
        let outcome = run.finish(&mut env);
        if self.enclave.is_serving() {
            self.last_reason.clear();
        } else {
            self.enclave.close_store();
        }
        outcome.map_err(|Failure(error)| error)
    }

    /// Lets in only the owner, under a certificate that nobody has pinned.
    fn wait_for_owner(&mut self, server: &Server, cause: &Error) -> Result<()> {
        let reason = format!("waiting for its owner: {cause}");
        if reason == self.last_reason {
            return Ok(());
        }
        eprintln!("sealstone-enclave: {reason}");
        let store = Err(cause.leading_to(cause.kind(), format!("the enclave is {reason}")));
        let was_waiting = !self.last_reason.is_empty();
        self.last_reason = reason;

        // During an outage the reason can change with each retry. A new setup each time would disconnect
        // an owner who is about to provision.
        if was_waiting && cause.kind() == ErrorKind::Unavailable {
            return Ok(());
        }
        let tls = certificate::self_signed(&SecretKey::generate()?, &[])?;
        server.set_up(Setup { store, tls: Some(tls), password: None })
    }
}
