//! `sealstone ttl`: prints how long one key has to live.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use sealstone::Db;
use serde_json::json;

use crate::failure::{Code, Failure};
use crate::format::time;
use crate::open::{Mode, StoreOptions};
use crate::output::report;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Options {
    dir: PathBuf,
    key: OsString,
}

#[derive(Clone, Copy)]
struct Lifetime {
    remaining: Duration,
    deadline: SystemTime,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let key = options.key.as_encoded_bytes();
    let lifetime = store.with_store(&options.dir, Mode::Read, |db| lifetime_of(store, db, key))?;

    report(
        || {
            json!({
                "ttl_ms": lifetime.map(|lifetime| lifetime.remaining.as_millis() as u64),
                "expires_at": lifetime.map(|lifetime| time::to_text(lifetime.deadline)),
            })
        },
        |out| {
            let Some(Lifetime { remaining, deadline }) = lifetime else {
                return writeln!(out, "never");
            };
            writeln!(out, "{}\t{}", humantime::format_duration(remaining), time::to_text(deadline))
        },
    )
}

/// `None` if the entry does not expire.
fn lifetime_of(store: &StoreOptions, db: &Db, key: &[u8]) -> Result<Option<Lifetime>, Failure> {
    // A snapshot has one time, so an entry that it finds has some left.
    let keyspace = db.snapshot().keyspace(&store.existing_keyspace(db, Code::NotFound)?)?;
    let entry = keyspace.get_entry(key)?.ok_or_else(Failure::no_key)?;
    let Some(deadline) = entry.deadline else { return Ok(None) };
    let remaining = deadline.duration_since(keyspace.time()?).unwrap_or_default();
    Ok(Some(Lifetime { remaining, deadline }))
}
