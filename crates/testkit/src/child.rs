//! Runs a test again in a process of its own, which can be limited, counted or killed.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const FOLDER: &str = "SEALSTONE_CHILD_FOLDER";

/// In a child, the folder that its parent gave it.
pub fn folder() -> Option<PathBuf> {
    env::var_os(FOLDER).map(PathBuf::from)
}

/// The command that runs the test called `name` alone, on its process's main thread.
pub fn command(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", name, "--test-threads=1", "--nocapture", "--quiet"]);
    command.env(FOLDER, folder);
    command
}

/// Runs `test`, the body of the test called `name`, in a child with an empty folder.
pub fn isolate(name: &str, variables: &[(&str, &str)], test: impl FnOnce(&Path)) {
    if let Some(folder) = folder() {
        return test(&folder);
    }
    let folder = tempfile::tempdir().unwrap();
    let output = command(name, folder.path()).envs(variables.iter().copied()).output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains(" 1 passed"), "{out}{err}");
}
