//! `sealstone key`: lists and changes the keys that open a store.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use sealstone::Db;

use crate::admin::{Place, Request, Target, keys};
use crate::failure::Failure;
use crate::input::read_key;
use crate::open::{Key, KeyBytes, Mode, NewKeys, Rotation, StoreOptions, run_and_close};
use crate::output::Report;

#[derive(Subcommand)]
pub enum Command {
    /// Print a line for each key slot: its kind, and the name of a service's key or a TPM's PCRs
    List {
        #[command(flatten)]
        target: Target,
    },
    /// Let more keys open the store
    Add {
        #[command(flatten)]
        new: NewKeys,
        /// A key from keygen that stays through rotations; keep it offline
        #[arg(long, value_name = "FILE")]
        recovery_key_file: Option<PathBuf>,
        #[command(flatten)]
        target: Target,
    },
    /// Replace the store key, so that only the keys named here and the recovery keys open the store
    ///
    /// Run reencrypt afterwards if a removed key may have got into the wrong hands.
    Rotate {
        #[command(flatten)]
        rotation: Rotation,
        #[command(flatten)]
        target: Target,
    },
}

pub fn run(store: &StoreOptions, command: Command) -> Result<(), Failure> {
    match command {
        Command::List { target } => match target.find(store)? {
            Place::Files(dir) => open_and_print(store, &dir, Mode::Read, &store.key()?, keys::list),
            Place::Server(server) => server.run(Request::ListKeys)?.print(),
        },
        Command::Add { target, new, recovery_key_file } => {
            add(store, target, &new, recovery_key_file.as_deref())
        }
        Command::Rotate { target, rotation } => rotate(store, target, &rotation),
    }
}

fn add(
    store: &StoreOptions,
    target: Target,
    new: &NewKeys,
    recovery_key_file: Option<&Path>,
) -> Result<(), Failure> {
    let recovery = recovery_key_file.map(read_key).transpose()?;
    if new.is_empty() && recovery.is_none() {
        let message = "no key to add was named; `sealstone key add --help` shows how";
        return Err(Failure::bad_input(message));
    }

    match target.find(store)? {
        Place::Files(dir) => {
            let key = store.key()?;
            let new = new.read()?;
            let work = |db: &Db| keys::add(db, &new, recovery.as_ref());
            open_and_print(store, &dir, Mode::Write, &key, work)
        }
        Place::Server(server) => {
            let recovery = recovery.as_ref().map(KeyBytes::of);
            server.run(Request::AddKeys { new: new.materials()?, recovery })?.print()
        }
    }
}

fn rotate(store: &StoreOptions, target: Target, rotation: &Rotation) -> Result<(), Failure> {
    let policy = rotation.policy;
    match target.find(store)? {
        Place::Files(dir) => {
            let key = store.key()?;
            let new = rotation.new.read()?;
            let work = |db: &Db| keys::rotate(db, &new, &key, policy);
            open_and_print(store, &dir, Mode::Write, &key, work)
        }
        Place::Server(server) => {
            let new = rotation.new.materials()?;
            // The server learns the caller's key only if it must wrap the new store key with it.
            let current = server.callers_key().filter(|_| policy.keeps_current(new.len()));
            server.run(Request::RotateKeys { new, current, policy })?.print()
        }
    }
}

/// It prints before it closes the store, so that the user learns of new keys even if closing fails.
fn open_and_print(
    store: &StoreOptions,
    dir: &Path,
    mode: Mode,
    key: &Key,
    work: impl FnOnce(&Db) -> Result<Report, Failure>,
) -> Result<(), Failure> {
    let db = store.location.open(store.builder(mode)?, dir, key)?;
    run_and_close(db, |db| work(db)?.print())
}
