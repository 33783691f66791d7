//! `sealstone host`: the untrusted process beside an enclave. It serves the enclave a directory, and
//! relays its clients' connections. `sgx` and `nitro` add what each of those needs.

mod clients;
mod command;
#[cfg_attr(
    not(all(feature = "sgx-runner", target_os = "linux", target_arch = "x86_64")),
    path = "no_embedded_runner.rs"
)]
mod embedded_runner;
mod nitro;
mod relay;
mod sgx;

pub use command::{Options, run};
