//! The server on a Unix socket and on loopback, in this process.

mod access;
mod commands;
mod expiry;
mod harness;
mod limits;
mod proofs;
mod transactions;
