//! `sealstone attest`: checks a server's evidence, and provisions an enclave for its owner.

mod command;
mod owner;
mod pin;
mod report;
mod tasks;

pub use command::{Options, run};
