//! A point read that never blocks, and so may run on the runtime's own thread.
//!
//! It gives up at a cache miss, and at an entry that has expired, since that answer may have to wait for
//! the anchor. It also gives up if the trusted clock's reading is too old to judge a deadline.

use std::sync::Arc;

use sealstone_platform::Result;

use super::pool::DropOnPool;
use crate::api::keyspace::{Keyspace, Scope};
use crate::cache::cache_only;
use crate::types::entry_kind::Stored;
use crate::types::fetch::Fetch;
use crate::types::limits::check_key;
use crate::types::timestamp::Timestamp;
use crate::version::KeyspaceVersion;

/// After any error, the caller must repeat the read on the pool. Call it inside a runtime.
pub(super) fn fetch<F: Fetch>(keyspace: &Keyspace, key: &[u8]) -> Result<Option<Stored>> {
    check_key(key)?;
    let version = keyspace.store.tree.version()?;
    let found = cache_only::run(|| fetch_from::<F>(keyspace, version.keyspace(keyspace.id)?, key));
    // If a compaction has replaced the version meanwhile, dropping it deletes files.
    drop(Arc::into_inner(version).map(DropOnPool::new));
    found
}

fn fetch_from<F: Fetch>(
    handle: &Keyspace,
    keyspace: &Arc<KeyspaceVersion>,
    key: &[u8],
) -> Result<Option<Stored>> {
    let tree = &handle.store.tree;
    match &handle.scope {
        Scope::Latest => {
            let found = keyspace.fetch::<F>(key, tree.visible())?;
            if_alive(found, || tree.time.now_if_at_hand())
        }
        Scope::Snapshot(snapshot) => {
            let found = keyspace.fetch::<F>(key, snapshot.moment.sequence)?;
            if_alive(found, || snapshot.time_for_reads().ok())
        }
        Scope::Transaction(transaction) => {
            let view = transaction.read_view_on(keyspace.clone())?;
            if_alive(transaction.get::<F>(&view, key)?, || view.time.ok())
        }
    }
}

/// `now` is called only for an entry with a deadline.
fn if_alive(
    found: Option<Stored>,
    now: impl FnOnce() -> Option<Timestamp>,
) -> Result<Option<Stored>> {
    let deadline = found.as_ref().map_or(Timestamp::NEVER, |found| found.deadline);
    if deadline.is_never() || now().is_some_and(|now| now < deadline) {
        return Ok(found);
    }
    Err(cache_only::would_block())
}
