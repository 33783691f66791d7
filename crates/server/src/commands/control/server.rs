//! The commands about the server and its store's freshness: `INFO`, `SEALSTONE.HEARTBEAT` and
//! `SEALSTONE.FRESH`.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use sealstone::Result;

use crate::commands::arguments::{ParseResult, exactly};
use crate::state::Connection;

/// Clients choose their features by this.
pub(super) const REDIS_VERSION: &str = "7.0.0";

pub(crate) enum ServerCommand {
    Info,
    Heartbeat,
    Fresh,
}

impl ServerCommand {
    pub(super) fn parse(name: &[u8], arguments: &mut [Bytes]) -> ParseResult<Option<Self>> {
        let command = match name {
            b"INFO" => Self::Info,
            b"SEALSTONE.HEARTBEAT" => exactly(arguments).map(|[]| Self::Heartbeat)?,
            b"SEALSTONE.FRESH" => exactly(arguments).map(|[]| Self::Fresh)?,
            _ => return Ok(None),
        };
        Ok(Some(command))
    }

    pub(super) fn execute(self, connection: &mut Connection) -> Result<()> {
        match self {
            Self::Info => {
                let text = info(connection)?;
                connection.replies.bulk(text.as_bytes());
            }
            Self::Heartbeat => {
                let heartbeat = connection.db()?.heartbeat()?;
                connection.replies.bulk(heartbeat.to_string().as_bytes());
            }
            Self::Fresh => {
                match connection.server.replica.get() {
                    Some(replica) => replica.refresh()?,
                    None => connection.db()?.confirm_fresh()?,
                }
                connection.replies.status("OK");
            }
        }
        Ok(())
    }
}

fn info(connection: &Connection) -> Result<String> {
    let server = connection.server;
    let stats = connection.db()?.stats()?;
    let replication = match server.replica.get() {
        None => "role:master".into(),
        Some(replica) => {
            let lag = replica.lag();
            format!(
                "role:slave\r\nlag_milliseconds:{}\r\nunanchored_commits:{}",
                lag.time.as_millis(),
                lag.unanchored
            )
        }
    };

    // Clients read `table_bytes` as the size of the data, so it includes the value files.
    let table_bytes: u64 = stats.keyspaces.iter().map(|keyspace| keyspace.bytes()).sum();

    Ok(format!(
        "# Server\r\n\
         redis_version:{REDIS_VERSION}\r\n\
         redis_mode:standalone\r\n\
         sealstone_version:{version}\r\n\
         \r\n\
         # Clients\r\n\
         connected_clients:{connected_clients}\r\n\
         maxclients:{max_clients}\r\n\
         \r\n\
         # Persistence\r\n\
         loading:0\r\n\
         \r\n\
         # Replication\r\n\
         {replication}\r\n\
         \r\n\
         # Sealstone\r\n\
         sequence:{sequence}\r\n\
         offloaded_compactions:{offloaded_compactions}\r\n\
         table_bytes:{table_bytes}\r\n\
         trusted_memory_bytes:{trusted_memory_bytes}\r\n\
         max_value_bytes:{max_value_bytes}\r\n",
        version = env!("CARGO_PKG_VERSION"),
        connected_clients = server.connection_count.load(Relaxed),
        max_clients = server.limits.connections,
        sequence = stats.sequence,
        offloaded_compactions = stats.offloaded_compactions,
        trusted_memory_bytes = stats.trusted_memory_bytes,
        max_value_bytes = connection.db()?.limits().value_bytes,
    ))
}
