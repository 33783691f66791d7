//! Where the shared store is, and how it is opened.

use std::sync::Arc;
use std::time::Duration;

use sealstone::{
    Anchor, Builder, Db, Durability, Error, ErrorKind, Heartbeat, KeyProvider, Replica, Result,
    Storage,
};

use super::claim::Claim;
use super::shared_disk::SharedDisk;

/// What failover needs from the program that runs the server.
pub trait Environment: Send + Sync + 'static {
    /// A new handle to the store's files. Every server must reach all of them, the WAL included.
    fn storage(&self) -> Result<Arc<dyn Storage>>;

    /// A key that opens the store now.
    fn key(&self) -> Arc<dyn KeyProvider>;

    /// Calls [`Server::set_up`](crate::Server::set_up) with `reason` in place of the store. That closes the
    /// connections.
    fn withdraw_store(&self, reason: Error) -> Result<()>;
}

/// The store that the servers share.
pub struct Site {
    /// The options of each open. Failover sets the anchor and the durability.
    pub builder: Builder,
    /// The store's anchor.
    pub anchor: Arc<dyn Anchor>,
    /// The rest.
    pub environment: Box<dyn Environment>,
}

impl Site {
    pub(super) fn check(&self) -> Result<()> {
        if self.anchor.swap_interval() == Duration::ZERO {
            return Ok(());
        }
        let message = format!(
            "the anchor {} wears out, and failover updates it for each commit; use one in a service",
            self.anchor.location()
        );
        Err(Error::new(ErrorKind::InvalidInput, message))
    }

    pub(super) fn open_replica(&self, expected: Option<&Heartbeat>) -> Result<Replica> {
        let builder = self.builder(self.anchor.clone(), expected);
        let opened = builder.open_replica(self.environment.storage()?, self.environment.key());
        opened.map_err(|error| self.advise(error))
    }

    /// `claim` leads to the site's anchor.
    pub(super) fn open_writer(
        &self,
        claim: Arc<Claim>,
        expected: Option<&Heartbeat>,
    ) -> Result<Db> {
        let builder = self.builder(claim.clone(), expected).durability(Durability::Anchored);
        let key = self.environment.key();
        let opened = match self.environment.storage()? {
            storage if storage.is_shared() => builder.open_storage(storage, &key),
            storage => builder.open_storage(SharedDisk::new(storage, claim), &key),
        };
        opened.map_err(|error| self.advise(error))
    }

    /// The engine's advice is for a heartbeat that the user has given. Ours comes from the anchor.
    fn advise(&self, error: Error) -> Error {
        let message = error.to_string();
        let Some(finding) = message.strip_suffix("open without the heartbeat to accept the loss")
        else {
            return error;
        };
        let message = format!(
            "{finding}accept the loss: restore a backup with the anchor {} (`sealstone restore \
             --anchor`), and restart the servers",
            self.anchor.location()
        );
        error.leading_to(ErrorKind::Rollback, message)
    }

    fn builder(&self, anchor: Arc<dyn Anchor>, expected: Option<&Heartbeat>) -> Builder {
        let builder = self.builder.clone().anchor(anchor);
        match expected {
            Some(heartbeat) => builder.expect_heartbeat(heartbeat.clone()),
            None => builder,
        }
    }
}
