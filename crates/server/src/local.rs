//! Runs commands on a store in the caller's thread, for programs that fill a store before it is served.

use bytes::Bytes;
use sealstone::{Db, Error, ErrorKind, Result};

use crate::abort::{Abort, Outcome};
use crate::commands::{Context, Handler, TABLE};
use crate::data::Dataset;
use crate::resp::Replies;
use crate::state::{Cursors, Limits, Role, User};
use crate::store::{Source, View};

/// Runs the commands on keys, and `SELECT`, without a server. It must be the store's only writer.
///
/// It commits in groups of a few MiB. What it has not [committed](LocalClient::commit) is lost when it is dropped.
pub struct LocalClient {
    db: Db,
    data: Dataset,
    cursors: Cursors,
    user: User,
    database: u8,
}

impl LocalClient {
    /// It begins in database 0.
    pub fn new(db: &Db) -> Result<Self> {
        Ok(Self {
            db: db.clone(),
            data: Dataset::new(View::new(Source::Store(Ok(db.clone())))),
            cursors: Cursors::new(Limits::default().cursor_bytes)?,
            user: User::without_password(User::DEFAULT_NAME, Role::Writer),
            database: 0,
        })
    }

    /// Returns the reply in RESP2. An error reply becomes `InvalidInput`, and nothing is written then.
    pub fn call(&mut self, request: &[Bytes]) -> Result<Vec<u8>> {
        self.data.view.refresh();
        self.data.view.begin(usize::MAX);
        let outcome = self.run(request);
        if outcome.is_err() {
            self.data.roll_back();
        }
        self.data.view.keep();
        self.data.take_events(&mut Vec::new());

        if self.data.view.is_full() {
            self.commit()?;
        }
        outcome.map_err(|abort| match abort {
            Abort::Store(error) => error,
            Abort::Mistake(text) => Error::new(ErrorKind::InvalidInput, text),
            Abort::WritesPaused => unreachable!("only a server pauses writes"),
            Abort::StoreInDoubt => {
                Error::new(ErrorKind::Indeterminate, "an earlier commit has failed")
            }
            Abort::TooLarge | Abort::NeedsMemory | Abort::TooSlow => {
                Error::new(ErrorKind::InvalidInput, "the command needs too much memory")
            }
        })
    }

    /// Commits all that has been written.
    pub fn commit(&mut self) -> Result<()> {
        let outcome = self.data.view.begin_commit().commit(&self.db);
        match outcome {
            Ok(()) => self.data.view.end_commit(),
            Err(_) => self.data.view.discard_uncommitted_writes(),
        }
        outcome
    }

    fn run(&mut self, request: &[Bytes]) -> Outcome<Vec<u8>> {
        const NEEDS_SERVER: Abort = Abort::mistake("ERR this needs a server");
        if request.is_empty() {
            return Err(NEEDS_SERVER);
        }
        let command = TABLE.find(request)?;
        let Handler::Data(run) = command.handler else { return Err(NEEDS_SERVER) };

        let mut replies = Replies::default();
        replies.limit.max_len = Limits::default().message_bytes;
        let mut context = Context::new(
            &mut self.data,
            &mut replies,
            &self.cursors,
            &self.user,
            self.database,
            command.name,
        );
        run(&mut context, command.arguments(request))?;
        self.database = context.database;
        Ok(replies.bytes)
    }
}
