//! A server process that a test starts, watches and ends.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::assertions::eventually;

/// A server, which is killed when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with its output in `folder`, and waits until `is_ready`.
    pub fn start(command: &mut Command, folder: &Path, mut is_ready: impl FnMut() -> bool) -> Self {
        Self::start_watching(command, folder, |_| is_ready())
    }

    /// Starts `command`, and waits for a line that holds `words`. Returns the rest of that line too.
    pub fn until_it_says(command: &mut Command, folder: &Path, words: &str) -> (Self, String) {
        let rest = |process: &Self| {
            let log = process.log();
            let (_, after_words) = log.split_once(words)?;
            let (rest, _) = after_words.split_once('\n')?;
            Some(rest.to_owned())
        };
        let process = Self::start_watching(command, folder, |process| rest(process).is_some());
        let rest = rest(&process).unwrap();
        (process, rest)
    }

    fn start_watching(
        command: &mut Command,
        folder: &Path,
        mut is_ready: impl FnMut(&Self) -> bool,
    ) -> Self {
        let (file, log) =
            tempfile::Builder::new().suffix(".log").tempfile_in(folder).unwrap().keep().unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let mut process = Self { child: command.spawn().unwrap(), log };
        eventually(|| {
            assert!(process.is_running(), "the server ended: {}", process.log());
            is_ready(&process)
        });
        process
    }

    /// What it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into()
    }

    /// Whether it has not ended.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Ends it with `SIGKILL`, and waits for that.
    pub fn kill(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }

    /// Stops it with `SIGSTOP`. It keeps its locks and connections.
    pub fn freeze(&self) {
        kill_process(Pid::from_child(&self.child), Signal::STOP).unwrap();
    }

    /// Lets it go on after [`Process::freeze`].
    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    /// Asks it to end, and waits for that.
    pub fn terminate(self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.wait()
    }

    /// Waits for it to end.
    pub fn wait(mut self) -> ExitStatus {
        eventually(|| !self.is_running());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
