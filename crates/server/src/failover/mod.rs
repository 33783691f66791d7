//! Several servers share a store and its anchor. One is the writer, and the others are standbys that serve reads.
//!
//! # Safety
//!
//! It rests on the anchor alone, and on no clock. A takeover is a writable open, which claims the anchor and so
//! fences the previous writer. A writer answers a write only once that is anchored, and a read only once the anchor
//! has confirmed its claim. So a takeover at any moment loses no acknowledged write, and allows no stale read.
//!
//! A standby's reads may be stale. So a writer that steps down closes its connections, and a connection that has
//! reached the writer never reaches a standby.
//!
//! # Liveness
//!
//! The writer commits a *pulse* at each step (`pulse.rs`), which shows that it reaches both the storage and the
//! anchor. A standby reads the anchor at each step, and takes over once that has stood still for the timeout
//! (`detector.rs`). Its claim holds only if the anchor still has not changed (`claim.rs`). So of several
//! standbys one wins, and none deposes a writer that has come back.
//!
//! A takeover claims the anchor, and then fences the storage. One that stalls in between may lose the anchor. On a
//! shared disk it then yields (`shared_disk.rs`). In a bucket it still fences the winner, which finds that its own
//! claim holds, and opens the store again.

mod claim;
mod detector;
mod member;
mod pulse;
mod shared_disk;
mod site;

pub use member::Failover;
pub use site::{Environment, Site};
