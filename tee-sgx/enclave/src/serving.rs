//! Starts the server, with limits that fit the heap.

use std::sync::Arc;
use std::time::Duration;

use sealstone::Result;
use sealstone::tee::sgx::{HostLink, Sgx};
use sealstone_server::{Limits, Owner, Server};

/// What a connection may hold beside the budget: a chunk from the host, the buffers of TLS, and small messages.
const CONNECTION_BYTES: usize = 128 << 10;

/// Well below what the host takes, so that it is the enclave that makes room for a client.
const MAX_CONNECTIONS: usize = 1024;

/// Clients come once the enclave has [announced](HostLink::announce) itself.
pub fn start(link: &HostLink, tee: Sgx, owner: Owner, store_bytes: usize) -> Result<Arc<Server>> {
    Server::behind_host(link, limits(store_bytes), Some(Box::new(tee)), Some(owner))
}

/// Beside the budget, the heap holds one large request with its reply, and the writes of two commits.
fn limits(store_bytes: usize) -> Limits {
    let mut limits = Limits::default();
    limits.connections = MAX_CONNECTIONS.min(store_bytes / 3 * 2 / CONNECTION_BYTES);
    // The host closes idle connections, after a time that its operator sets.
    limits.idle_time = Duration::from_secs(u32::MAX.into());
    limits.message_bytes = store_bytes / 16;
    limits.memory_bytes = store_bytes / 8;
    limits.cursor_bytes = store_bytes / 32;
    limits
}
