//! The calls that clients have made, in the order in which they began and ended.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use porcupine_rs::{Model, Operation, check_operations};

use super::model::{Call, Command, Key, Redis};
use crate::assertions::eventually;

/// The errors of a server that is failing, or has been deposed. A write that gets one may have happened.
const FAILURES: [&str; 5] = ["-FENCED", "-INDETERMINATE", "-UNAVAILABLE", "-IO", "-CLOSED"];

/// A history, which threads may share.
#[derive(Default)]
pub struct History {
    /// Rises at each call and each reply. No clock is involved.
    event_count: AtomicI64,
    operations: Mutex<Vec<Operation<Redis>>>,
}

/// What a history holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Reads that were answered.
    pub reads: usize,
    /// Writes that were acknowledged.
    pub writes: usize,
    /// Writes whose outcome is unknown.
    pub unknown: usize,
}

impl History {
    /// Records a call, which `send` makes. Returns the reply, unless the outcome is unknown.
    ///
    /// Any error but a failure counts as a reply, which the model will refuse.
    pub(super) fn record(
        &self,
        key: Key,
        command: Command,
        send: impl FnOnce() -> Option<String>,
    ) -> Option<String> {
        let call_time = self.event_count.fetch_add(1, SeqCst);
        let reply = send().filter(|reply| !FAILURES.iter().any(|kind| reply.starts_with(kind)));
        let return_time = match reply {
            Some(_) => self.event_count.fetch_add(1, SeqCst),
            None if command.is_read() => return None,
            // It may take effect at any later time. After all other calls is the same as never.
            None => i64::MAX,
        };

        let op = Call { key, command, reply: reply.clone() };
        let operation = Operation { client_id: None, call_time, return_time, op, metadata: None };
        self.operations.lock().unwrap().push(operation);
        reply
    }

    /// Counts the calls so far.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for Operation { op: call, .. } in self.operations.lock().unwrap().iter() {
            match call.reply {
                None => counts.unknown += 1,
                Some(_) if call.command.is_read() => counts.reads += 1,
                Some(_) => counts.writes += 1,
            }
        }
        counts
    }

    /// Waits until `count` more writes have been acknowledged.
    #[track_caller]
    pub fn wait_for_writes(&self, count: usize) {
        let goal = self.counts().writes + count;
        eventually(|| self.counts().writes >= goal);
    }

    /// Porcupine's verdict.
    pub fn is_linearizable(&self) -> bool {
        check_operations(&self.operations.lock().unwrap())
    }

    /// Panics with the calls of a key whose history is not linearizable.
    #[track_caller]
    pub fn assert_linearizable(&self) {
        let operations = self.operations.lock().unwrap();
        for of_key in Redis::partition_operations(&operations) {
            let line = |operation: &Operation<Redis>| {
                format!("{}..{} {:?}\n", operation.call_time, operation.return_time, operation.op)
            };
            let lines = || of_key.iter().map(line).collect::<String>();
            assert!(check_operations(&of_key), "this is not linearizable:\n{}", lines());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_linearizable(calls: &[(Command, &str)]) -> bool {
        let history = History::default();
        for (command, reply) in calls {
            history.record(Key(0), *command, || Some(reply.to_string()));
        }
        history.is_linearizable()
    }

    #[test]
    fn a_lost_or_repeated_write_is_caught() {
        use Command::{Increment, Pop, Push};
        assert!(is_linearizable(&[(Increment, ":1"), (Increment, ":2")]));
        assert!(!is_linearizable(&[(Increment, ":1"), (Increment, ":1")]));
        assert!(!is_linearizable(&[(Push(7), ":1"), (Pop, "7"), (Pop, "7")]));
    }

    #[test]
    fn a_write_with_an_unknown_outcome_happens_once_or_never() {
        use Command::{Get, Increment};
        let unknown = (Increment, "-INDETERMINATE");
        assert!(is_linearizable(&[unknown, (Get, "$-1")]));
        assert!(is_linearizable(&[unknown, (Get, "$-1"), (Get, "1")]));
        assert!(!is_linearizable(&[unknown, (Get, "1"), (Get, "$-1")]));
        assert!(!is_linearizable(&[unknown, (Get, "2")]));
    }
}
