//! Running data commands, alone or as one commit.

mod cursors;
mod execute;
mod glob;
mod watches;

use std::sync::Mutex;

use sealstone::{Db, Error, ErrorKind};

use self::cursors::Cursors;
use self::execute::Execution;
pub(crate) use self::watches::Watched;
use self::watches::{Touched, Watches};
use crate::command::Data;
use crate::locked;
use crate::resp::Replies;

/// Plain writes never wait for a transaction, so one can lose to them again and again.
const MAX_ATTEMPTS: usize = 100;

/// What the connections share beside the store.
pub(crate) struct Shared {
    pub watches: Watches,
    cursors: Cursors,
    /// Held by a transaction that has met a conflict, so that rivals for one key take turns.
    contended: Mutex<()>,
}

/// Why commands have given no replies.
pub(crate) enum Stop {
    Store(Error),
    /// The replies are over their limit. Nothing was written.
    TooLarge,
    /// A watched key has changed. Nothing was written.
    Changed,
}

/// Commands that take effect together or not at all.
pub(crate) struct Unit<'a> {
    pub commands: &'a [Data],
    pub watched: &'a [Watched],
    pub max_reply_bytes: usize,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

impl Shared {
    pub fn new(cursor_bytes: usize) -> sealstone::Result<Self> {
        Ok(Self {
            watches: Watches::default(),
            cursors: Cursors::new(cursor_bytes)?,
            contended: Mutex::default(),
        })
    }

    /// Adds a reply for each command, or none at all.
    pub fn run(&self, db: &Db, unit: &Unit, replies: &mut Replies) -> Result<(), Stop> {
        let (start, mut turn, mut attempts) = (replies.bytes.len(), None, 0);
        loop {
            let outcome = self.attempt(db, unit, replies);
            if outcome.is_err() {
                replies.bytes.truncate(start);
            }
            attempts += 1;
            match outcome {
                Err(Stop::Store(error))
                    if error.kind() == ErrorKind::Conflict && attempts < MAX_ATTEMPTS =>
                {
                    turn.get_or_insert_with(|| locked(&self.contended));
                }
                outcome => return outcome,
            }
        }
    }

    fn attempt(&self, db: &Db, unit: &Unit, replies: &mut Replies) -> Result<(), Stop> {
        let Unit { commands, watched, max_reply_bytes } = *unit;
        let (end, mut touched) = (replies.bytes.len() + max_reply_bytes, Vec::new());
        let mut execute = |keyspace: &_, touched: &mut _| {
            let mut execution =
                Execution { keyspace, replies, end, touched, cursors: &self.cursors };
            watched.iter().try_for_each(|watched| watched.check(keyspace))?;
            commands.iter().try_for_each(|command| execution.run(command))
        };
        let is_blind = |command: &Data| {
            matches!(
                command,
                Data::Set { must_exist: None, returns_old: false, .. } | Data::MSet(_)
            )
        };
        match commands {
            [Data::Get(_) | Data::StrLen(_) | Data::Echo(_) | Data::Status(_)]
                if watched.is_empty() =>
            {
                execute(db.default_keyspace(), &mut touched)
            }
            [_, ..] if watched.is_empty() && commands.iter().all(is_blind) => {
                self.set_all(db, commands, replies)
            }
            _ => {
                let transaction = db.transaction();
                execute(&transaction.keyspace(db.default_keyspace())?, &mut touched)?;
                transaction.commit()?;
                self.watches.notify(|| touched);
                Ok(())
            }
        }
    }

    /// Writes that read nothing need no transaction.
    fn set_all(&self, db: &Db, commands: &[Data], replies: &mut Replies) -> Result<(), Stop> {
        let entries = commands.iter().flat_map(|command| {
            let (single, pairs) = match command {
                Data::Set { key, value, .. } => (Some((key, value)), &[][..]),
                Data::MSet(pairs) => (None, &pairs[..]),
                _ => unreachable!("the command is blind"),
            };
            single.into_iter().chain(pairs.chunks(2).map(|pair| (&pair[0], &pair[1])))
        });
        let mut batch = db.batch();
        entries.clone().fold(&mut batch, |batch, (key, value)| batch.put(key, value)).commit()?;
        self.watches.notify(|| entries.map(|(key, _)| Touched::Key(key.clone())).collect());
        commands.iter().for_each(|_| replies.status("OK"));
        Ok(())
    }
}
