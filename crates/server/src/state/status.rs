//! What a server counts, and the alarm that it raises.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use sealstone::{Error, ErrorKind};

use crate::sync::locked;

pub(crate) const LOG_TARGET: &str = "sealstone::server";

/// A server's state, and its counts since it was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// Whether it follows another process's store.
    pub is_replica: bool,
    /// How old a replica's state may be.
    pub replica_lag: Option<Duration>,
    /// How long ago it was made.
    pub uptime: Duration,
    /// The connections that are open.
    pub connections: usize,
    /// Those that wait in a command such as `BLPOP`.
    pub blocked_clients: usize,
    /// What they hold of the memory budget.
    pub memory_bytes: usize,
    /// The connections that it has accepted.
    pub total_connections: u64,
    /// Those that it has refused, since it had too many.
    pub rejected_connections: u64,
    /// Those that it has closed, since they held too much memory.
    pub evicted_connections: u64,
    /// Wrong names and passwords.
    pub failed_logins: u64,
    /// How often its event loop has woken.
    pub rounds: u64,
    /// The requests that it has handled.
    pub commands: u64,
    /// The errors with which it has answered.
    pub error_replies: u64,
    /// The commits that it has made, each for any number of commands.
    pub commits: u64,
    /// Those that have failed.
    pub failed_commits: u64,
    /// How often it has met `Tampered`.
    pub tampered: u64,
    /// How often it has met `Rollback`.
    pub rollbacks: u64,
    /// How often it has met `Fenced`.
    pub fenced: u64,
    /// The first error of those three kinds, since the store was last replaced.
    pub alarm: Option<Error>,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// Returns the new count.
    #[inline]
    pub fn increment(&self) -> u64 {
        self.add(1)
    }

    #[inline]
    pub fn add(&self, count: u64) -> u64 {
        self.0.fetch_add(count, Relaxed) + count
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub blocked_clients: AtomicUsize,
    pub memory_bytes: AtomicUsize,
    pub total_connections: Counter,
    pub rejected_connections: Counter,
    pub evicted_connections: Counter,
    pub failed_logins: Counter,
    pub rounds: Counter,
    pub commands: Counter,
    pub error_replies: Counter,
    pub commits: Counter,
    pub failed_commits: Counter,
    pub tampered: Counter,
    pub rollbacks: Counter,
    pub fenced: Counter,
    pub alarm: Mutex<Option<Error>>,
}

impl Counters {
    pub fn report_rejection(&self) {
        let count = self.rejected_connections.increment();
        if count.is_power_of_two() {
            tracing::warn!(target: LOG_TARGET, count, "refused a connection, since there are too many");
        }
    }

    /// Each request may meet the same error. So after the first of a kind, only each doubling is logged.
    pub fn report(&self, error: &Error) {
        let counter = match error.kind() {
            ErrorKind::Tampered => &self.tampered,
            ErrorKind::Rollback => &self.rollbacks,
            ErrorKind::Fenced => &self.fenced,
            _ => return,
        };
        let count = counter.increment();
        let is_new_alarm = {
            let mut alarm = locked(&self.alarm);
            let was_clear = alarm.is_none();
            alarm.get_or_insert_with(|| error.clone());
            was_clear
        };
        if !is_new_alarm && !count.is_power_of_two() {
            return;
        }

        match error.kind() {
            ErrorKind::Tampered => {
                tracing::error!(target: LOG_TARGET, count, %error, "the store has been tampered with")
            }
            ErrorKind::Rollback => {
                tracing::error!(target: LOG_TARGET, count, %error, "the store has been rolled back")
            }
            _ => {
                tracing::error!(target: LOG_TARGET, count, %error, "another writer has fenced this one")
            }
        }
    }
}
