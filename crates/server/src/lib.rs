//! Serves a Sealstone store to Redis clients, in RESP2 and RESP3. The `sealstone` command and the enclave both
//! run this. Its protocol is stable, and its Rust interface is no API. It uses only the engine's public API.
//!
//! One thread runs all commands, one at a time, and commits their writes in groups. No reply is sent before
//! the commits that it rests on have returned. Start at `execution` to see how.
//!
//! Each module imports only from the rows below its own:
//!
//! | Module | Job |
//! |---|---|
//! | `monitoring` | The health check and the metrics |
//! | `failover` | Makes a server the writer or a standby, among several that share a store |
//! | `event_loop`, `local`, `client` | Reads and writes the connections; commands without a server; the client that checks evidence |
//! | `execution` | Runs requests, commits their writes, and holds back what must wait for that |
//! | `commands` | The table of commands, and one file for each family. New commands go here |
//! | `shared`, `clients` | What the event loop remembers: replies, watches, subscriptions, blocked clients and memory |
//! | `state` | The handle that other threads use, with its settings, users, limits and counters |
//! | `data` | Redis's keys and types, laid out in keyspaces |
//! | `store` | A snapshot of the store, under the writes that are not committed yet |
//! | `resp`, `network`, `provision`, `glob` | The wire format; sockets and TLS; the owner's request; patterns |

mod abort;
mod client;
mod clients;
mod commands;
mod data;
mod event_loop;
mod execution;
pub mod failover;
#[cfg(any(test, feature = "fuzzing"))]
mod fuzzing;
mod glob;
mod local;
pub mod monitoring;
mod network;
pub mod provision;
mod resp;
mod shared;
mod state;
mod store;
mod sync;

pub use client::{Attested, Served};
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use fuzzing::fuzz;
pub use local::LocalClient;
pub use network::descriptors::DescriptorBudget;
pub use network::tls::Tls;
pub use state::{Limits, Owner, Role, Server, Setup, Status, User};
