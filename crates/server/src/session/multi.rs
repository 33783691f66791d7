//! `MULTI`, `EXEC`, `DISCARD` and `WATCH`.

use bytes::Bytes;

use super::Session;
use crate::command::{Command, Data};
use crate::data::Watched;

/// What a watch or a queued command takes in memory beside its request.
const ITEM_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct Multi {
    queue: Option<Vec<Data>>,
    /// Whether a command was refused since `MULTI`.
    is_spoilt: bool,
    watched: Vec<Watched>,
    pub bytes: usize,
}

impl Multi {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.queue.is_some()
    }

    pub fn spoil(&mut self) {
        self.is_spoilt = self.is_open();
    }
}

impl Session<'_> {
    /// Handles `command` if it is about a transaction or comes inside one, and otherwise returns it.
    pub(super) fn transact(&mut self, command: Command, bytes: usize) -> Option<Command> {
        let (multi, replies) = (&mut self.multi, &mut self.replies);
        let mut enqueue = |queue: &mut Vec<Data>, data| {
            queue.push(data);
            multi.bytes += bytes + ITEM_BYTES;
            replies.status("QUEUED");
        };
        match (command, &mut multi.queue) {
            (Command::Data(data), Some(queue)) => enqueue(queue, data),
            (Command::Unwatch, Some(queue)) => enqueue(queue, Data::Status("OK")),
            (Command::Multi, Some(_)) => replies.error("ERR MULTI calls can not be nested"),
            (Command::Watch(_), Some(_)) => replies.error("ERR WATCH inside MULTI is not allowed"),
            (Command::Exec, Some(_)) => self.exec(),
            (Command::Discard, Some(_)) | (Command::Unwatch, None) => {
                *multi = Multi::default();
                replies.status("OK");
            }
            (_, Some(_)) => {
                multi.is_spoilt = true;
                replies.error("ERR this command is not allowed inside MULTI");
            }
            (Command::Multi, queue @ None) => {
                *queue = Some(Vec::new());
                replies.status("OK");
            }
            (Command::Exec, None) => replies.error("ERR EXEC without MULTI"),
            (Command::Discard, None) => replies.error("ERR DISCARD without MULTI"),
            (Command::Watch(keys), None) => self.watch(&keys, bytes),
            (other, None) => return Some(other),
        }
        None
    }

    fn watch(&mut self, keys: &[Bytes], bytes: usize) {
        let watches = &self.server.data.watches;
        let watch = |key: &Bytes| watches.watch(&self.db()?, key);
        match keys.iter().map(watch).collect::<Result<Vec<_>, _>>() {
            Ok(watched) => {
                self.multi.bytes += bytes + ITEM_BYTES * watched.len();
                self.multi.watched.extend(watched);
                self.replies.status("OK");
            }
            Err(error) => self.replies.failure(&error),
        }
    }

    fn exec(&mut self) {
        let Multi { queue, is_spoilt, watched, .. } = std::mem::take(&mut self.multi);
        match queue.filter(|_| !is_spoilt) {
            Some(queue) => self.run_alone(&queue, &watched, |replies| replies.array(queue.len())),
            None => {
                self.replies.error("EXECABORT Transaction discarded because of previous errors.")
            }
        }
    }
}
