//! The server as a client sees it, over a socket.

mod access;
mod blocking;
mod collections;
mod commands;
mod crashes;
mod durability;
mod expiry;
mod harness;
mod large_collections;
mod limits;
mod memory;
mod proofs;
mod pubsub;
mod scripts;
mod tampering;
mod transactions;
mod users;
mod workload;
