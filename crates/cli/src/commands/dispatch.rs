//! The list of commands, in the order of `--help`, and the way from each to the code that runs it.

use clap::Subcommand;

use super::{
    anchor, attest, backup, changes, compact, compactor, completions, delete, enrol, evidence,
    expire, export, get, heartbeat, host, import, init, key, keygen, keyspace, promote, proof, put,
    reencrypt, reset_time, restore, retain_changes, salvage, scan, secrets, serve, stats, ttl,
    upgrade_format, verify, volume,
};
use crate::failure::Failure;
use crate::open::StoreOptions;
use crate::output::warnings;

#[derive(Subcommand)]
pub enum Command {
    /// Write a new random key to FILE, which must not exist
    Keygen(keygen::Options),
    /// Create an empty store
    Init(init::Options),
    /// Set a key's value, creating the store if need be
    Put(put::Options),
    /// Print a key's value and a newline
    Get(get::Options),
    /// Remove a key
    Delete(delete::Options),
    /// Print how long a key has to live, a tab and its deadline; or never
    Ttl(ttl::Options),
    /// Change when a key expires, and keep its value
    Expire(expire::Options),
    /// Print a line for each entry: its key, a tab and its value, with backslash escapes
    Scan(scan::Options),
    /// Store the entries of a JSON, CSV or TSV file, creating the store if need be
    ///
    /// Without --key-field, the file is as export writes it: each line is {"key":"…","value":"…"},
    /// and bytes that are not UTF-8 go in key_base64 or value_base64 instead. An entry keeps the
    /// deadline in its expires_at. --ttl, --expires-at and --no-expiry are for those that have none.
    ///
    /// With --key-field, it holds any records: the rows of a table that has a header, a JSON array
    /// of objects, or one object on each line. They are stored all together or not at all.
    ///
    /// With a URL in place of the file, it copies a running Redis or Valkey, with types and deadlines.
    Import(import::Options),
    /// Print every entry as JSON Lines, CSV or TSV, for import to read
    Export(export::Options),
    /// Print the commits after a cursor as JSON Lines, or the present cursor
    ///
    /// It reads beside any writer. Each line is one whole commit, with the cursor from which to go on
    /// after it.
    Changes(changes::Options),
    /// Turn the change feed on or off, or change how much of it the store keeps
    RetainChanges(retain_changes::Options),
    /// Read and authenticate every live byte of the store
    Verify(verify::Options),
    /// Print proof of how far the store has come, for --expect to check later
    Heartbeat(heartbeat::Options),
    /// Print the sizes of the keyspaces and their levels, and what opening the store found
    Stats(stats::Options),
    /// Merge tables, which frees the space of what is deleted or overwritten
    ///
    /// It compacts the whole store, or the keyspace that --keyspace names. A range of keys is in that
    /// keyspace, or else in the default one.
    Compact(compact::Options),
    /// Copy the store to DEST, or bring an earlier backup there up to date; print the copy's heartbeat
    Backup(backup::Options),
    /// Copy a backup to DIR, which must hold no store; print the new heartbeat
    ///
    /// Give the backup's heartbeat to --expect, so that no older backup can pass for it.
    Restore(restore::Options),
    /// Copy what still verifies into a new store at DEST; print the key ranges that are in doubt
    ///
    /// Each range is a line: keyspace, first key, and the first key after the range, which is empty
    /// if there is no end. Give the latest heartbeat to --expect, so that lost commits are noticed.
    Salvage(salvage::Options),
    /// List, set up, drop or erase keyspaces
    #[command(subcommand)]
    Keyspace(keyspace::Command),
    /// List, add or rotate the keys that open the store
    #[command(subcommand)]
    Key(key::Command),
    /// Create a key directory for the secrets of erasable keyspaces, or change its keys
    #[command(subcommand)]
    Secrets(secrets::Command),
    /// Rewrite the store's files under new data keys
    Reencrypt(reencrypt::Options),
    /// Raise the store to the latest file format; earlier releases cannot open it afterwards
    ///
    /// This rewrites no data, and cannot be undone.
    UpgradeFormat(upgrade_format::Options),
    /// Set the store's time back to the clock's, after a clock that was far ahead; print the new time
    ///
    /// Entries that expired early come back, unless a compaction has dropped them.
    ResetTime(reset_time::Options),
    /// Tie an existing store, as it is now, to the anchor that --anchor names
    #[command(alias = "enroll")]
    Enrol(enrol::Options),
    /// Check that a service works as an anchor must
    #[command(subcommand)]
    Anchor(anchor::Command),
    /// Make proofs that anyone can check with the store's public key, or check one
    #[command(subcommand)]
    Proof(proof::Command),
    /// Create, verify or serve an encrypted disk that catches replayed blocks
    #[command(subcommand)]
    Volume(volume::Command),
    /// Serve the store to Redis clients, creating it if need be
    Serve(Box<serve::Options>),
    /// Make a standby the writer, in place of any other server of its store
    Promote(promote::Options),
    /// Do the merges of a store that another process writes, without its key
    Compactor(compactor::Options),
    /// Give an SGX or Nitro enclave a directory, and carry its connections
    Host(host::Options),
    /// Check a server's evidence, pin its certificate and, as its owner, provision it
    Attest(Box<attest::Options>),
    /// Make attestation evidence, fetch its collateral, or check it
    #[command(subcommand)]
    Evidence(evidence::Command),
    /// Print a script that completes these commands in a shell
    Completions(completions::Options),
}

