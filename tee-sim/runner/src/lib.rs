//! Runs an unmodified SGX enclave in ordinary memory, with the SGX instructions emulated.
//!
//! It models no isolation, paging or signature check, and its timings are not SGX's. The program of this
//! package is a runner that uses it. The library in `driver/` lends it to any other.

mod counts;
mod cpu;
mod forbidden;
mod machine;
mod pages;
mod quoting;
mod traps;

pub use counts::usercalls;
pub use machine::Machine;
pub use pages::{PAGE_BYTES, Pages};
