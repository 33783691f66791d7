//! What `sealstone stats` says of a store's files. It leaves out the engine's counters, since those
//! start from zero at each open.

use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use sealstone::stats::{ChangeFeed, DataKey, KeyspaceState, KeyspaceStats, Level, ValueFiles};
use sealstone::{CompactionStyle, Db, KeyspaceOptions, Sealing, Stats, ValueSeparation};
use serde_json::{Value, json};

use crate::failure::{Code, Failure};
use crate::format::escape::{Layout, write_escaped};
use crate::format::time;
use crate::open::no_keyspace;
use crate::output::Report;

/// Describes the keyspace `name`, or else all.
pub fn report(db: &Db, name: Option<&str>) -> Result<Report, Failure> {
    let mut stats = db.stats()?;
    if let Some(name) = name {
        stats.keyspaces.retain(|keyspace| keyspace.name == name);
        if stats.keyspaces.is_empty() {
            return Err(no_keyspace(Code::BadInput));
        }
    }
    let feed = db.change_feed_stats()?;
    let feed = feed.as_ref();
    Ok(Report::new(as_json(db, &stats, feed), |out| write(out, db, &stats, feed)))
}

fn write(
    out: &mut impl Write,
    db: &Db,
    stats: &Stats,
    feed: Option<&ChangeFeed>,
) -> io::Result<()> {
    let report = db.open_report();
    writeln!(out, "epoch            {}", report.epoch)?;
    writeln!(out, "sequence         {}", stats.sequence)?;
    writeln!(out, "only in the WAL  {} operations", report.replayed_operations)?;
    if let Some(key) = &stats.oldest_data_key {
        writeln!(out, "oldest data key  {}, for {}", issued(key), key.file)?;
    }
    writeln!(out, "format version   {}", db.format_version())?;
    if let Some(now) = stats.time {
        writeln!(out, "time             {}", time::to_text(now))?;
    }
    if let Some(ChangeFeed { retention_bytes, retained_bytes, starts_after, .. }) = feed {
        writeln!(
            out,
            "change feed      {retained_bytes} of {retention_bytes} bytes, after sequence {starts_after}"
        )?;
    }
    for keyspace in &stats.keyspaces {
        write_keyspace(out, keyspace)?;
    }
    Ok(())
}

fn write_keyspace(out: &mut impl Write, keyspace: &KeyspaceStats) -> io::Result<()> {
    let OptionNames { sealing, compression, compaction, fifo_bytes, separation, separation_bytes } =
        OptionNames::of(&keyspace.options);
    write!(out, "\nkeyspace ")?;
    write_escaped(out, keyspace.name.as_bytes(), Layout::OneField)?;
    write!(out, ": sealing {sealing}, compression {compression}, compaction {compaction}")?;
    if let Some(bytes) = fifo_bytes {
        write!(out, " within {bytes} bytes")?;
    }
    if keyspace.options.proofs {
        write!(out, ", proofs")?;
    }
    if keyspace.options.value_separation != ValueSeparation::Automatic {
        write!(out, ", value separation {separation}")?;
    }
    if let Some(bytes) = separation_bytes {
        write!(out, " {bytes} bytes")?;
    }
    if let Some(ttl) = keyspace.options.default_ttl {
        write!(out, ", default TTL {}", humantime::format_duration(ttl))?;
    }
    if keyspace.options.erasable {
        write!(out, ", erasable")?;
    }
    writeln!(out)?;

    match keyspace.state {
        KeyspaceState::Locked => return writeln!(out, "  locked: it needs the right --secrets"),
        KeyspaceState::Erased => return writeln!(out, "  erased"),
        _ => {}
    }

    if keyspace.levels.is_empty() {
        return writeln!(out, "  no tables");
    }
    writeln!(out, "  level  runs  tables       entries            bytes")?;
    for Level { level, runs, tables, entries, bytes, .. } in &keyspace.levels {
        writeln!(out, "{level:7}{runs:6}{tables:8}{entries:14}{bytes:17}")?;
    }

    let ValueFiles { files, bytes, garbage_bytes, .. } = keyspace.value_files;
    if files > 0 {
        writeln!(
            out,
            "  value files: {files}, with {bytes} bytes, of which {garbage_bytes} are garbage"
        )?;
    }
    Ok(())
}

