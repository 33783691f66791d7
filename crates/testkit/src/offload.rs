//! A compaction worker in the store's own process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use sealstone::platform::{Compactor, DataKeyId, KeyCourier, SecretKey};
use sealstone::{Builder, CompactionWorker, Result, Storage};

type Keys = Vec<(DataKeyId, SecretKey)>;

#[derive(Clone, Default)]
struct Courier(Arc<Mutex<BTreeMap<Vec<u8>, Keys>>>);

struct Link(CompactionWorker);

/// Has a worker on `storage` do the merges.
pub fn with_worker(builder: Builder, storage: impl Storage) -> Builder {
    let courier = Courier::default();
    builder.compactor(Link(CompactionWorker::new(storage, courier.clone())), courier)
}

impl KeyCourier for Courier {
    fn dispatch(&self, keys: &[(DataKeyId, SecretKey)]) -> Result<Vec<u8>> {
        let ticket = sealstone_crypto::random::<16>()?.to_vec();
        self.0.lock().unwrap().insert(ticket.clone(), keys.to_vec());
        Ok(ticket)
    }

    fn collect(&self, ticket: &[u8]) -> Result<Keys> {
        Ok(self.0.lock().unwrap().remove(ticket).expect("a ticket is used once"))
    }
}

impl Compactor for Link {
    fn run(&self, job: &[u8], checkpoint: &(dyn Fn() -> Result<()> + Sync)) -> Result<Vec<u8>> {
        self.0.run(job, checkpoint)
    }
}
