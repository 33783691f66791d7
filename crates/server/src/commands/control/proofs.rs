//! The commands that give proofs for the strings of database 0, and the key that checks them.

use bytes::Bytes;
use sealstone::{ProofPages, Result};

use crate::abort::Outcome;
use crate::commands::arguments::{Options, challenge, key_span};
use crate::commands::context::check_database;
use crate::commands::session::{Deferred, Job, Lane, Session};
use crate::resp::Replies;
use crate::store::Span;
use crate::sync::locked;

const MAX_PAGE_BYTES: usize = 256 << 10;

pub(crate) fn prove(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    begin(session, Span::inclusive(&arguments[0], &arguments[0]), &arguments[1..])
}

pub(crate) fn proverange(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    begin(session, key_span(&arguments[0], &arguments[1])?, &arguments[2..])
}

pub(crate) fn provenext(session: &mut Session, _: &[Bytes]) -> Outcome {
    reply_with_page(session, Ok)
}

pub(crate) fn proofkey(session: &mut Session, _: &[Bytes]) -> Outcome {
    let key = session.shared.settings.source.db()?.public_key()?;
    session.replies().text(key.to_string());
    Ok(())
}

fn page_bytes(session: &Session) -> usize {
    MAX_PAGE_BYTES.min(session.shared.server.limits.message_bytes / 4)
}

/// Signs a new digest, and replies with the first page of its proof.
fn begin(session: &mut Session, span: Span, options: &[Bytes]) -> Outcome {
    let mut options = Options(options);
    let challenge =
        if options.take("CHALLENGE") { Some(challenge(options.value()?)?) } else { None };
    options.finish()?;

    let db = session.shared.settings.source.db()?;
    let page_bytes = page_bytes(session);
    reply_with_page(session, move |_| {
        let digest = match challenge {
            Some(challenge) => db.digest_for(challenge)?,
            None => db.digest()?,
        };
        Ok(Some(digest.prove_range(span.shortest_bounds()).page_size(page_bytes)))
    })
}

/// `choose` is given the pages that the client has yet to fetch, and returns those from which to take the next.
fn reply_with_page(
    session: &mut Session,
    choose: impl FnOnce(Option<ProofPages>) -> Result<Option<ProofPages>> + Send + 'static,
) -> Outcome {
    check_database(session.client.user(), 0)?;
    // A page's size is known only once it has been made, and it cannot be made again.
    let reply_bytes = page_bytes(session);
    session.replies().charge(reply_bytes)?;

    let kept_pages = session.client.proof_pages.clone();
    let work = Box::new(move |replies: &mut Replies| {
        let old = locked(&kept_pages).take();
        let mut pages = choose(old)?;
        match pages.as_mut().and_then(Iterator::next).transpose()? {
            Some(page) => replies.text(page),
            None => replies.null(),
        }
        // Even a finished iterator would keep the store from deleting its files.
        *locked(&kept_pages) = pages.filter(|pages| pages.size_hint().1 != Some(0));
        Ok(())
    });
    session.deferred = Some(Deferred::Job(Job { lane: Lane::Proofs, reply_bytes, work }));
    Ok(())
}