impl Command {
    /// `command_line` gives the definition of the whole command line, which `completions` and `serve` need.
    pub fn run(
        self,
        store: &StoreOptions,
        command_line: fn() -> clap::Command,
    ) -> Result<(), Failure> {
        if store.keyspace.is_some() && !self.takes_keyspace() {
            return Err(Failure::bad_input(
                "--keyspace does not apply to this command; leave it out",
            ));
        }

        // A server has a log instead.
        if !matches!(self, Self::Serve(_)) {
            warnings::show_as_notes();
        }
        store.configure_services();
        match self {
            Self::Keygen(options) => keygen::run(options),
            Self::Init(options) => init::run(store, options),
            Self::Put(options) => put::run(store, options),
            Self::Get(options) => get::run(store, options),
            Self::Delete(options) => delete::run(store, options),
            Self::Ttl(options) => ttl::run(store, options),
            Self::Expire(options) => expire::run(store, options),
            Self::Scan(options) => scan::run(store, options),
            Self::Import(options) => import::run(store, options),
            Self::Export(options) => export::run(store, options),
            Self::Changes(options) => changes::run(store, options),
            Self::RetainChanges(options) => retain_changes::run(store, options),
            Self::Verify(options) => verify::run(store, options),
            Self::Heartbeat(options) => heartbeat::run(store, options),
            Self::Stats(options) => stats::run(store, options),
            Self::Compact(options) => compact::run(store, options),
            Self::Backup(options) => backup::run(store, options),
            Self::Restore(options) => restore::run(store, options),
            Self::Salvage(options) => salvage::run(store, options),
            Self::Keyspace(command) => keyspace::run(store, command),
            Self::Key(command) => key::run(store, command),
            Self::Secrets(command) => secrets::run(&store.secrets, command),
            Self::Reencrypt(options) => reencrypt::run(store, options),
            Self::UpgradeFormat(options) => upgrade_format::run(store, options),
            Self::ResetTime(options) => reset_time::run(store, options),
            Self::Enrol(options) => enrol::run(store, options),
            Self::Anchor(command) => anchor::run(store, command),
            Self::Proof(command) => proof::run(store, command),
            Self::Volume(command) => volume::run(store, command),
            Self::Serve(options) => serve::run(store, *options, command_line),
            Self::Promote(options) => promote::run(store, options),
            Self::Compactor(options) => compactor::run(store, options),
            Self::Host(options) => host::run(options),
            Self::Attest(options) => attest::run(store, *options),
            Self::Evidence(command) => evidence::run(store, command),
            Self::Completions(options) => completions::run(options, command_line()),
        }
    }

    fn takes_keyspace(&self) -> bool {
        matches!(
            self,
            Self::Put(_)
                | Self::Get(_)
                | Self::Delete(_)
                | Self::Ttl(_)
                | Self::Expire(_)
                | Self::Scan(_)
                | Self::Import(_)
                | Self::Export(_)
                | Self::Changes(_)
                | Self::Stats(_)
                | Self::Compact(_)
                | Self::Proof(_)
        )
    }
}
