//! Starts the server's parts, runs until it is told to end, and stops them.

use std::sync::mpsc;

use sealstone::{Builder, Db, Error, ErrorKind, Replica};
use sealstone_server::Server;

use super::access::Access;
use super::admin::Administration;
use super::health::Health;
use super::listeners::Listeners;
use super::options::Options;
use crate::daemon::signals::{Hangups, ShutdownSignals};
use crate::daemon::sockets;
use crate::failure::Failure;
use crate::open::{IfMissing, Key, StoreOptions, TeeKind, run_and_close};

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    options.logs.start();
    // Recovery can take long, and a request to reload must not end it.
    let hangups = options.config.is_some().then(Hangups::catch).transpose()?;
    let access = Access::read(&options)?;

    let budget = options.make_room();
    let attester = store.tee.map(TeeKind::attester).transpose()?;
    let server = Server::new(options.limits(&budget), attester, None)?;
    let key = store.key()?;

    // This first setup refuses a certificate that does not fit its key, before any store is created.
    let not_open = Error::new(ErrorKind::Unavailable, "the store is not open yet; try again");
    access.set_up(&server, Err(not_open))?;
    let (listeners, _socket_file) = Listeners::bind(&options)?;

    let builder = options.builder(store, &budget)?;
    let (db, replica) = open(store, &options, builder.clone(), &key)?;
    run_and_close(db, |db| {
        access.set_up(&server, Ok(db.clone()))?;
        if let Some(replica) = &replica {
            server.follow(replica.clone());
        }
        let mut signals = match hangups {
            Some(_) => ShutdownSignals::catch_all_but_hangups()?,
            None => ShutdownSignals::catch()?,
        };

        let administration = Administration::start(&server, store, &options, builder, key);
        let _admin_socket_file = administration.listen_in_store_directory()?;
        let anchor_check_interval = store.anchor.as_ref().map(|_| options.anchor_check_interval);
        let health = Health::watch(&server, replica, anchor_check_interval)?;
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
    })
}

/// Returns the store, and the replica if the store is a state of one.
fn open(
    store: &StoreOptions,
    options: &Options,
    builder: Builder,
    key: &Key,
) -> Result<(Db, Option<Replica>), Failure> {
    if store.location.is_replica {
        let storage = store.location.storage(&options.dir, IfMissing::Fail)?;
        let replica = builder.open_replica(storage, key.clone())?;
        return Ok((replica.current()?, Some(replica)));
    }
    let builder = builder.write_buffer_size(options.write_buffer as usize);
    Ok((store.location.open(builder, &options.dir, key)?, None))
}
