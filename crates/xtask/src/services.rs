//! Runs the tests and benchmarks that need real servers. Each starts its own, on loopback.

use anyhow::Result;
use clap::Args;

use crate::applications::applications;
use crate::programs::{cargo_with_servers, disk_tools, redis};
use crate::shell::{conda, path_with, run};
use crate::swtpm::tpm_tools;
use crate::test_images::cargo_with_benchmark_images;

#[derive(Args)]
pub struct BenchOptions {
    /// Only the measurements with these names
    names: Vec<String>,
    /// Print a line of JSON for each workload of `enclave`
    #[arg(long)]
    json: bool,
    /// How much `enclave` stores
    #[arg(long, default_value_t = 2048, value_parser = clap::value_parser!(u64).range(1..=65536))]
    mib: u64,
}

/// Runs the ignored tests that match `filter`, or else all that have `services::` in their path.
pub fn test(filter: Option<&str>) -> Result<()> {
    let arguments = "test --workspace --tests --no-fail-fast -- --ignored";
    // Redis comes before the system's folders, which may have another version of it.
    let tools = [redis()?, applications()?, tpm_tools()?].into_iter().chain(disk_tools()?);
    let mut command = cargo_with_servers(arguments, tools)?;
    command.env("PATH", path_with(&conda("openssl-3", &["openssl=3"])?.join("bin"))?);
    run(command.arg(filter.unwrap_or("services::")))
}

impl BenchOptions {
    pub fn run(&self) -> Result<()> {
        let arguments = "bench --package sealstone-benches --bench services --features services --";
        let needs_enclave =
            self.names.is_empty() || self.names.iter().any(|name| name.starts_with("enclave"));
        let mut command = if needs_enclave {
            cargo_with_benchmark_images(arguments)?
        } else {
            cargo_with_servers(arguments, [redis()?])?
        };
        command.arg(format!("--mib={}", self.mib)).args(self.json.then_some("--json"));
        run(command.args(&self.names))
    }
}
