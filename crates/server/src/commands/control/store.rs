//! The commands about the store as a whole. Each may wait for a disk or a service, and so is a job.

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::commands::session::{Lane, Session};
use crate::store::Source;
use crate::sync::locked;

pub(crate) fn heartbeat(session: &mut Session, _: &[Bytes]) -> Outcome {
    let db = session.shared.settings.source.db()?;
    session.start_job(Lane::Freshness, move |replies| {
        replies.text(db.heartbeat()?.to_string());
        Ok(())
    })
}

pub(crate) fn sequence(session: &mut Session, _: &[Bytes]) -> Outcome {
    let db = session.shared.settings.source.db()?;
    session.start_job(Lane::Freshness, move |replies| {
        replies.integer(db.heartbeat()?.sequence());
        Ok(())
    })
}

pub(crate) fn fresh(session: &mut Session, _: &[Bytes]) -> Outcome {
    let source = session.shared.settings.source.clone();
    session.start_job(Lane::Freshness, move |replies| {
        match source {
            Source::Replica(replica) => replica.refresh()?,
            Source::Store(db) => db?.confirm_fresh()?,
        }
        replies.ok();
        Ok(())
    })
}

/// Makes all that has been answered survive a power cut.
pub(crate) fn save(session: &mut Session, _: &[Bytes]) -> Outcome {
    let db = session.shared.settings.source.db()?;
    session.start_job(Lane::Freshness, move |replies| {
        db.sync()?;
        replies.ok();
        Ok(())
    })
}

pub(crate) fn admin(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let server = session.shared.server.clone();
    let handler = locked(&server.admin_handler).clone();
    let handler =
        handler.ok_or(Abort::mistake("ERR this server takes no administrative requests"))?;
    let payload = arguments[0].clone();
    session.start_job(Lane::Admin, move |replies| {
        replies.text(handler(&server.db()?, &payload)?);
        Ok(())
    })
}
