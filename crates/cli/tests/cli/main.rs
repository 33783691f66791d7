//! Runs the real binary in a scratch folder.

mod cluster;
mod commands;
mod compaction;
mod daemons;
mod enclave;
mod export_tables;
mod formats;
mod import;
mod import_records;
mod json;
mod keys;
mod manual;
mod notary;
mod operations;
mod proofs;
mod redis;
mod refusals;
mod scratch;
mod serve;
mod services;
mod terminal;
mod value_files;
mod volume;

use scratch::Scratch;
