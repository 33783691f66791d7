//! The one thread that reads all connections, runs their requests and writes their replies.
//!
//! 1. `listener.rs` accepts a connection on the caller's thread, counts it and hands it over.
//! 2. `connection.rs` gives it *turns*. In each, it reads once and runs what has arrived whole.
//! 3. `run.rs` waits for sockets, gives a turn to each connection that has work, commits once for all of them,
//!    and then sends the replies.
//!
//! Until a client has logged in it gets 10 seconds, 16 requests and 8 KiB for each.

mod connection;
mod input;
mod listener;
mod run;
