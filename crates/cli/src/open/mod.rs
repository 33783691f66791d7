//! From the global options to an open store: where it is, its key, its anchor and its data keys.
//!
//! Most commands need only [`StoreOptions::with_store`]. The options that several commands share
//! are here too.

pub mod anchors;
mod clock;
mod credentials;
mod expiry;
mod key_material;
mod location;
mod new_keys;
mod offloading;
mod options;
mod prompt;
mod secrets;
mod services;
mod store;
mod tee;
mod url;
pub mod urls;

pub use credentials::Key;
pub use expiry::ExpiryArguments;
pub use key_material::{KeyBytes, KeyMaterial};
pub use location::{IfMissing, Location, ON_HOST, is_local_path, is_remote};
pub use new_keys::{NewKeys, Rotation, RotationPolicy};
pub use offloading::Offloading;
pub use options::StoreOptions;
pub use secrets::SecretOptions;
pub use services::host_link;
pub use store::{Mode, no_keyspace, note_torn_bytes, note_upgrade, run_and_close};
pub use tee::TeeKind;
pub use url::path_of_file_url;
