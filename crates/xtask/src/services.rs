//! Runs the tests and benchmarks that need real servers. Each starts its own, on loopback.

use anyhow::Result;

use crate::applications::applications;
use crate::programs::{cargo_with_servers, disk_tools, redis};
use crate::shell::{conda, path_with, run};
use crate::swtpm::tpm_tools;
use crate::test_images::cargo_with_images;

/// Runs the ignored tests that match `filter`, or else all that have `services::` in their path.
pub fn test(filter: Option<&str>) -> Result<()> {
    let arguments = "test --workspace --tests --no-fail-fast -- --ignored";
    // Redis comes before the system's folders, which may have another version of it.
    let tools = [redis()?, applications()?, tpm_tools()?].into_iter().chain(disk_tools()?);
    let mut command = cargo_with_servers(arguments, tools)?;
    command.env("PATH", path_with(&conda("openssl-3", &["openssl=3"])?.join("bin"))?);
    run(command.arg(filter.unwrap_or("services::")))
}

/// Runs the measurements in `names`, or all of them if it is empty.
pub fn bench(names: &[String]) -> Result<()> {
    let arguments = "bench --package sealstone-benches --bench services --features services --";
    let needs_enclave = names.is_empty() || names.iter().any(|name| name == "enclave");
    let mut command = if needs_enclave {
        cargo_with_images(arguments)?
    } else {
        cargo_with_servers(arguments, [redis()?])?
    };
    run(command.args(names))
}
