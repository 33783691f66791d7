//! What an enclave's owner tells it. It travels as JSON, over a connection whose evidence the owner
//! has checked.

pub use sealstone_cloud::AnchorSettings;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// A request to open the store, and perhaps to change its settings.
///
/// The store must be shown to be the latest: by its anchor, by `heartbeat`, by being served already, or
/// by being new. Only `accept_rollback` waives that.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provision {
    /// Replaces the settings whole.
    pub settings: Option<Settings>,
    /// Whether an empty directory becomes a store.
    pub create: bool,
    /// The latest heartbeat. With it, a store is also enrolled in an anchor that is empty.
    pub heartbeat: Option<String>,
    /// Becomes a recovery key, and opens a store that this CPU or this code cannot.
    pub recovery_key: Option<Zeroizing<[u8; 32]>>,
    /// Trusts the files as they are, as after a restore.
    pub accept_rollback: bool,
    /// Gives all data new keys, so that an earlier enclave or CPU can no longer read it.
    pub reencrypt: bool,
}

/// Whom an enclave serves, and where its anchor is.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The host names and addresses in its certificate.
    pub names: Vec<String>,
    /// The authority of the clients' certificates, in PEM.
    pub client_authority: Option<String>,
    /// The clients' password.
    pub password: Option<Zeroizing<String>>,
    /// Without one, it needs the owner's heartbeat after each restart.
    pub anchor: Option<AnchorSettings>,
    /// Whether the store gives proofs.
    pub proofs: bool,
}
