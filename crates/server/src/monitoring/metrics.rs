//! The metrics, in Prometheus's text format. None names a keyspace, a key or a file.

use std::fmt::Display;
use std::time::UNIX_EPOCH;

use sealstone::Stats;
use sealstone::stats::KeyspaceStats;

use crate::state::{Server, Status};

/// Who reads the metrics.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// Someone who may know what the clients do.
    Operator,
    /// An enclave's host. It gets no count that shows what one request has done, if read before and after it.
    Host,
}

#[derive(Default)]
struct Exposition(String);

pub(super) fn metrics(server: &Server, is_healthy: bool, audience: Audience) -> String {
    let status = server.status();
    // A fenced store has no statistics, and the alarm must be seen all the more.
    let stats = server.db().and_then(|db| db.stats()).ok();

    let mut out = Exposition::default();
    out.gauge("healthy", "Whether /health says ok", u8::from(is_healthy));
    add_server(&mut out, &status);
    if let Some(stats) = &stats {
        add_store(&mut out, stats);
    }
    if audience == Audience::Operator {
        add_server_workload(&mut out, &status);
        if let Some(stats) = &stats {
            add_store_workload(&mut out, stats);
        }
    }
    out.0
}

#[rustfmt::skip]
fn add_server(out: &mut Exposition, status: &Status) {
    out.gauge("alarm", "Whether tampering, a rollback or fencing was found", u8::from(status.alarm.is_some()));
    out.counter("tampered", "Errors of the kind Tampered", status.tampered);
    out.counter("rollbacks", "Errors of the kind Rollback", status.rollbacks);
    out.counter("fenced", "Errors of the kind Fenced", status.fenced);

    out.gauge("uptime_seconds", "Time since the start", status.uptime.as_secs_f64());
    out.gauge("replica", "Whether this server is a replica", u8::from(status.is_replica));
    if let Some(lag) = status.replica_lag {
        out.gauge("replica_lag_seconds", "Age of the replica's last refresh", lag.as_secs_f64());
    }

    out.gauge("connected_clients", "Open connections", status.connections);
    out.counter("connections", "Connections that were accepted", status.total_connections);
    out.counter("rejected_connections", "Connections beyond the limit", status.rejected_connections);
    out.counter("evicted_connections", "Connections closed to free memory", status.evicted_connections);
    out.counter("failed_logins", "Wrong users or passwords", status.failed_logins);
    out.counter("commits", "Commits, each for a group of commands", status.commits);
    out.counter("failed_commits", "Commits that have failed", status.failed_commits);
}

#[rustfmt::skip]
fn add_server_workload(out: &mut Exposition, status: &Status) {
    out.gauge("blocked_clients", "Clients that wait in a blocking command", status.blocked_clients);
    out.gauge("client_memory_bytes", "Memory that connections hold", status.memory_bytes);
    out.counter("commands", "Commands that have run", status.commands);
    out.counter("error_replies", "Replies that were errors", status.error_replies);
}

#[rustfmt::skip]
fn add_store(out: &mut Exposition, stats: &Stats) {
    let Stats { keyspaces, caches, stalls, writes, .. } = stats;
    let levels = || keyspaces.iter().flat_map(|keyspace| &keyspace.levels);
    let file_bytes: u64 = keyspaces.iter().map(KeyspaceStats::bytes).sum();
    let tables: usize = levels().map(|level| level.tables).sum();
    let level0_runs = levels().filter(|level| level.level == 0).map(|level| level.runs).max();

    out.gauge("store_file_bytes", "Size of the tables and value files", file_bytes);
    out.gauge("store_tables", "Tables", tables);
    out.gauge("store_level0_runs", "The most runs in any keyspace's level 0", level0_runs.unwrap_or(0));
    out.gauge("store_open_files", "Open tables and value files", caches.open_files);
    if let Some(key) = &stats.oldest_data_key {
        let issued = key.issued.duration_since(UNIX_EPOCH).unwrap_or_default();
        out.gauge("store_oldest_data_key_timestamp_seconds", "When the oldest data key was made", issued.as_secs());
    }

    out.gauge("store_block_cache_bytes", "Size of the block cache", caches.block_bytes);
    out.counter("store_block_cache_misses", "Blocks not found in the cache", caches.block_misses);
    out.gauge("store_index_cache_bytes", "Size of the index cache", caches.index_bytes);
    out.counter("store_index_cache_misses", "Index blocks that were read", caches.index_misses);

    out.counter("store_write_slowdowns", "Times that writes were slowed", stalls.slowdowns);
    out.counter("store_write_slowdown_seconds", "Time by which writes were slowed", stalls.slowdown_time.as_secs_f64());
    out.counter("store_write_stops", "Times that writes waited for a flush or compaction", stalls.stops);
    out.counter("store_wal_bytes", "Bytes written to the WAL", writes.wal_bytes);
    out.counter("store_flushes", "Flushes", writes.flushes);
    out.counter("store_flushed_bytes", "Bytes written by flushes", writes.flushed_bytes);
    out.counter("store_compactions", "Compactions", writes.compactions);
    out.counter("store_compacted_bytes", "Bytes written by compactions", writes.compacted_bytes);
    out.counter("store_offloaded_compactions", "Merges done by a compactor", stats.offloaded_compactions);
    out.counter("store_failed_offloads", "Merges at which a compactor failed", stats.failed_offloads);
    out.counter("store_streamed_bytes", "Bytes read to compact, back up or verify", stats.streamed_bytes);
}

#[rustfmt::skip]
fn add_store_workload(out: &mut Exposition, stats: &Stats) {
    let garbage_bytes: u64 = stats.keyspaces.iter().map(|keyspace| keyspace.value_files.garbage_bytes).sum();

    out.gauge("store_sequence", "Operations committed over the store's life", stats.sequence);
    out.gauge("store_garbage_bytes", "Garbage in the value files", garbage_bytes);
    out.gauge("store_trusted_memory_bytes", "Memtables, the index cache and metadata", stats.trusted_memory_bytes);
    out.counter("store_block_cache_hits", "Blocks found in the cache", stats.caches.block_hits);
    out.counter("store_committed_bytes", "Keys and values that were committed", stats.writes.committed_bytes);
    out.counter("store_dead_entries_stepped", "Deleted entries that scans stepped over", stats.dead_entries_stepped);
}

impl Exposition {
    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.add(&format!("sealstone_{name}"), "gauge", help, value);
    }

    fn counter(&mut self, name: &str, help: &str, value: impl Display) {
        self.add(&format!("sealstone_{name}_total"), "counter", help, value);
    }

    fn add(&mut self, name: &str, kind: &str, help: &str, value: impl Display) {
        self.0 += &format!("# HELP {name} {help}.\n# TYPE {name} {kind}\n{name} {value}\n");
    }
}
