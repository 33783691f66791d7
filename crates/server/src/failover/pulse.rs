//! The commit with which a writer shows that it is alive.
//!
//! It holds the writer's timeout. A standby with a shorter one would otherwise take the gap between two pulses
//! for silence.

use std::time::Duration;

use sealstone::{Db, Result};

const KEYSPACE: &str = "sealstone.server.failover";
const KEY: &str = "timeout_milliseconds";

pub(super) fn commit(db: &Db, timeout: Duration) -> Result<()> {
    db.keyspace(KEYSPACE)?.put(KEY, timeout.as_millis().to_string())
}

/// The timeout in the last pulse, or zero if there has been none.
pub(super) fn writers_timeout(db: &Db) -> Result<Duration> {
    let Some(keyspace) = db.find_keyspace(KEYSPACE)? else { return Ok(Duration::ZERO) };
    let value = keyspace.get(KEY)?;
    let milliseconds = value.and_then(|value| str::from_utf8(&value).ok()?.parse().ok());
    Ok(Duration::from_millis(milliseconds.unwrap_or(0)))
}
