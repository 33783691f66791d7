//! The signals that ask a server to close its store and end, or to reload.

use std::io::{self, IsTerminal};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::failure::Failure;

/// While this lives, an interrupt, a hangup or a request to terminate does not end the process.
pub struct ShutdownSignals(Signals);

impl ShutdownSignals {
    pub fn catch() -> Result<Self, Failure> {
        let mut signals = vec![SIGINT, SIGTERM];
        // A handler would undo what `nohup` has done.
        if !ignores_hangups() {
            signals.push(SIGHUP);
        }
        catch(&signals).map(Self)
    }

    /// For a process that has another use for hangups.
    pub fn catch_all_but_hangups() -> Result<Self, Failure> {
        catch(&[SIGINT, SIGTERM]).map(Self)
    }

    /// Returns once one of the signals has arrived.
    pub fn wait(&mut self) {
        self.0.forever().next();
    }
}

/// While this lives, a hangup does not end the process.
pub struct Hangups(Signals);

impl Hangups {
    pub fn catch() -> Result<Self, Failure> {
        catch(&[SIGHUP]).map(Self)
    }

    /// Whether one has arrived since the last call.
    pub fn take(&mut self) -> bool {
        self.0.pending().count() > 0
    }
}

fn catch(signals: &[i32]) -> Result<Signals, Failure> {
    Signals::new(signals).map_err(|cause| Failure::io("catch signals", &cause))
}

/// Whether the process was started with SIGHUP ignored. Asking `sigaction` would take unsafe code.
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    match mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
        Some(mask) => mask & (1 << (SIGHUP - 1)) != 0,
        // There is no /proc. But `nohup` never leaves standard error on a terminal.
        None => !io::stderr().is_terminal(),
    }
}
