//! `CONFIG GET` and `CONFIG SET`, for the settings of Redis that have a counterpart here.

use bytes::Bytes;
use sealstone::Durability;

use crate::abort::{Abort, Outcome, mistake};
use crate::commands::arguments::{is_keyword, pattern, quoted, wrong_arity};
use crate::commands::session::Session;
use crate::data::{DATABASE_COUNT, EventFilter};
use crate::glob;
use crate::shared::Shared;

const NOTIFICATIONS: &str = "notify-keyspace-events";

pub(crate) fn get(session: &mut Session, patterns: &[Bytes]) -> Outcome {
    let patterns = patterns
        .iter()
        .map(|text| Ok(pattern(text)?.to_ascii_lowercase()))
        .collect::<Outcome<Vec<_>>>()?;
    let mut settings = settings(session.shared);
    settings
        .retain(|(name, _)| patterns.iter().any(|pattern| glob::matches(pattern, name.as_bytes())));

    let replies = session.replies();
    replies.map(settings.len());
    for (name, value) in settings {
        replies.field(name).text(value);
    }
    Ok(())
}

/// Only the notifications can be set, since programs do that for themselves. The rest is the operator's.
pub(crate) fn set(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let (pairs, []) = arguments.as_chunks() else { return Err(wrong_arity("config|set")) };
    let mut filter = session.shared.data.filter;
    for [name, value] in pairs {
        if !is_keyword(name, NOTIFICATIONS) {
            return Err(refusal(session.shared, name));
        }
        filter = EventFilter::parse(value).ok_or_else(|| failed(name, EventFilter::SYNTAX))?;
    }
    session.shared.data.filter = filter;
    session.replies().ok();
    Ok(())
}

fn refusal(shared: &Shared, name: &[u8]) -> Abort {
    if settings(shared).iter().any(|(known, _)| is_keyword(name, known)) {
        return failed(name, "can't set immutable config");
    }
    mistake!("ERR Unknown option or number of arguments for CONFIG SET - '{}'", quoted(name))
}

fn failed(name: &[u8], cause: &str) -> Abort {
    mistake!("ERR CONFIG SET failed (possibly related to argument '{}') - {cause}", quoted(name))
}

fn settings(shared: &Shared) -> Vec<(&'static str, String)> {
    let limits = &shared.server.limits;
    let db = shared.settings.source.db();
    let durability = db.as_ref().ok().and_then(|db| db.durability().ok());
    let value_bytes = db.map_or(sealstone::MAX_VALUE_BYTES, |db| db.limits().value_bytes);
    vec![
        ("appendfsync", if durability >= Some(Durability::Disk) { "always" } else { "no" }.into()),
        ("appendonly", "yes".into()),
        ("client-query-buffer-limit", limits.message_bytes.to_string()),
        ("cluster-enabled", "no".into()),
        ("databases", DATABASE_COUNT.to_string()),
        ("lua-time-limit", limits.script_time.as_millis().to_string()),
        ("maxclients", limits.connections.to_string()),
        ("maxmemory", "0".into()),
        ("maxmemory-clients", limits.memory_bytes.to_string()),
        ("maxmemory-policy", "noeviction".into()),
        (NOTIFICATIONS, shared.data.filter.to_string()),
        ("proto-max-bulk-len", value_bytes.to_string()),
        ("save", String::new()),
        ("timeout", limits.idle_time.as_secs().to_string()),
    ]
}
