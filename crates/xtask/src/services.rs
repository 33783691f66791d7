//! Runs the tests that need real servers. Each of them starts its own, on loopback.

use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, conda, run};

const PACKAGES: [(&str, &str); 2] = [("vault", "2.0.1"), ("etcd", "3.4.16")];

/// Those tests are ignored by default, and have `services` in their path.
pub fn test(filter: Option<&str>) -> Result<()> {
    let mut command = with_servers("test --workspace --tests --no-fail-fast -- --ignored")?;
    run(command.arg(filter.unwrap_or("services::")))
}

pub fn bench(arguments: &[String]) -> Result<()> {
    run(with_servers("bench --package sealstone-benches --bench services --features services --")?
        .args(arguments))
}

fn with_servers(words: &str) -> Result<Command> {
    let install = |(name, version)| {
        conda(&format!("{name}-{version}"), &[&format!("{name}={version}")])
            .map(|prefix| prefix.join("bin"))
    };
    let folders = PACKAGES.into_iter().map(install).collect::<Result<Vec<_>>>()?;
    let mut command = cargo(words);
    command.env("SEALSTONE_SERVICES", std::env::join_paths(folders)?);
    Ok(command)
}
