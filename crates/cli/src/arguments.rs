use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use sealstone::Heartbeat;

use crate::places::Places;
use crate::{attest, compactor, examples, host, keys, keyspaces, proofs, serve, volume};

const AFTER_HELP: &str = "\
Examples:
  sealstone keygen store.key
  export SEALSTONE_KEY_FILE=store.key
  sealstone put data greeting hello
  beat=$(sealstone heartbeat data)
  sealstone get data greeting --expect \"$beat\"

Exit codes:
  0 done   1 key not found   2 usage or bad input   3 wrong key
  4 tampered   5 rolled back or fenced   6 anything else";

/// An encrypted key-value store that catches tampering and rollback
#[derive(Parser)]
#[command(name = "sealstone", version, after_help = AFTER_HELP)]
pub struct Arguments {
    /// Print results, notes and errors as lines of JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub access: Access,
    #[command(subcommand)]
    pub command: Command,
}

/// The whole command line, with its examples. `-h` leaves out the options that few stores need.
pub fn command() -> clap::Command {
    const COMMON: [&str; 6] =
        ["json", "key_file", "passphrase_file", "anchor", "expect", "keyspace"];
    let command = Arguments::command().mut_args(|option| {
        let is_rare = !COMMON.contains(&option.get_id().as_str());
        option.hide_short_help(is_rare)
    });
    examples::add_to(command)
}

