//! `sealstone serve`: serves a store to Redis clients.
//!
//! A new option needs only a field in `options.rs`, which makes it a key of the configuration file too.

mod access;
mod admin;
mod certificates;
mod command;
mod config;
mod failover;
mod listeners;
mod options;
mod own_key;

pub use command::run;
pub use config::add_configured_options;
pub use options::Options;
