//! What Sealstone's tests share: a reference model, a disk that crashes, a host that tampers, and
//! real servers on loopback. Everything random in it follows from a seed.
//!
//! `docs/testing.md` says what each part checks.

pub mod allocations;
mod assertions;
pub mod child;
pub mod commit;
pub mod crash;
pub mod disk;
pub mod fakes;
pub mod features;
pub mod feed;
pub mod folder;
pub mod forger;
pub mod journal;
#[cfg(unix)]
pub mod linearizability;
pub mod model;
pub mod nonces;
pub mod offload;
mod proofs;
#[cfg(unix)]
pub mod resp;
pub mod script;
pub mod seeds;
#[cfg(unix)]
pub mod services;
mod stores;
pub mod tamper;
pub mod tamper_check;
pub mod tee;
pub mod transaction;

pub use self::assertions::{assert_refused, count_entries, eventually, refusal};
pub use self::model::{SEPARATE_EARLY, STRONGEST_COMPRESSION};
pub use self::stores::{key, tiny, with_random_layout};