#[derive(Args)]
#[command(next_help_heading = "Opening the store")]
pub struct Access {
    /// The file that holds the store's key or a recovery key [env: SEALSTONE_KEY_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// The file that holds the store's passphrase [env: SEALSTONE_PASSPHRASE_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    pub passphrase_file: Option<PathBuf>,
    /// Ask for the passphrase, as is done on a terminal when no key is given
    #[arg(long, global = true)]
    pub ask_passphrase: bool,
    /// The store's key in Vault's transit engine: vault://MOUNT/NAME [env: SEALSTONE_KEY_URL]
    #[arg(long, global = true, value_name = "URL")]
    pub key_url: Option<String>,
    /// The trusted execution environment that seals the store's key, or whose evidence is checked
    #[arg(long, global = true, value_name = "KIND")]
    pub tee: Option<TeeKind>,
    /// The store's anchor: file:PATH, etcd://HOST:PORT/KEY or vault://MOUNT/PATH
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "SEALSTONE_ANCHOR",
        hide_env_values = true
    )]
    pub anchor: Option<String>,
    /// Where the data keys are kept: vault://MOUNT/PATH, or file:PATH for one instance key
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "SEALSTONE_DATA_KEYS",
        hide_env_values = true
    )]
    pub data_keys: Option<String>,
    /// A local directory that caches those keys
    #[arg(long, global = true, value_name = "DIR", env = "SEALSTONE_DATA_KEY_CACHE")]
    pub data_key_cache: Option<PathBuf>,
    /// The file that holds that cache's passphrase
    #[arg(long, global = true, value_name = "FILE", env = "SEALSTONE_CACHE_PASSPHRASE_FILE")]
    pub cache_passphrase_file: Option<PathBuf>,
    /// Refuse a store that is older than this heartbeat
    #[arg(long, global = true, value_name = "HEARTBEAT")]
    pub expect: Option<Heartbeat>,

    /// The keyspace to read or write, instead of the default one
    #[arg(long, global = true, value_name = "NAME")]
    pub keyspace: Option<String>,
    #[command(flatten)]
    pub places: Places,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a new random key to FILE, which must not exist
    Keygen { file: PathBuf },
    /// Create an empty store
    Init {
        dir: PathBuf,
        /// A key from keygen that opens the store too, and stays through rotations; keep it offline
        #[arg(long, value_name = "FILE")]
        recovery_key_file: Option<PathBuf>,
        /// Let the default keyspace give proofs
        #[arg(long)]
        proofs: bool,
    },
    /// Set a key's value, creating the store if need be
    #[command(allow_negative_numbers = true)]
    Put {
        dir: PathBuf,
        key: OsString,
        /// Without it, or for -, the value is exactly the bytes of standard input
        value: Option<OsString>,
    },
    /// Print a key's value and a newline
    #[command(allow_negative_numbers = true)]
    Get {
        dir: PathBuf,
        key: OsString,
        /// Write exactly the stored bytes, even to a terminal
        #[arg(long)]
        raw: bool,
    },
    /// Remove a key
    #[command(allow_negative_numbers = true)]
    Delete { dir: PathBuf, key: OsString },
    /// Print a line for each entry: its key, a tab and its value, with backslash escapes
    Scan {
        dir: PathBuf,
        /// Only the keys that begin with this
        #[arg(long, value_name = "P", allow_hyphen_values = true)]
        prefix: Option<OsString>,
    },
    /// Store the entries of a JSON Lines file, creating the store if need be
    ///
    /// Each line is {"key":"…","value":"…"}. Bytes that are not UTF-8 go in key_base64 or
    /// value_base64 instead.
    Import {
        dir: PathBuf,
        /// The file to read, or - for standard input
        file: PathBuf,
    },
    /// Print every entry as JSON Lines, for import to read
    Export { dir: PathBuf },
    /// Read and authenticate every live byte of the store
    Verify { dir: PathBuf },
    /// Print proof of how far the store has come, for --expect to check later
    Heartbeat { dir: PathBuf },
    /// Print the sizes of the keyspaces and their levels, and what opening the store found
    Stats { dir: PathBuf },
    /// Merge all tables, which frees the space of what is deleted or overwritten
    Compact {
        dir: PathBuf,
        #[command(flatten)]
        offloading: compactor::Offloading,
    },

    /// Copy the store to DEST, or bring an earlier backup there up to date; print the copy's heartbeat
    Backup { dir: PathBuf, dest: PathBuf },
    /// Copy a backup to DIR, which must hold no store; print the new heartbeat
    ///
    /// Give the backup's heartbeat to --expect, so that no older backup can pass for it.
    Restore { backup: PathBuf, dir: PathBuf },
    /// Copy what still verifies into a new store at DEST; print the key ranges that are in doubt
    ///
    /// Each range is a line: keyspace, first key, and the first key after the range, which is empty
    /// if there is no end. Give the latest heartbeat to --expect, so that lost commits are noticed.
    Salvage { dir: PathBuf, dest: PathBuf },
    /// List, set up or drop keyspaces
    #[command(subcommand)]
    Keyspace(keyspaces::Command),
    /// List, add or rotate the keys that open the store
    #[command(subcommand)]
    Key(keys::Command),
    /// Rewrite the store's files under new data keys
    Reencrypt {
        dir: PathBuf,
        /// Only this table or WAL, given by its name or its data key's id
        #[arg(long, value_name = "NAME")]
        file: Option<String>,
        /// Only the files whose keys are older than this, such as 90d
        #[arg(long, value_name = "AGE", conflicts_with = "file", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// How much to rewrite in a second
        #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = size)]
        rate: u64,
    },
    /// Tie an existing store, as it is now, to the anchor that --anchor names
    #[command(alias = "enroll")]
    Enrol {
        dir: PathBuf,
        /// Replace what the anchor holds, even if it knows of a newer copy or of another store
        #[arg(long)]
        accept_rollback: bool,
    },
    /// Make proofs that anyone can check with the store's public key, or check one
    #[command(subcommand)]
    Proof(proofs::Command),
    /// Create, verify or serve an encrypted disk that catches replayed blocks
    #[command(subcommand)]
    Volume(volume::Command),
    /// Serve the store to Redis clients, creating it if need be
    Serve(Box<serve::Options>),
    /// Do the merges of a store that another process writes, without its key
    Compactor(compactor::Options),
    /// Start an enclave, and give it a directory, quotes and its clients' connections
    Host(host::Options),
    /// Check a server's evidence, pin its certificate and, as its owner, provision it
    Attest(Box<attest::Options>),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum TeeKind {
    /// A simulator, which protects nothing
    Sim,
    /// AMD SEV-SNP
    Sev,
    /// Intel SGX, which only attest can use from here
    Sgx,
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    parse_size::parse_size(text)
        .map_err(|_| "write a number of bytes, or one such as 64KiB or 10GB")
}

impl Command {
    pub fn works_in_one_keyspace(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Put { .. }
                | Get { .. }
                | Delete { .. }
                | Scan { .. }
                | Import { .. }
                | Export { .. }
                | Stats { .. }
                | Proof(_)
        )
    }
}
