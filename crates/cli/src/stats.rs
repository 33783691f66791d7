//! The `stats` command. It shows what lasts; the counts of a running store begin at each open.

use std::io::{self, Write};
use std::path::Path;

use sealstone::stats::{DataKey, KeyspaceStats, Level};
use sealstone::{CompactionStyle, KeyspaceOptions, OpenReport, Sealing, Stats};
use serde_json::{Value, json};

use crate::access::Mode;
use crate::arguments::Access;
use crate::escape::{Layout, write_escaped};
use crate::failure::{Code, Failure};
use crate::output::report;

pub fn run(access: &Access, dir: &Path) -> Result<(), Failure> {
    access.with_store(dir, Mode::Read, |db| {
        let (mut stats, chosen) = (db.stats()?, access.existing_keyspace(db, Code::BadInput)?);
        stats.keyspaces.retain(|shown| access.keyspace.is_none() || shown.name == chosen.name());
        report(|| as_json(&stats, db.open_report()), |out| write(out, &stats, db.open_report()))
    })
}

fn write(out: &mut impl Write, stats: &Stats, report: &OpenReport) -> io::Result<()> {
    writeln!(out, "epoch            {}", report.epoch)?;
    writeln!(out, "sequence         {}", stats.sequence)?;
    writeln!(out, "only in the WAL  {} operations", report.replayed_operations)?;
    if let Some(key) = &stats.oldest_data_key {
        writeln!(out, "oldest data key  {}, for {}", issued(key), key.file)?;
    }
    stats.keyspaces.iter().try_for_each(|keyspace| write_keyspace(out, keyspace))
}

fn write_keyspace(out: &mut impl Write, keyspace: &KeyspaceStats) -> io::Result<()> {
    let ([sealing, compression, compaction], max_bytes) = describe(&keyspace.options);
    write!(out, "\nkeyspace ")?;
    write_escaped(out, keyspace.name.as_bytes(), Layout::OneField)?;
    write!(out, ": sealing {sealing}, compression {compression}, compaction {compaction}")?;
    max_bytes.iter().try_for_each(|bytes| write!(out, " within {bytes} bytes"))?;
    writeln!(out, "{}", if keyspace.options.proofs { ", proofs" } else { "" })?;
    if keyspace.levels.is_empty() {
        return writeln!(out, "  no tables");
    }
    writeln!(out, "  level  runs  tables       entries            bytes")?;
    keyspace.levels.iter().try_for_each(|l| {
        writeln!(out, "{:7}{:6}{:8}{:14}{:17}", l.level, l.runs, l.tables, l.entries, l.bytes)
    })
}

fn as_json(stats: &Stats, report: &OpenReport) -> Value {
    let level = |Level { level, runs, tables, entries, bytes, .. }: &Level| json!({ "level": level, "runs": runs, "tables": tables, "entries": entries, "bytes": bytes });
    let keyspace = |KeyspaceStats { name, options, levels, .. }: &KeyspaceStats| {
        let ([sealing, compression, compaction], max_bytes) = describe(options);
        json!({
            "name": name,
            "sealing": sealing,
            "compression": compression,
            "compaction": compaction,
            "fifo_bytes": max_bytes,
            "block_bytes": options.block_size,
            "proofs": options.proofs,
            "levels": Vec::from_iter(levels.iter().map(level)),
        })
    };
    let data_key = |key: &DataKey| json!({ "id": key.id, "file": key.file, "issued": issued(key) });
    json!({
        "epoch": report.epoch,
        "sequence": stats.sequence,
        "only_in_wal": report.replayed_operations,
        "oldest_data_key": stats.oldest_data_key.as_ref().map(data_key),
        "keyspaces": Vec::from_iter(stats.keyspaces.iter().map(keyspace)),
    })
}

/// Sealing, compression and compaction as `keyspace set` takes them, and a FIFO keyspace's size.
fn describe(options: &KeyspaceOptions) -> ([String; 3], Option<u64>) {
    let sealing = if options.sealing == Sealing::PerBlock { "per-block" } else { "per-value" };
    let (compaction, max_bytes) = match options.compaction {
        CompactionStyle::Fifo { max_bytes } => ("fifo".into(), Some(max_bytes)),
        style => (format!("{style:?}").to_lowercase(), None),
    };
    ([sealing.into(), format!("{:?}", options.compression).to_lowercase(), compaction], max_bytes)
}

/// The host's clock may have said anything, and the formatter fails beyond the year 9999.
fn issued(key: &DataKey) -> String {
    let last = std::time::UNIX_EPOCH + std::time::Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(key.issued.min(last)).to_string()
}
