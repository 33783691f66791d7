//! `MULTI`, `EXEC`, `DISCARD`, `WATCH` and `UNWATCH`. `execution/run.rs` queues the commands between the first two.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::clients::{Subscription, Transaction};
use crate::commands::context::check_database;
use crate::commands::session::{Handler, Session};
use crate::data::{EventFilter, Key};
use crate::resp::{Protocol, Request};
use crate::shared::ITEM_OVERHEAD_BYTES;
use crate::state::User;

/// What a transaction can change outside the store, and must put back if it is undone.
struct SavedState {
    protocol: Protocol,
    user: Option<Arc<User>>,
    name: String,
    subscriptions: [BTreeSet<Bytes>; 2],
    event_filter: EventFilter,
}

pub(crate) fn multi(session: &mut Session, _: &[Bytes]) -> Outcome {
    if session.client.transaction.is_some() {
        return Err(Abort::mistake("ERR MULTI calls can not be nested"));
    }
    session.client.transaction = Some(Transaction::default());
    session.replies().ok();
    Ok(())
}

pub(crate) fn discard(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    session.client.transaction.take().ok_or(Abort::mistake("ERR DISCARD without MULTI"))?;
    unwatch(session, arguments)
}

pub(crate) fn exec(session: &mut Session, _: &[Bytes]) -> Outcome {
    let transaction =
        session.client.transaction.take().ok_or(Abort::mistake("ERR EXEC without MULTI"))?;
    let outcome = match transaction.has_failed {
        true => Err(Abort::mistake("EXECABORT Transaction discarded because of previous errors.")),
        false => run_unless_watched_key_changed(session, &transaction.requests),
    };
    match &outcome {
        Err(abort) if abort.is_temporary() => session.client.transaction = Some(transaction),
        _ => session.shared.unwatch_all(session.client),
    }
    outcome
}

pub(crate) fn watch(session: &mut Session, names: &[Bytes]) -> Outcome {
    let Session { client, shared, .. } = session;
    if client.transaction.is_some() {
        return Err(Abort::mistake("ERR WATCH inside MULTI is not allowed"));
    }
    check_database(client.user(), client.database)?;
    client.output.replies.charge(names.len() * ITEM_OVERHEAD_BYTES)?;

    for name in names {
        let key = Key { database: client.database, name: Bytes::copy_from_slice(name) };
        if !client.watches.contains_key(&key) {
            let watch = shared.watches.add(&shared.data, &key)?;
            client.memory.registered_bytes += name.len() + ITEM_OVERHEAD_BYTES;
            client.watches.insert(key, watch);
        }
    }
    session.replies().ok();
    Ok(())
}

pub(crate) fn unwatch(session: &mut Session, _: &[Bytes]) -> Outcome {
    // `EXEC` ends the watches by itself, and needs them if it is run again.
    if !session.is_nested {
        session.shared.unwatch_all(session.client);
    }
    session.replies().ok();
    Ok(())
}

fn run_unless_watched_key_changed(session: &mut Session, requests: &[Request]) -> Outcome {
    for (key, watch) in &session.client.watches {
        if session.shared.watches.has_changed(&session.shared.data, key, watch)? {
            session.replies().null_array();
            return Ok(());
        }
    }

    session.replies().array(requests.len());
    let mut saved = None;
    let outcome = run_requests(&mut session.nested(), requests, &mut saved);
    if let (Err(_), Some(saved)) = (&outcome, saved) {
        saved.restore(session);
    }
    outcome
}

/// It fills `saved` before the first command that could change any of that.
fn run_requests(
    session: &mut Session,
    requests: &[Request],
    saved: &mut Option<SavedState>,
) -> Outcome {
    for request in requests {
        let command = session.table.find(request)?;
        if matches!(command.handler, Handler::Control(_)) {
            saved.get_or_insert_with(|| SavedState::of(session));
        }
        // The server may have become a replica since the command was queued.
        match session.check_permitted(command) {
            Ok(()) => session.run(command, request)?,
            Err(refusal) => session.reply_if_mistake(refusal)?,
        }
        session.replies().check_limit()?;
    }
    Ok(())
}

impl SavedState {
    fn of(Session { client, shared, .. }: &Session) -> Self {
        Self {
            protocol: client.output.replies.protocol,
            user: client.user.clone(),
            name: client.name.clone(),
            subscriptions: client.subscriptions.clone(),
            event_filter: shared.data.filter,
        }
    }

    fn restore(self, Session { client, shared, .. }: &mut Session) {
        client.output.replies.protocol = self.protocol;
        client.user = self.user;
        client.name = self.name;
        shared.data.filter = self.event_filter;
        for kind in [Subscription::Channel, Subscription::Pattern] {
            let saved = &self.subscriptions[kind as usize];
            for name in &client.subscriptions[kind as usize] - saved {
                shared.unsubscribe(client, kind, &name);
            }
            for name in saved {
                shared.subscribe(client, kind, name);
            }
        }
    }
}
