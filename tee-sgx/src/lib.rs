//! Intel SGX for Sealstone, on the Fortanix EDP. Use it as `sealstone::tee::sgx`; only what that shows is API.
//!
//! Inside an enclave, [`Sgx`] seals and attests, and [`HostLink`] reaches files. Outside, `sealstone host`
//! serves that link and `SgxVerifier` checks quotes. Building for the enclave needs a nightly compiler, or
//! `RUSTC_BOOTSTRAP=sealstone_sgx`: the standard library's access to host memory is unstable.
//!
//! It has run under emulation and against a recorded quote, and never on the hardware.

#![cfg_attr(target_env = "sgx", feature(sgx_platform))]

#[cfg(all(unix, not(target_env = "sgx")))]
#[doc(hidden)]
pub mod aesm;
mod cpu;
#[cfg(target_env = "sgx")]
mod enclave_io;
mod quote;
mod tee;
#[cfg(not(target_env = "sgx"))]
mod verifier;

#[cfg(unix)]
#[doc(hidden)]
pub use aesm::Aesm;
#[cfg(unix)]
#[doc(hidden)]
pub use sealstone_link::Host;
pub use sealstone_link::{HostLink, Quoter, Token};
pub use tee::{SealBy, Sgx};
#[cfg(not(target_env = "sgx"))]
pub use verifier::SgxVerifier;
