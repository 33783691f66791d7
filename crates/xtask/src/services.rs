//! Runs the tests that need real servers. Each of them starts its own, on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::enclave_test::with_enclaves;
use crate::shell::{cargo, conda, output, run};

const PACKAGES: [(&str, &str); 3] =
    [("vault", "2.0.1"), ("etcd", "3.4.16"), ("minio-server", "2025.01.20.14.49.07")];

/// Those tests are ignored by default, and have `services` in their path.
pub fn test(filter: Option<&str>) -> Result<()> {
    let mut command =
        with_programs("test --workspace --tests --no-fail-fast -- --ignored", disk_tools()?)?;
    run(command.arg(filter.unwrap_or("services::")))
}

/// The folders of Debian's NBD clients and file system tools, which conda-forge lacks.
fn disk_tools() -> Result<[PathBuf; 2]> {
    if !["/usr/bin/qemu-img", "/usr/sbin/mkfs.ext4"].iter().all(|path| Path::new(path).exists()) {
        let sudo = if output(Command::new("id").arg("-u"))? == "0" { "" } else { "sudo" };
        let install = "apt-get install --quiet --yes --no-install-recommends qemu-utils e2fsprogs";
        run(Command::new("sh")
            .arg("-c")
            .arg(format!("{sudo} apt-get update --quiet && {sudo} {install}")))?;
    }
    Ok(["/usr/bin", "/usr/sbin"].map(PathBuf::from))
}

pub fn bench(names: &[String]) -> Result<()> {
    let words = "bench --package sealstone-benches --bench services --features services --";
    let needs_enclave = names.is_empty() || names.iter().any(|name| name == "enclave");
    let mut command =
        if needs_enclave { with_enclaves(words)? } else { with_programs(words, [redis()?])? };
    run(command.args(names))
}

/// The folder of Redis's programs, and of a Python that has its client.
pub fn redis() -> Result<PathBuf> {
    Ok(conda("redis-8", &["redis-server=8", "redis-py=7"])?.join("bin"))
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
