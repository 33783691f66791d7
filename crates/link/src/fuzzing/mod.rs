//! The entries of the fuzz targets.

mod hostile_host;
mod parsers;

#[cfg(feature = "fuzzing")]
pub use {hostile_host::fuzz_hostile_host, parsers::fuzz_link};
