use sealstone_crypto::SecretKey;

use crate::{DataKeyId, KeySlot, Result};

/// Gets data keys to a compaction worker, for one use.
pub trait KeyCourier: Send + Sync + 'static {
    /// Returns a ticket for `keys`, which is of no use to anyone but an authorised worker.
    fn dispatch(&self, keys: &[(DataKeyId, SecretKey)]) -> Result<Vec<u8>>;

    /// The keys of `ticket`. It fails the second time, and for a worker that has been revoked.
    fn collect(&self, ticket: &[u8]) -> Result<Vec<(DataKeyId, SecretKey)>>;

    /// Whether a worker could open `slot` too. A store that has such a slot offloads nothing.
    fn exposes(&self, _slot: &KeySlot) -> bool {
        false
    }
}

/// A way to a compaction worker, over which both sides are authenticated and nothing can be read.
pub trait Compactor: Send + Sync + 'static {
    /// Has the worker do `job`, and returns its answer. It gives up within a bounded time if the worker
    /// stalls, and calls `checkpoint` several times a second to learn whether it should.
    fn run(&self, job: &[u8], checkpoint: &(dyn Fn() -> Result<()> + Sync)) -> Result<Vec<u8>>;
}
