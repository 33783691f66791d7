//! What the enclave keeps from one request to the next.

use sealstone::Db;
use sealstone::tee::sgx::{HostLink, Sgx};
use sealstone_provisioning::Id;

use crate::anchor_clients::AnchorClients;
use crate::annex::Annex;
use crate::records::Record;

pub struct Enclave {
    pub tee: Sgx,
    pub link: HostLink,
    pub annex: Annex<Sgx, HostLink>,
    pub anchors: AnchorClients,
    /// The store's share of the heap.
    pub trusted_bytes: usize,
    /// The store, while it is open.
    pub db: Option<Db>,
    /// The id of the store that was opened last. It is kept here because a fenced `Db` does not give it.
    pub store: Option<Id>,
    /// A fingerprint of that store's key.
    pub store_key: Id,
    /// The settings under which the open store is served, if it is.
    pub served: Option<Record>,
}

impl Enclave {
    pub fn new(
        tee: Sgx,
        link: HostLink,
        annex: Annex<Sgx, HostLink>,
        trusted_bytes: usize,
    ) -> Self {
        Self {
            tee,
            anchors: AnchorClients::new(link.clone()),
            link,
            annex,
            trusted_bytes,
            db: None,
            store: None,
            store_key: 0,
            served: None,
        }
    }

    pub fn is_serving(&self) -> bool {
        self.served.is_some()
    }

    /// Closes the store if it is open, as after a failed run, and ignores any error.
    pub fn close_store(&mut self) {
        if let Some(db) = self.db.take() {
            let _ = db.close();
        }
    }
}
