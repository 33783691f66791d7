//! Fortanix's tools, and the emulating runner that is built on its crates.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, conda, install_once, path_with, repository, run};

const RUNNER_MANIFEST: &str = "--manifest-path tee-sim/runner/Cargo.toml";

/// `sgxs-sign`, or one of the programs whose names begin with `ftxsgx`.
pub fn tool(name: &str) -> Result<PathBuf> {
    let prefix = match name {
        "sgxs-sign" => install("sgxs-tools", "0.10.0", &["--bin", "sgxs-sign"])?,
        _ => install("fortanix-sgx-tools", "0.6.4", &[])?,
    };
    Ok(prefix.join("bin").join(name))
}

fn install(package: &str, version: &str, options: &[&str]) -> Result<PathBuf> {
    install_once(&format!("{package}-{version}"), |folder| {
        let mut command = with_native_libraries("install --locked --debug")?;
        command.args(["--version", version, package]).args(options).arg("--root").arg(folder);
        run(command.env("CARGO_PROFILE_DEV_DEBUG", "false"))
    })
}

/// Builds the emulating runner, and returns its path.
pub fn runner() -> Result<PathBuf> {
    run(&mut runner_cargo("build --locked")?)?;
    Ok(repository().join("target/runner/debug/sealstone-sgx-runner"))
}

/// Builds the library that stands in for the SGX driver, and returns its path.
pub fn driver() -> Result<PathBuf> {
    Ok(runner()?.with_file_name("libsealstone_sgx_driver.so"))
}

/// Runs clippy and the tests on the runner, which is outside the workspace.
pub fn check_runner() -> Result<()> {
    run(runner_cargo("clippy --locked --all-targets")?.args(["--", "-D", "warnings"]))?;
    run(&mut runner_cargo("test --locked")?)
}

/// Installs `protoc` and OpenSSL, which Fortanix's crates need, and returns their prefix.
pub fn native_libraries() -> Result<PathBuf> {
    conda("protobuf-openssl-3", &["libprotobuf", "openssl=3"])
}

fn runner_cargo(arguments: &str) -> Result<Command> {
    let mut command = with_native_libraries(&format!("{arguments} {RUNNER_MANIFEST}"))?;
    command.env("CARGO_TARGET_DIR", repository().join("target/runner"));
    Ok(command)
}

fn with_native_libraries(arguments: &str) -> Result<Command> {
    let prefix = native_libraries()?;
    let mut command = cargo(arguments);
    command.env("PATH", path_with(&prefix.join("bin"))?).env("OPENSSL_DIR", &prefix);
    let search_path = format!("-Clink-arg=-Wl,-rpath,{}", prefix.join("lib").display());
    command.env("CARGO_ENCODED_RUSTFLAGS", search_path);
    Ok(command)
}
