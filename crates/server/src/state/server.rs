//! The state that all connections share. `session/listener.rs` has the methods that accept them.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use sealstone::tee::Attester;
use sealstone::{Replica, Result};

use super::cursors::Cursors;
use super::limits::Limits;
use super::permits::Permits;
use super::setup::{ActiveSetup, Setup};
use super::watches::Watches;
use crate::network::descriptors::DescriptorBudget;
use crate::network::tls;
use crate::provision::Provision;
use crate::sync::locked;

/// A server. It takes connections once it has a [`Setup`] and a listener.
pub struct Server {
    pub(crate) limits: Limits,
    /// Anyone may ask for evidence. The lock keeps all such requests to one thread at a time.
    pub(crate) attester: Option<Mutex<Box<dyn Attester>>>,
    pub(crate) owner: Option<Owner>,
    pub(crate) watches: Watches,
    pub(crate) cursors: Cursors,
    pub(crate) permits: Permits,
    pub(crate) replica: OnceLock<Replica>,
    pub(crate) connection_count: AtomicUsize,
    setup: Mutex<Option<Arc<ActiveSetup>>>,
}

/// The one client who may send `SEALSTONE.PROVISION`.
pub struct Owner {
    pub(crate) public_key: Vec<u8>,
    pub(crate) provision: Box<ProvisionFn>,
}

type ProvisionFn = dyn Fn(&Server, Provision) -> Result<()> + Send + Sync;

impl Owner {
    /// The owner is whoever holds the key of `certificate`, which is PEM. Its names and dates do not
    /// matter. `provision` carries out the owner's requests.
    pub fn new(
        certificate: &[u8],
        provision: impl Fn(&Server, Provision) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let chain = sealstone_cloud::tls::certificates("the owner's certificate", certificate)?;
        let public_key = tls::public_key(&chain[0])
            .ok_or_else(|| tls::unusable("the owner's is not X.509 version 3"))?;
        Ok(Self { public_key, provision: Box::new(provision) })
    }
}

impl Server {
    /// With `attester`, anyone can ask for evidence that binds the TLS certificate.
    pub fn new(
        mut limits: Limits,
        attester: Option<Box<dyn Attester>>,
        owner: Option<Owner>,
    ) -> Result<Arc<Self>> {
        let budget = DescriptorBudget::new(limits.connections, 1, limits.reserved_descriptors);
        limits.connections = budget.connections;

        Ok(Arc::new(Self {
            limits,
            attester: attester.map(Mutex::new),
            owner,
            watches: Watches::default(),
            cursors: Cursors::new(limits.cursor_bytes)?,
            permits: Permits::new(limits.large_messages),
            replica: OnceLock::new(),
            connection_count: AtomicUsize::new(0),
            setup: Mutex::default(),
        }))
    }

    /// Serves the latest state of `replica` in place of any setup's store. Only the first call counts.
    pub fn follow(&self, replica: Replica) {
        self.replica.get_or_init(|| replica);
    }

    /// Replaces the setup. Connections from before are closed when they next send anything.
    pub fn set_up(&self, setup: Setup) -> Result<()> {
        let owner_key = self.owner.as_ref().map(|owner| &owner.public_key[..]);
        let new = Arc::new(ActiveSetup::new(setup, owner_key)?);

        let old = locked(&self.setup).replace(new);
        if let Some(old) = old {
            old.is_replaced.store(true, Relaxed);
        }
        Ok(())
    }

    pub(crate) fn latest_setup(&self) -> Option<Arc<ActiveSetup>> {
        locked(&self.setup).clone()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("limits", &self.limits).finish_non_exhaustive()
    }
}
