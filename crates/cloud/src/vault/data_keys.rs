use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use sealstone_crypto::{SecretKey, random};
use sealstone_platform::{DataKeyId, DataKeySource, Result, StoreId};
use zeroize::Zeroizing;

use super::{Place, Vault, decode_key};

/// KV has no call for several entries, so a batch goes over this many connections at once. An enclave
/// has no threads to spare.
const CONNECTIONS: usize = if cfg!(target_env = "sgx") { 1 } else { 16 };

/// A [`DataKeySource`] in Vault, from [`Vault::data_keys`].
///
/// Each key is an entry of its own, `PATH/STORE/ID`, so that retiring it destroys it. Its token needs
/// `create`, `read` and `update` on `MOUNT/data/PATH/*`, and `delete` on `MOUNT/metadata/PATH/*`.
#[derive(Clone, Debug)]
pub struct VaultDataKeys {
    pub(super) vault: Vault,
    pub(super) place: Place,
}

impl VaultDataKeys {
    fn place_of(&self, store: StoreId, id: DataKeyId) -> Place {
        Place { mount: self.place.mount.clone(), path: format!("{}/{store}/{id}", self.place.path) }
    }
}

impl DataKeySource for VaultDataKeys {
    fn location(&self) -> String {
        self.vault.location(&self.place)
    }

    fn issue(&self, store: StoreId, count: usize) -> Result<Vec<(DataKeyId, SecretKey)>> {
        side_by_side(count, |_| {
            let (id, key) = (DataKeyId(random()?), SecretKey::generate()?);
            let text = Zeroizing::new(BASE64_STANDARD.encode(key.expose()));
            // The id is random, so only this very request, sent twice, can have been there first.
            self.vault.put(&self.place_of(store, id), 0, &text).map(|_| (id, key))
        })
    }

    fn fetch(&self, store: StoreId, ids: &[DataKeyId]) -> Result<Vec<Option<SecretKey>>> {
        side_by_side(ids.len(), |index| {
            let found = self.vault.get(&self.place_of(store, ids[index]))?;
            Ok(found.and_then(|(_, text)| decode_key(&text)))
        })
    }

    fn retire(&self, store: StoreId, ids: &[DataKeyId]) -> Result<()> {
        side_by_side(ids.len(), |index| self.vault.destroy(&self.place_of(store, ids[index])))
            .map(drop)
    }
}

/// The results of `count` calls, in order. After a failure, no more are begun.
fn side_by_side<T: Send + Sync>(
    count: usize,
    call: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results: Vec<_> = (0..count).map(|_| OnceLock::new()).collect();
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = || {
        while !has_failed.load(Ordering::Relaxed)
            && let index = next.fetch_add(1, Ordering::Relaxed)
            && index < count
        {
            has_failed
                .fetch_or(results[index].get_or_init(|| call(index)).is_err(), Ordering::Relaxed);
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
