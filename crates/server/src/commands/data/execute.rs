//! Runs data commands atomically: by a plain read, as one update, as one batch, or in a transaction.

use sealstone::{Db, Keyspace};

use super::command::DataCommand;
use super::context::{Abort, Access, Context};
use crate::resp::Replies;
use crate::state::{Connection, Modified, Server, Watch};

/// Adds what `write_header` writes and each command's reply, or else one reply that says why not.
#[inline]
pub(crate) fn execute_or_reply_error(
    connection: &mut Connection,
    commands: &[DataCommand],
    watches: &[Watch],
    write_header: impl Fn(&mut Replies),
) {
    let start = connection.replies.bytes.len();
    loop {
        write_header(&mut connection.replies);
        let Err(abort) = try_execute(connection, commands, watches) else { return };

        connection.replies.bytes.truncate(start);
        match abort {
            Abort::TooLarge if connection.raise_message_limit() => continue,
            Abort::TooLarge => connection.reply_too_large("reply"),
            Abort::WatchedKeyChanged => connection.replies.null_array(),
            Abort::Store(error) => connection.replies.failure(&error),
        }
        return;
    }
}

/// Runs `commands` as one commit, unless a watched key has changed. On an error it adds no reply.
#[inline]
pub(crate) fn try_execute(
    connection: &mut Connection,
    commands: &[DataCommand],
    watches: &[Watch],
) -> Result<(), Abort> {
    let server = connection.server;
    let max_reply_bytes = connection.max_message_bytes();
    let group = CommandGroup { server, commands, watches, max_reply_bytes };

    let Some(replica) = server.replica.get() else {
        let db = connection.setup.store.as_ref().map_err(Clone::clone)?;
        return group.run(db, &mut connection.replies);
    };
    // The replica must see the store's errors, so that it can catch up and try again.
    replica.read(|db| match group.run(db, &mut connection.replies) {
        Err(Abort::Store(error)) => Err(error),
        other => Ok(other),
    })?
}

/// Commands that take effect together or not at all.
struct CommandGroup<'a> {
    server: &'a Server,
    commands: &'a [DataCommand],
    watches: &'a [Watch],
    max_reply_bytes: usize,
}

impl CommandGroup<'_> {
    /// Adds a reply for each command, or none at all.
    fn run(&self, db: &Db, replies: &mut Replies) -> Result<(), Abort> {
        let start = replies.bytes.len();
        self.dispatch(db, replies).inspect_err(|_| replies.bytes.truncate(start))
    }

    fn dispatch(&self, db: &Db, replies: &mut Replies) -> Result<(), Abort> {
        if self.is_only_blind_puts() {
            return self.commit_batch(db, replies);
        }
        let modified = if self.is_single_call() {
            self.execute_in(db.default_keyspace(), replies)?
        } else {
            self.transact(db, replies)?
        };
        if !modified.is_empty() {
            self.server.watches.notify(|| modified);
        }
        Ok(())
    }

    /// Returns what the commands have written.
    fn transact(&self, db: &Db, replies: &mut Replies) -> Result<Vec<Modified>, Abort> {
        let start = replies.bytes.len();
        db.try_transact(|transaction| {
            // An attempt that has met a conflict leaves its replies behind.
            replies.bytes.truncate(start);
            self.execute_in(&transaction.keyspace(db.default_keyspace())?, replies)
        })
    }

    /// Whether it makes at most one call to the store, which is atomic by itself.
    fn is_single_call(&self) -> bool {
        let [command] = self.commands else { return false };
        self.watches.is_empty() && matches!(command.access(), Access::SingleRead | Access::Update)
    }

    fn is_only_blind_puts(&self) -> bool {
        self.watches.is_empty()
            && !self.commands.is_empty()
            && self.commands.iter().all(|command| command.access() == Access::BlindPut)
    }

    /// Returns what the commands have written.
    #[inline]
    fn execute_in(
        &self,
        keyspace: &Keyspace,
        replies: &mut Replies,
    ) -> Result<Vec<Modified>, Abort> {
        for watch in self.watches {
            if watch.has_changed(keyspace)? {
                return Err(Abort::WatchedKeyChanged);
            }
        }

        let mut context = Context {
            keyspace,
            cursors: &self.server.cursors,
            max_replies_len: replies.bytes.len() + self.max_reply_bytes,
            replies,
            modified: Vec::new(),
        };
        for command in self.commands {
            command.execute(&mut context)?;
        }
        Ok(context.modified)
    }

    /// Writes that read nothing cannot conflict, so they need no transaction.
    fn commit_batch(&self, db: &Db, replies: &mut Replies) -> Result<(), Abort> {
        let mut batch = db.batch();
        for command in self.commands {
            command.visit_blind_puts(|key, value| {
                batch.put(key, value);
            });
        }
        batch.commit()?;

        self.server.watches.notify(|| {
            let mut modified = Vec::new();
            for command in self.commands {
                command.visit_blind_puts(|key, _| modified.push(Modified::Key(key.clone())));
            }
            modified
        });
        for _ in self.commands {
            replies.status("OK");
        }
        Ok(())
    }
}
