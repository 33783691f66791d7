//! Data keys that are one entry each in KV version 2.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use sealstone_crypto::{SecretKey, random};
use sealstone_platform::{DataKeyId, DataKeySource, Result, SecretSource, StoreId};
use zeroize::Zeroizing;

use super::barrier::Barrier;
use super::channel::Channel;
use super::client::Vault;
use super::path::SecretPath;
use super::response::decode_key;
use crate::error::unavailable;

/// KV has no call for several entries, so a batch goes over this many connections at once. An enclave
/// has no threads to spare.
const CONNECTIONS: usize = if cfg!(target_env = "sgx") { 1 } else { 16 };

/// A [`DataKeySource`] in Vault, from [`Vault::data_keys`].
///
/// Each key is an entry of its own, `PATH/STORE/ID`, so that retiring it destroys it. Its token needs
/// `create`, `read` and `update` on `MOUNT/data/PATH/*`, and `delete` on `MOUNT/metadata/PATH/*`.
///
/// It is a [`SecretSource`] too: retiring a key removes the entry's metadata and all of its versions.
/// A snapshot or backup of Vault's own storage still holds the keys of its time.
///
/// A key counts as missing only if Vault cannot bring it back. Fetching one that was soft-deleted or
/// overwritten fails with `Unavailable`.
#[derive(Clone, Debug)]
#[doc(alias = "DEK")]
pub struct VaultDataKeys {
    vault: Vault,
    path: SecretPath,
    barrier: Barrier,
}

impl Vault {
    /// Data keys under `path`, in the KV version 2 engine at `mount`. Stores can share a path.
    pub fn data_keys(&self, mount: &str, path: &str) -> Result<VaultDataKeys> {
        let path = SecretPath::new(mount, path)?;
        Ok(VaultDataKeys { vault: self.clone(), barrier: Barrier::under(&path), path })
    }
}

impl VaultDataKeys {
    fn path_of(&self, store: StoreId, id: DataKeyId) -> SecretPath {
        self.path.child(&format!("{store}/{id}"))
    }

    /// Returns `None` only if no version of the entry is left on this node.
    fn read(&self, node: &mut Channel, path: &SecretPath) -> Result<Option<SecretKey>> {
        let Some(entry) = node.get(path)? else { return Ok(None) };
        if entry.is_destroyed && entry.version == 1 {
            return Ok(None);
        }
        if let Some(key) = decode_key(&entry.value) {
            return Ok(Some(key));
        }
        Err(unavailable(format!(
            "the key {} was deleted or overwritten, but not destroyed; restore it with `vault kv \
             undelete` or `vault kv rollback`, or destroy it with `vault kv metadata delete`",
            self.vault.server.location(path)
        )))
    }

    /// The results of `call` for each of `ids`, on nodes that have every write made before now.
    fn on_fresh_nodes<T: Send + Sync>(
        &self,
        ids: &[DataKeyId],
        call: impl Fn(&mut Channel, DataKeyId) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let fresh = self.barrier.begin(&self.vault)?;
        let batches: Vec<_> = ids.chunks(ids.len().div_ceil(CONNECTIONS)).collect();
        let results: Vec<Vec<T>> = in_parallel(batches.len(), |index| {
            fresh.run(|node| batches[index].iter().map(|id| call(node, *id)).collect())
        })?;
        Ok(results.into_iter().flatten().collect())
    }
}

impl DataKeySource for VaultDataKeys {
    fn location(&self) -> String {
        self.vault.server.location(&self.path)
    }

    fn issue(&self, store: StoreId, count: usize) -> Result<Vec<(DataKeyId, SecretKey)>> {
        in_parallel(count, |_| {
            let id = DataKeyId(random()?);
            let key = SecretKey::generate()?;
            let text = Zeroizing::new(BASE64_STANDARD.encode(key.expose()));
            // A failed condition counts as success. The id is random, so an entry that is already there
            // can only come from this same request, sent twice.
            self.vault.channel().put(&self.path_of(store, id), 0, &text)?;
            Ok((id, key))
        })
    }

    fn fetch(&self, store: StoreId, ids: &[DataKeyId]) -> Result<Vec<Option<SecretKey>>> {
        let read = |node: &mut Channel, id| self.read(node, &self.path_of(store, id));
        // A key never changes, so any node that has it will do.
        let mut keys = in_parallel(ids.len(), |index| read(&mut self.vault.channel(), ids[index]))?;

        // A node that lacks a key may only be behind.
        let missing: Vec<_> = (0..ids.len()).filter(|index| keys[*index].is_none()).collect();
        let missing_ids: Vec<_> = missing.iter().map(|index| ids[*index]).collect();
        for (index, key) in missing.into_iter().zip(self.on_fresh_nodes(&missing_ids, read)?) {
            keys[index] = key;
        }
        Ok(keys)
    }

    fn retire(&self, store: StoreId, ids: &[DataKeyId]) -> Result<()> {
        // A standby that has yet to see a key reports it destroyed, and forwards nothing.
        self.on_fresh_nodes(ids, |node, id| node.destroy(&self.path_of(store, id)))?;
        Ok(())
    }
}

impl SecretSource for VaultDataKeys {}

/// The results of `call(0)` to `call(count - 1)`, in order. After a failure, no more calls begin.
fn in_parallel<T: Send + Sync>(
    count: usize,
    call: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results: Vec<_> = (0..count).map(|_| OnceLock::new()).collect();
    let next_index = AtomicUsize::new(0);
    let has_failed = AtomicBool::new(false);
    let work = || {
        while !has_failed.load(Ordering::Relaxed) {
            let index = next_index.fetch_add(1, Ordering::Relaxed);
            let Some(result) = results.get(index) else { return };
            if result.get_or_init(|| call(index)).is_err() {
                has_failed.store(true, Ordering::Relaxed);
            }
        }
    };

    thread::scope(|scope| {
        for _ in 1..count.min(CONNECTIONS) {
            // If the system refuses a thread, the others do its part.
            let _ = thread::Builder::new().name("sealstone-vault".into()).spawn_scoped(scope, work);
        }
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
