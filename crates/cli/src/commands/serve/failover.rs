//! `--standby` and `--failover-after`: this server is one of several that share the store.

use std::path::PathBuf;
use std::sync::Arc;

use sealstone::{Builder, Error, ErrorKind, Storage};
use sealstone_server::failover::{Environment, Failover, Site};
use sealstone_server::{Server, Setup};

use super::access::CurrentTls;
use super::config::Configuration;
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
    pub if_missing: IfMissing,
}

/// An option that failover cannot have.
struct Obstacle {
    key: &'static str,
    reason: &'static str,
    /// Without one, the option is to be left out.
    remedy: Option<&'static str>,
}

/// Refuses a set-up in which a takeover could lose an acknowledged write, or could not happen.
pub fn check(
    store: &StoreOptions,
    options: &Options,
    configuration: Option<&Configuration>,
) -> Result<(), Failure> {
    let Some(Obstacle { key, reason, remedy }) = find_obstacle(store, options)? else {
        return Ok(());
    };
    let fault = |option: &str| {
        let remedy = remedy.map_or_else(|| format!("leave {option} out"), String::from);
        format!("this cannot fail over: {reason}; {remedy}")
    };
    let in_file = configuration.and_then(|file| file.error_at_key(key, fault(key)));
    Err(in_file.unwrap_or_else(|| Failure::bad_input(fault(&format!("--{key}")))))
}

fn find_obstacle(store: &StoreOptions, options: &Options) -> Result<Option<Obstacle>, Failure> {
    let bad_anchor = |reason| {
        let remedy = Some("anchor the store in etcd, Vault, DynamoDB or S3");
        Some(Obstacle { key: "anchor", reason, remedy })
    };
    let bad_option = |key, reason| Some(Obstacle { key, reason, remedy: None });

    let location = &store.location;
    let anchor = anchor_url(store)?;
    Ok(if path_of_file_url(anchor).is_some() {
        bad_anchor("a file cannot fence a writer that is frozen or on another machine")
    } else if anchors::nv_index_of(anchor).is_some() {
        bad_anchor("a TPM wears out, and only one machine reaches it")
    } else if options.acknowledges_unanchored_writes() {
        bad_option(
            "durability",
            "a deposed writer could acknowledge writes that are not anchored, and these would be lost",
        )
    } else if location.has_local_wal() {
        bad_option("wal-dir", "the latest commits would be on the writer's own disk")
    } else if location.is_volume {
        bad_option("volume", "only one process can open a volume")
    } else if host_link().is_some() {
        bad_option("host-link", "an enclave's host serves its directory to one enclave")
    } else if location.is_replica {
        bad_option("replica", "a replica never becomes the writer")
    } else {
        None
    })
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
        self.location.storage(&self.dir, self.if_missing).map_err(|failure| {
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
