//! Runs the real binary in a scratch folder.

mod changes;
mod cluster;
mod commands;
mod compaction;
mod daemons;
mod enclave;
mod erasure;
mod expiry;
mod export_tables;
mod following;
mod formats;
mod import;
mod import_deadlines;
mod import_records;
mod json;
mod keys;
mod manual;
mod notary;
mod operations;
mod proofs;
mod redis;
mod refusals;
mod scan;
mod scratch;
mod serve;
mod services;
mod terminal;
mod value_files;
mod volume;

use scratch::Scratch;
