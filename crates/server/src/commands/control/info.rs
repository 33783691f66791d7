//! `INFO`, `ROLE` and `TIME`, which describe the server.

use std::fmt::{Display, Write};

use bytes::Bytes;
use sealstone::Durability;

use crate::abort::{Abort, Outcome};
use crate::clients::Subscription;
use crate::commands::arguments::is_keyword;
use crate::commands::session::Session;
use crate::data::{DATABASE_COUNT, Dataset};
use crate::state::Status;

/// Clients choose their features by this.
pub(super) const REDIS_VERSION: &str = "7.2.0";

type WriteSection = fn(&Session, &Status, &mut Fields) -> Outcome;

const SECTIONS: [(&str, WriteSection); 9] = [
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("Cluster", cluster),
    ("Sealstone", sealstone),
    ("Keyspace", keyspace),
];

#[derive(Default)]
struct Fields(String);

impl Fields {
    fn add(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("a string takes any text");
    }
}

/// It waits for no commit, and leaves out what a failing store cannot tell. An operator needs it most then.
pub(crate) fn info(session: &mut Session, wanted: &[Bytes]) -> Outcome {
    let is_named = |name: &str| wanted.iter().any(|word| is_keyword(word, name));
    let wants_all = wanted.is_empty() || ["all", "default", "everything"].into_iter().any(is_named);
    let status = session.shared.server.status();

    let mut sections = Vec::new();
    for (name, write) in SECTIONS.into_iter().filter(|(name, _)| wants_all || is_named(name)) {
        let mut fields = Fields(format!("# {name}\r\n"));
        match write(session, &status, &mut fields) {
            Err(Abort::Store(error)) => session.shared.server.report(&error),
            outcome => outcome?,
        }
        sections.push(fields.0);
    }
    session.replies().verbatim(&sections.join("\r\n"));
    Ok(())
}

pub(crate) fn role(session: &mut Session, _: &[Bytes]) -> Outcome {
    let replies = &mut session.client.output.replies;
    let Some(replica) = session.shared.settings.source.replica() else {
        replies.array(3);
        replies.text("master");
        replies.integer(session.shared.settings.source.db()?.stats()?.sequence);
        replies.array(0);
        return Ok(());
    };

    // A replica follows files, so its writer has no address.
    let lag = replica.lag();
    replies.array(5);
    replies.text("slave");
    replies.text("");
    replies.integer(0);
    replies.text(if lag.error.is_none() { "connected" } else { "connect" });
    replies.integer(lag.sequence);
    Ok(())
}

pub(crate) fn time(session: &mut Session, _: &[Bytes]) -> Outcome {
    let millis = session.shared.data.view.wall_time();
    session.replies().bulks(&[millis / 1000, millis % 1000 * 1000].map(|number| number.to_string()))
}

fn server(_: &Session, status: &Status, fields: &mut Fields) -> Outcome {
    fields.add("redis_version", REDIS_VERSION);
    fields.add("redis_mode", "standalone");
    fields.add("sealstone_version", env!("CARGO_PKG_VERSION"));
    fields.add("arch_bits", usize::BITS);
    fields.add("uptime_in_seconds", status.uptime.as_secs());
    fields.add("uptime_in_days", status.uptime.as_secs() / 86_400);
    Ok(())
}

fn clients(session: &Session, status: &Status, fields: &mut Fields) -> Outcome {
    fields.add("connected_clients", status.connections);
    fields.add("maxclients", session.shared.server.limits.connections);
    fields.add("blocked_clients", session.shared.blocked.len());
    fields.add("total_blocking_keys", session.shared.blocked.key_count());
    Ok(())
}

fn memory(session: &Session, _: &Status, fields: &mut Fields) -> Outcome {
    let clients_bytes = session.shared.memory.used_bytes();
    fields.add("maxmemory", 0);
    fields.add("maxmemory_policy", "noeviction");
    fields.add("mem_clients_normal", clients_bytes);

    let stats = session.shared.settings.source.db()?.stats()?;
    let used_bytes = clients_bytes as u64 + stats.trusted_memory_bytes + stats.caches.block_bytes;
    fields.add("used_memory", used_bytes);
    fields.add("used_memory_human", format_args!("{:.2}M", used_bytes as f64 / f64::from(1 << 20)));
    Ok(())
}

fn persistence(_: &Session, _: &Status, fields: &mut Fields) -> Outcome {
    fields.add("loading", 0);
    fields.add("aof_enabled", 1);
    Ok(())
}

fn stats(session: &Session, status: &Status, fields: &mut Fields) -> Outcome {
    fields.add("total_connections_received", status.total_connections);
    fields.add("total_commands_processed", status.commands);
    fields.add("rejected_connections", status.rejected_connections);
    fields.add("evicted_clients", status.evicted_connections);
    fields.add("pubsub_channels", session.shared.channels.names(Subscription::Channel).len());
    fields.add("pubsub_patterns", session.shared.channels.names(Subscription::Pattern).len());
    fields.add("total_error_replies", status.error_replies);
    fields.add("acl_access_denied_auth", status.failed_logins);
    Ok(())
}

fn replication(session: &Session, _: &Status, fields: &mut Fields) -> Outcome {
    let Some(replica) = session.shared.settings.source.replica() else {
        // A load balancer must not take a server without a store for the writer.
        fields.add(
            "role",
            if session.shared.settings.source.check().is_ok() { "master" } else { "none" },
        );
        fields.add("connected_slaves", 0);
        return Ok(());
    };
    let lag = replica.lag();
    fields.add("role", "slave");
    fields.add("master_link_status", if lag.error.is_none() { "up" } else { "down" });
    fields.add("lag_milliseconds", lag.time.as_millis());
    fields.add("unanchored_commits", lag.unanchored);
    Ok(())
}

fn cluster(_: &Session, _: &Status, fields: &mut Fields) -> Outcome {
    fields.add("cluster_enabled", 0);
    Ok(())
}

fn sealstone(session: &Session, status: &Status, fields: &mut Fields) -> Outcome {
    let alarm = status.alarm.as_ref().map_or("none".into(), |error| format!("{:?}", error.kind()));
    fields.add("alarm", alarm.to_lowercase());
    fields.add("tampered_errors", status.tampered);
    fields.add("rollback_errors", status.rollbacks);
    fields.add("fenced_errors", status.fenced);
    fields.add("commits", status.commits);
    fields.add("failed_commits", status.failed_commits);

    let db = session.shared.settings.source.db()?;
    let stats = db.stats()?;
    let durability = db.durability().ok().map(|durability: Durability| format!("{durability:?}"));
    fields.add("durability", durability.unwrap_or("none".into()).to_lowercase());
    fields.add("sequence", stats.sequence);
    fields.add("offloaded_compactions", stats.offloaded_compactions);
    // Clients read this as the size of the data, so it includes the value files.
    fields.add("table_bytes", stats.keyspaces.iter().map(|keyspace| keyspace.bytes()).sum::<u64>());
    fields.add("trusted_memory_bytes", stats.trusted_memory_bytes);
    fields.add("max_value_bytes", db.limits().value_bytes);
    Ok(())
}

fn keyspace(session: &Session, _: &Status, fields: &mut Fields) -> Outcome {
    let committed = Dataset::new(session.shared.data.view.committed()?);
    for database in (0..DATABASE_COUNT).filter(|database| session.client.user().may_use(*database))
    {
        let counts = committed.key_counts(database)?;
        if counts.keys > 0 {
            let value = format_args!("keys={},expires={},avg_ttl=0", counts.keys, counts.expiring);
            fields.add(format_args!("db{database}"), value);
        }
    }
    Ok(())
}
