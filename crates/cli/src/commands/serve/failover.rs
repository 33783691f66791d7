//! `--standby` and `--failover-after`: this server is one of several that share the store.

use std::path::PathBuf;
use std::sync::Arc;

use sealstone::{Builder, Error, ErrorKind, Storage};
use sealstone_server::failover::{Environment, Failover, Site};
use sealstone_server::{Server, Setup};

use super::access::CurrentTls;
use super::options::Options;
use super::own_key::OwnKey;
use crate::daemon::sockets;
use crate::failure::{Code, Failure};
use crate::open::{IfMissing, Key, Location, StoreOptions, anchors, host_link, path_of_file_url};

pub struct Process {
    pub server: Arc<Server>,
    pub tls: CurrentTls,
    pub key: OwnKey,
    pub location: Location,
    pub dir: PathBuf,
}

/// Refuses a set-up in which a takeover could lose an acknowledged write, or could not happen.
pub fn check(store: &StoreOptions, options: &Options) -> Result<(), Failure> {
    let location = &store.location;
    let anchor = anchor_url(store)?;
    let reason = if path_of_file_url(anchor).is_some() {
        "a file cannot fence a writer that is frozen or on another machine; anchor the store in \
         etcd, Vault, DynamoDB or S3"
    } else if anchors::nv_index_of(anchor).is_some() {
        "a TPM wears out, and only one machine reaches it; anchor the store in etcd, Vault, \
         DynamoDB or S3"
    } else if options.acknowledges_unanchored_writes() {
        "a deposed writer could acknowledge writes that are not anchored, and these would be lost; \
         leave --durability out"
    } else if location.has_local_wal() {
        "the latest commits would be on the writer's own disk; leave --wal-dir out"
    } else if location.is_volume {
        "only one process can open a volume; leave --volume out"
    } else if host_link().is_some() {
        "an enclave's host serves its directory to one enclave; leave --host-link out"
    } else if location.is_replica {
        "a replica never becomes the writer; leave --replica out"
    } else {
        return Ok(());
    };
    Err(Failure::bad_input(format!("this cannot fail over: {reason}")))
}

/// Takes a role, and starts the thread that changes it.
pub fn join(
    store: &StoreOptions,
    options: &Options,
    builder: Builder,
    process: Process,
) -> Result<Arc<Failover>, Failure> {
    let server = process.server.clone();
    let site = Site {
        builder: builder.write_buffer_size(options.write_buffer as usize),
        anchor: store.anchor_at(anchor_url(store)?)?,
        environment: Box::new(process),
    };
    let failover = Arc::new(Failover::join(server, site, options.failover_after)?);
    let running = failover.clone();
    sockets::spawn(move || running.run())?;
    Ok(failover)
}

fn anchor_url(store: &StoreOptions) -> Result<&str, Failure> {
    store.anchor.as_deref().ok_or_else(|| {
        Failure::bad_input("failover needs an anchor, which stops a second writer; pass --anchor")
    })
}

impl Environment for Process {
    fn storage(&self) -> sealstone::Result<Arc<dyn Storage>> {
        self.location.storage(&self.dir, IfMissing::Create).map_err(|failure| {
            let kind = match failure.code() {
                Code::BadInput => ErrorKind::InvalidInput,
                _ => ErrorKind::Io,
            };
            Error::new(kind, failure.to_string())
        })
    }

    fn key(&self) -> Key {
        self.key.lock().clone()
    }

    fn withdraw_store(&self, reason: Error) -> sealstone::Result<()> {
        let tls = self.tls.lock();
        self.server.set_up(Setup { store: Err(reason), tls: tls.clone(), password: None })
    }
}
