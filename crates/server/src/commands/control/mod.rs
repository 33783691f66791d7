//! The commands that need more than keys: the client, the other clients, or the server. Each family has a file.

pub(super) mod attestation;
pub(super) mod client;
pub(super) mod config;
pub(super) mod connection;
pub(super) mod info;
pub(super) mod introspection;
pub(super) mod proofs;
pub(super) mod pubsub;
#[cfg_attr(target_env = "sgx", path = "no_scripts.rs")]
pub(super) mod scripts;
pub(super) mod store;
pub(super) mod transactions;
