//! The real SGX image under emulation, beside `sealstone host`.

mod anchors;
mod expiry;
pub mod harness;
mod io;
mod keys;
mod operation;
mod restarts;
mod serving;
mod upgrades;