fn as_json(db: &Db, stats: &Stats, feed: Option<&ChangeFeed>) -> Value {
    let report = db.open_report();
    let data_key = |key: &DataKey| json!({ "id": key.id, "file": key.file, "issued": issued(key) });
    json!({
        "epoch": report.epoch,
        "sequence": stats.sequence,
        "only_in_wal": report.replayed_operations,
        "oldest_data_key": stats.oldest_data_key.as_ref().map(data_key),
        "format_version": db.format_version(),
        "time": stats.time.map(time::to_text),
        "change_feed": feed.map(feed_as_json),
        "keyspaces": Vec::from_iter(stats.keyspaces.iter().map(keyspace_as_json)),
    })
}

fn feed_as_json(feed: &ChangeFeed) -> Value {
    json!({
        "retention_bytes": feed.retention_bytes,
        "retained_bytes": feed.retained_bytes,
        "starts_after": feed.starts_after,
    })
}

fn keyspace_as_json(keyspace: &KeyspaceStats) -> Value {
    let names = OptionNames::of(&keyspace.options);
    json!({
        "name": keyspace.name,
        "sealing": names.sealing,
        "compression": names.compression,
        "compaction": names.compaction,
        "fifo_bytes": names.fifo_bytes,
        "block_bytes": keyspace.options.block_size,
        "proofs": keyspace.options.proofs,
        "value_separation": names.separation,
        "value_separation_bytes": names.separation_bytes,
        "default_ttl_ms": keyspace.options.default_ttl.map(|ttl| ttl.as_millis() as u64),
        "erasable": keyspace.options.erasable,
        "state": format!("{:?}", keyspace.state).to_lowercase(),
        "levels": Vec::from_iter(keyspace.levels.iter().map(level_as_json)),
        "value_files": value_files_as_json(&keyspace.value_files),
    })
}

fn level_as_json(Level { level, runs, tables, entries, bytes, .. }: &Level) -> Value {
    json!({ "level": level, "runs": runs, "tables": tables, "entries": entries, "bytes": bytes })
}

fn value_files_as_json(ValueFiles { files, bytes, garbage_bytes, .. }: &ValueFiles) -> Value {
    json!({ "files": files, "bytes": bytes, "garbage_bytes": garbage_bytes })
}

/// A keyspace's options in the words that `keyspace set` takes.
struct OptionNames {
    sealing: &'static str,
    compression: String,
    compaction: String,
    fifo_bytes: Option<u64>,
    separation: String,
    separation_bytes: Option<usize>,
}

impl OptionNames {
    fn of(options: &KeyspaceOptions) -> Self {
        let (compaction, fifo_bytes) = match options.compaction {
            CompactionStyle::Fifo { max_bytes } => ("fifo".into(), Some(max_bytes)),
            style => (format!("{style:?}").to_lowercase(), None),
        };
        let (separation, separation_bytes) = match options.value_separation {
            ValueSeparation::AtLeast(bytes) => ("at-least".into(), Some(bytes)),
            other => (format!("{other:?}").to_lowercase(), None),
        };
        Self {
            sealing: if options.sealing == Sealing::PerBlock { "per-block" } else { "per-value" },
            compression: format!("{:?}", options.compression).to_lowercase(),
            compaction,
            fifo_bytes,
            separation,
            separation_bytes,
        }
    }
}

/// The time is capped, since the host's clock may have said anything and the formatter fails beyond
/// the year 9999.
fn issued(key: &DataKey) -> String {
    let end_of_9999 = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(key.issued.min(end_of_9999)).to_string()
}
