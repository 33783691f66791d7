//! Starts the server's parts, runs until it is told to end, and stops them.

use std::sync::{Arc, mpsc};

use sealstone::{Builder, Error, ErrorKind};
use sealstone_server::Server;
use sealstone_server::monitoring::{Health, Mode};

use super::access::Access;
use super::admin::Administration;
use super::config::{CommandLine, Configuration};
use super::failover::{self, Process};
use super::listeners::Listeners;
use super::options::Options;
use super::own_key::OwnKey;
use crate::daemon::signals::{Hangups, ShutdownSignals};
use crate::daemon::sockets;
use crate::failure::Failure;
use crate::open::{IfMissing, StoreOptions, TeeKind, anchors, note_torn_bytes};
use crate::output::logs::OPERATOR;

/// What is ready before the store is opened.
struct Parts<'a> {
    store: &'a StoreOptions,
    options: &'a Options,
    server: Arc<Server>,
    access: Access,
    hangups: Option<Hangups>,
    listeners: Listeners,
    builder: Builder,
    key: OwnKey,
}

pub fn run(
    store: &StoreOptions,
    options: Options,
    command_line: CommandLine,
) -> Result<(), Failure> {
    options.logs.start();
    let configuration = Configuration::read(command_line)?;
    if options.has_failover() {
        failover::check(store, &options, configuration.as_ref())?;
    }
    warn_of_unanchored_writes(store, &options);
    // Recovery can take long, and a request to reload must not end it.
    let hangups = options.config.is_some().then(Hangups::catch).transpose()?;

    let budget = options.make_room();
    let attester = store.tee.map(TeeKind::attester).transpose()?;
    let server = Server::new(options.limits(&budget), attester, None)?;
    if let Some(letters) = &options.notify_keyspace_events {
        server.set_keyspace_events(letters).map_err(|error| {
            let in_file = configuration
                .as_ref()
                .and_then(|file| file.error_at_key("notify-keyspace-events", &error));
            in_file.unwrap_or_else(|| error.into())
        })?;
    }
    let access = Access::read(&options, command_line, configuration)?;
    let key = OwnKey::new(store.key()?);

    // This first setup refuses unusable users and certificates, before any store is created.
    let not_open = Error::new(ErrorKind::Unavailable, "the store is not open yet; try again");
    access.set_up(&server, Err(not_open))?;
    let (listeners, _socket_file) = Listeners::bind(&options)?;

    let builder = options.builder(store, &budget)?;
    let parts =
        Parts { store, options: &options, server, access, hangups, listeners, builder, key };
    if options.has_failover() {
        parts.serve_with_failover()
    } else if store.location.is_replica {
        parts.serve_replica()
    } else {
        parts.serve_writer()
    }
}

/// A file that was written before the store had an anchor can keep its `durability` by mistake.
fn warn_of_unanchored_writes(store: &StoreOptions, options: &Options) {
    let could_anchor_each_write = !store.location.is_replica
        && store.anchor.as_deref().is_some_and(|url| anchors::nv_index_of(url).is_none());
    if could_anchor_each_write && options.acknowledges_unanchored_writes() {
        tracing::warn!(
            target: OPERATOR,
            "writes are answered before they are anchored, so a rollback of the latest would go \
             unnoticed; leave durability out to anchor each"
        );
    }
}

impl Parts<'_> {
    fn serve_writer(self) -> Result<(), Failure> {
        let builder = self.builder.clone().write_buffer_size(self.options.write_buffer as usize);
        let db = self.store.location.open(builder, &self.options.dir, &*self.key.lock())?;
        let opened = db.open_report();
        note_torn_bytes(opened.torn_wal_bytes + opened.torn_manifest_bytes);

        let served = self
            .access
            .set_up(&self.server, Ok(db.clone()))
            .and_then(|()| self.serve(Mode::Writer));
        let closed = db.close();
        served.and(closed.map_err(Failure::from))
    }

    fn serve_replica(self) -> Result<(), Failure> {
        let storage = self.store.location.storage(&self.options.dir, IfMissing::Fail)?;
        let replica = self.builder.clone().open_replica(storage, self.key.lock().clone())?;
        self.server.follow(replica.clone());
        self.serve(Mode::Replica(replica))
    }

    fn serve_with_failover(self) -> Result<(), Failure> {
        let process = Process {
            server: self.server.clone(),
            tls: self.access.tls.clone(),
            key: self.key.clone(),
            location: self.store.location.clone(),
            dir: self.options.dir.clone(),
            if_missing: if self.options.no_create { IfMissing::Fail } else { IfMissing::Create },
        };
        let failover = failover::join(self.store, self.options, self.builder.clone(), process)?;
        let served = self.serve(Mode::Failover(failover.clone()));
        let left = failover.leave();
        served.and(left.map_err(Failure::from))
    }

    /// The server has its store by now.
    fn serve(self, mode: Mode) -> Result<(), Failure> {
        let Self { store, options, server, access, hangups, listeners, builder, key } = self;
        let mut signals = match hangups {
            Some(_) => ShutdownSignals::catch_all_but_hangups()?,
            None => ShutdownSignals::catch()?,
        };

        let failover = match &mode {
            Mode::Failover(failover) => Some(failover.clone()),
            Mode::Writer | Mode::Replica(_) => None,
        };
        let administration = Administration::start(&server, store, options, builder, key, failover);
        let _admin_socket_file = administration.listen_in_store_directory()?;
        let anchor_check_interval = store.anchor.as_ref().map(|_| options.anchor_check_interval);
        let health = Health::watch(&server, mode, anchor_check_interval)?;
        access.keep_up_to_date(server.clone(), hangups)?;

        let (end, ending) = mpsc::channel();
        listeners.serve(&server, health, end.clone())?;
        sockets::spawn(move || {
            signals.wait();
            let _ = end.send(Ok(()));
        })?;
        let outcome = ending.recv().expect("the signals' thread sends before it ends");
        server.shut_down();
        outcome
    }
}
