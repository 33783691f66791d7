use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use sealstone::Heartbeat;

const AFTER_HELP: &str = "\
Example:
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
    #[command(flatten)]
    pub access: Access,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
pub struct Access {
    /// The file that holds the store's key
    #[arg(long, global = true, value_name = "FILE", env = "SEALSTONE_KEY_FILE")]
    pub key_file: Option<PathBuf>,
    /// Refuse a store that is older than this heartbeat
    #[arg(long, global = true, value_name = "HEARTBEAT")]
    pub expect: Option<Heartbeat>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a new random key to FILE, which must not exist
    Keygen { file: PathBuf },
    /// Set a key's value, creating the store if need be
    #[command(allow_negative_numbers = true)]
    Put { dir: PathBuf, key: OsString, value: OsString },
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
}
