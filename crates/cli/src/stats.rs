//! The `stats` command. It shows what lasts; the counts of a running store begin at each open.

use std::io::{self, Write};

use sealstone::stats::KeyspaceStats;
use sealstone::{CompactionStyle, OpenReport, Sealing, Stats};

use crate::escape::{Layout, write_escaped};

pub fn write(out: &mut impl Write, stats: &Stats, report: &OpenReport) -> io::Result<()> {
    writeln!(out, "epoch            {}", report.epoch)?;
    writeln!(out, "sequence         {}", stats.sequence)?;
    writeln!(out, "only in the WAL  {} operations", report.replayed_operations)?;
    if let Some(key) = &stats.oldest_data_key {
        let issued = humantime::format_rfc3339_seconds(key.issued);
        writeln!(out, "oldest data key  {issued}, for {}", key.file)?;
    }
    stats.keyspaces.iter().try_for_each(|keyspace| write_keyspace(out, keyspace))
}

fn write_keyspace(out: &mut impl Write, keyspace: &KeyspaceStats) -> io::Result<()> {
    let options = keyspace.options;
    let sealing = if options.sealing == Sealing::PerBlock { "per-block" } else { "per-value" };
    let compression = format!("{:?}", options.compression).to_lowercase();
    let compaction = match options.compaction {
        CompactionStyle::Fifo { max_bytes } => format!("fifo within {max_bytes} bytes"),
        style => format!("{style:?}").to_lowercase(),
    };
    write!(out, "\nkeyspace ")?;
    write_escaped(out, keyspace.name.as_bytes(), Layout::OneField)?;
    let proofs = if options.proofs { ", proofs" } else { "" };
    writeln!(
        out,
        ": sealing {sealing}, compression {compression}, compaction {compaction}{proofs}"
    )?;
    if keyspace.levels.is_empty() {
        return writeln!(out, "  no tables");
    }
    writeln!(out, "  level  runs  tables       entries            bytes")?;
    keyspace.levels.iter().try_for_each(|l| {
        writeln!(out, "{:7}{:6}{:8}{:14}{:17}", l.level, l.runs, l.tables, l.entries, l.bytes)
    })
}
