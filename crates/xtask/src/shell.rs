//! Running programs, and installing them from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("xtask is in crates/")
}

pub fn tool_folder(name: &str) -> PathBuf {
    repository().join("target/tools").join(name)
}

/// `cargo` with the given words, at the top of the repository.
pub fn cargo(words: &str) -> Command {
    let mut command = Command::new("cargo");
    command.current_dir(repository()).args(words.split_whitespace());
    // `cargo run` sets these for us. ring's build script watches them, so passing them on would
    // rebuild everything that a plain `cargo` has built.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status =
        command.status().with_context(|| format!("cannot start {program}; is it installed?"))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Runs `install` on an empty folder, unless that has succeeded before.
pub fn install_once(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = tool_folder(name);
    let marker = folder.join(".installed");
    if !marker.exists() {
        eprintln!("installing {name} into {}", folder.display());
        if folder.exists() {
            std::fs::remove_dir_all(&folder)?;
        }
        install(&folder)?;
        std::fs::write(marker, "")?;
    }
    Ok(folder)
}

/// Installs conda-forge packages; `arguments` are micromamba's.
pub fn conda(name: &str, arguments: &[&str]) -> Result<PathBuf> {
    install_once(name, |folder| {
        let mut command = Command::new("micromamba");
        command.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
        run(command.arg(folder).args(arguments))
    })
}

/// The search path, with `folder` at its end.
pub fn path_with(folder: &Path) -> Result<std::ffi::OsString> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths(std::env::split_paths(&path).chain([folder.into()]))?)
}
