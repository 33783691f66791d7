//! Runs the tests that need real servers. Each of them starts its own, on loopback.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, conda, run};

const PACKAGES: [(&str, &str); 2] = [("vault", "2.0.1"), ("etcd", "3.4.16")];

/// Those tests are ignored by default, and have `services` in their path.
pub fn test(filter: Option<&str>) -> Result<()> {
    let mut command = with_programs("test --workspace --tests --no-fail-fast -- --ignored", [])?;
    run(command.arg(filter.unwrap_or("services::")))
}

pub fn bench(arguments: &[String]) -> Result<()> {
    let words = "bench --package sealstone-benches --bench services --features services --";
    run(crate::enclave_test::with_enclaves(words)?.args(arguments))
}

/// `cargo`, set up so that what it runs finds the servers, and the programs in `more`.
pub fn with_programs(words: &str, more: impl IntoIterator<Item = PathBuf>) -> Result<Command> {
    let install = |(name, version)| {
        conda(&format!("{name}-{version}"), &[&format!("{name}={version}")])
            .map(|prefix| prefix.join("bin"))
    };
    let folders = PACKAGES.into_iter().map(install).collect::<Result<Vec<_>>>()?;
    let mut command = cargo(words);
    command.env("SEALSTONE_SERVICES", std::env::join_paths(folders.into_iter().chain(more))?);
    Ok(command)
}
