//! Stands in for `embedded_runner.rs` in a build that lacks Fortanix's runner.

use std::path::Path;

use sealstone_link::Host;

use crate::failure::Failure;

pub fn run(_: &Path, _: &Host) -> Result<(), Failure> {
    Err(Failure::bad_input(
        "this build cannot run an image itself; build it with --features sgx-runner on x86-64 Linux, or pass \
         -- ftxsgx-runner IMAGE",
    ))
}
