//! Runs the clients' requests one at a time, and commits their writes in groups. Nothing here does I/O on a
//! socket.
//!
//! # The life of a request
//!
//! 1. **Run** (`run.rs`). It is found in the table, permitted, and queued or run. A command, a transaction or a
//!    script runs whole or is undone. Its writes join the open write set, and its reply joins the client's output.
//! 2. **Effects** (`effects.rs`). Its writes break watches, its messages reach subscribers, and the clients that
//!    were blocked on its keys run.
//! 3. **Commit** (`commit.rs`). When the event loop has no more to run, all open writes become one batch.
//!
//! # What may be sent when
//!
//! A reply that rests on a write that is not yet committed is *held*, and so is all that follows it on its
//! connection. The same goes for a message, and for the reply that wakes a blocked client. So no client learns
//! of a write before that is as durable as the store was told. If the commit fails, each held reply becomes the
//! error, and each held message is dropped. Replies that rest only on committed data go out at once.
//!
//! # What leaves the event loop
//!
//! A commit that waits for the anchor has a thread, so that reads go on meanwhile. A read that turns out to be
//! long is run again on a snapshot by a worker (`jobs.rs`), and so is any command that waits for a service.
//!
//! The loop never waits for either. When the open writes are full, or a long read needs them all committed,
//! writes are *paused*: a command that writes is undone, and its client waits while the others go on.

mod commit;
mod effects;
mod executor;
mod jobs;
mod run;
mod upkeep;
mod workers;

pub(crate) use executor::Executor;
