//! Running programs, and installing them from conda-forge.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("xtask is in crates/")
}

/// `cargo` in the root of the checkout. `arguments` is split at white space.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new("cargo");
    command.current_dir(repository()).args(arguments.split_whitespace());
    without_cargo_run_variables(&mut command);
    command
}

/// Hides the variables that `cargo run` has set for xtask. The build script of `ring` watches them,
/// so passing them on would rebuild everything that a plain `cargo` has built.
pub fn without_cargo_run_variables(command: &mut Command) -> &mut Command {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// What `cargo metadata` prints with these further arguments.
pub fn cargo_metadata(arguments: &str) -> Result<serde_json::Value> {
    let json = output(&mut cargo(&format!("metadata --format-version 1 {arguments}")))?;
    Ok(serde_json::from_str(&json)?)
}

/// Runs `command`, and fails unless it succeeds.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status =
        command.status().with_context(|| format!("cannot start {program}; is it installed?"))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}

/// Like [`run`], but returns the trimmed standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {errors}");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Has `install` create the folder `target/tools/NAME`, unless that has succeeded before.
pub fn install_once(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = repository().join("target/tools").join(name);
    let marker = folder.join(".installed");
    if marker.exists() {
        return Ok(folder);
    }

    eprintln!("installing {name} into {}", folder.display());
    remove_folder(&folder)?;
    install(&folder)?;
    fs::write(marker, "")?;
    Ok(folder)
}

/// Installs conda-forge packages once, and returns their prefix. `arguments` go to micromamba.
pub fn conda(name: &str, arguments: &[&str]) -> Result<PathBuf> {
    install_once(name, |folder| create_conda_prefix(folder, arguments))
}

/// Installs conda-forge packages into the new folder `prefix`.
pub fn create_conda_prefix(prefix: &Path, arguments: &[&str]) -> Result<()> {
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
    run(command.arg(prefix).args(arguments))
}

/// The value of `PATH`, with `folder` at its end.
pub fn path_with(folder: &Path) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(env::split_paths(&path).chain([folder.into()]))?)
}

/// The folder that holds `file`.
pub fn folder_of(file: &Path) -> PathBuf {
    file.parent().unwrap_or(repository()).into()
}

/// Removes `folder` with its contents, if it exists.
pub fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot remove {folder:?}"))?;
    }
    Ok(())
}
