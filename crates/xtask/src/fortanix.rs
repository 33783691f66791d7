//! Fortanix's tools, and the emulating runner that is built on its crates.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, conda, install_once, path_with, repository, run};

const RUNNER_MANIFEST: &str = "--manifest-path tee-sim/runner/Cargo.toml";

/// `sgxs-sign`, or one of the programs whose names begin with `ftxsgx`.
pub fn tool(name: &str) -> Result<PathBuf> {
    let (package, version, only) = match name {
        "sgxs-sign" => ("sgxs-tools", "0.10.0", "--bin sgxs-sign"),
        _ => ("fortanix-sgx-tools", "0.6.4", ""),
    };
    let installed = install_once(&format!("{package}-{version}"), |folder| {
        let words = format!("install --locked --debug --version {version} {package} {only} --root");
        run(with_native_libraries(&words)?.env("CARGO_PROFILE_DEV_DEBUG", "false").arg(folder))
    });
    Ok(installed?.join("bin").join(name))
}

/// The emulating runner, which is built if need be.
pub fn runner() -> Result<PathBuf> {
    run(&mut runner_cargo("build --locked")?)?;
    Ok(repository().join("target/runner/debug/sealstone-sgx-runner"))
}

/// Runs rustfmt, clippy and the tests on the runner, which is outside the workspace.
pub fn check_runner() -> Result<()> {
    run(&mut runner_cargo("fmt --check")?)?;
    run(runner_cargo("clippy --locked --all-targets")?.args(["--", "-D", "warnings"]))?;
    run(&mut runner_cargo("test --locked")?)
}

/// Fortanix's crates need `protoc` and OpenSSL.
pub fn native_libraries() -> Result<PathBuf> {
    conda("protobuf-openssl-3", &["libprotobuf", "openssl=3"])
}

fn runner_cargo(words: &str) -> Result<Command> {
    let mut command = with_native_libraries(&format!("{words} {RUNNER_MANIFEST}"))?;
    command.env("CARGO_TARGET_DIR", repository().join("target/runner"));
    Ok(command)
}

fn with_native_libraries(words: &str) -> Result<Command> {
    let (prefix, mut command) = (native_libraries()?, cargo(words));
    command.env("PATH", path_with(&prefix.join("bin"))?).env("OPENSSL_DIR", &prefix);
    let search_path = format!("-Clink-arg=-Wl,-rpath,{}", prefix.join("lib").display());
    command.env("CARGO_ENCODED_RUSTFLAGS", search_path);
    Ok(command)
}
