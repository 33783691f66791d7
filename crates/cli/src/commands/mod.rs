//! The commands. Each has a file or folder under its own name, with its arguments and its `run`.
//!
//! To add one:
//!
//! 1. Write its file, and name it below.
//! 2. In `dispatch.rs`, add a variant, whose doc comment is its help, and an arm to `Command::run`.
//!    If it takes `--keyspace`, add it to `takes_keyspace` too.
//! 3. Add a line to `examples.txt`. A test fails without one.

mod anchor;
mod appraisal;
mod attest;
mod backup;
mod changes;
mod compact;
mod compactor;
mod completions;
mod delete;
mod dispatch;
mod enrol;
mod evidence;
mod expire;
mod export;
mod get;
mod heartbeat;
mod host;
mod import;
mod init;
mod key;
mod keygen;
mod keyspace;
mod promote;
mod proof;
mod put;
mod reencrypt;
mod reset_time;
mod restore;
mod retain_changes;
mod salvage;
mod scan;
mod secrets;
mod serve;
mod stats;
mod ttl;
mod upgrade_format;
mod verify;
mod volume;

pub use dispatch::Command;
pub use serve::add_configured_options;
