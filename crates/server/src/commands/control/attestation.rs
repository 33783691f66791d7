//! The commands of a server in a TEE: `SEALSTONE.EVIDENCE` and the owner's `SEALSTONE.PROVISION`.

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::commands::arguments::challenge;
use crate::commands::session::{Lane, Session};
use crate::network::tls;
use crate::provision::{MAX_REQUEST_BYTES, Provision, Round};
use crate::resp::Replies;
use crate::state::Server;
use crate::sync::locked;

pub(crate) fn evidence(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let challenge = challenge(&arguments[0])?;
    let certificate = session.client.peer.tls.as_ref().map(|tls| tls.settings.certificate());
    let user_data = tls::user_data(certificate.unwrap_or_default(), &challenge);

    let server = session.shared.server.clone();
    session.start_job(Lane::Evidence, move |replies| {
        let no_tee = Abort::mistake("ERR this server does not run in a TEE, so it has no evidence");
        let evidence = locked(server.attester.as_ref().ok_or(no_tee)?).attest(&user_data)?;
        reply_with_parts(
            replies,
            &[evidence.format.as_bytes(), &evidence.report, &evidence.endorsement],
        );
        Ok(())
    })
}

pub(crate) fn provision(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    if !session.client.peer.is_owner {
        return Err(Abort::mistake("NOPERM only an enclave's owner may provision it"));
    }
    let request = decode(&arguments[0])?;

    let server = session.shared.server.clone();
    session.start_job(Lane::Admin, move |replies| {
        let owner = server.owner.as_ref().expect("the client is its owner");
        let round = request.round;
        (owner.provision)(&server, request)?;
        if let Some(Round::Propose(_)) = round {
            replies.ok();
            return Ok(());
        }
        reply_with_new_setup(replies, &server, round)
    })
}

fn decode(json: &[u8]) -> Outcome<Provision> {
    if json.len() > MAX_REQUEST_BYTES {
        return Err(Abort::mistake(
            "ERR the request is over 512 KiB; give only the certificates that are needed",
        ));
    }
    serde_json::from_slice(json).map_err(|_| {
        Abort::mistake(
            "ERR the request is malformed; send it with the `sealstone attest` of the same version",
        )
    })
}

/// The owner learns the new setup over this connection, since the host could route a second one to
/// another instance.
fn reply_with_new_setup(replies: &mut Replies, server: &Server, round: Option<Round>) -> Outcome {
    let settings = server.settings();
    let certificate = settings.tls.as_ref().map(|tls| tls.settings.certificate());
    let db = settings.source.db()?;
    let heartbeat = db.heartbeat()?.to_string();
    let proof_key = db.public_key()?.to_string();
    let slots = db.key_slots()?;
    let recovery_keys =
        slots.iter().filter(|slot| slot.kind() == "recovery-key").count().to_string();

    let mut parts =
        vec![certificate.unwrap_or_default(), heartbeat.as_bytes(), proof_key.as_bytes()];
    // A client that sends no round expects only those three parts.
    if round.is_some() {
        parts.push(recovery_keys.as_bytes());
    }
    reply_with_parts(replies, &parts);
    Ok(())
}

fn reply_with_parts(replies: &mut Replies, parts: &[&[u8]]) {
    replies.array(parts.len());
    for part in parts {
        replies.text(part);
    }
}
