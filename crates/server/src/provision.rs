//! What an enclave's owner tells it. It travels as JSON, over a connection whose evidence the owner
//! has checked.

use std::time::Duration;

pub use sealstone_cloud::AnchorSettings;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// A request to open the store, and perhaps to change its settings.
///
/// The store must be shown to be the latest: by its anchor, by `heartbeat`, by being served already, or
/// by being new. Only `accept_rollback` waives that. A request that changes a store must name it: by
/// `store`, by `heartbeat`, or by an anchor that vouches for it.
///
/// Fields that the first release lacks are left out when they are not set, since its images refuse them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provision {
    /// Replaces the settings whole.
    pub settings: Option<Settings>,
    /// Whether an empty directory becomes a store.
    pub create: bool,
    /// The latest heartbeat. With it, a store is also enrolled in an anchor that is empty.
    pub heartbeat: Option<String>,
    /// This key becomes a recovery key. It also opens a store that this CPU or this code cannot unseal.
    /// In that case, and with `accept_rollback`, the store key is replaced, which needs `drop_recovery`
    /// if the store has other recovery keys.
    pub recovery_key: Option<Zeroizing<[u8; 32]>>,
    /// Trusts the files as they are, as after a restore. It needs `settings` and `recovery_key`.
    pub accept_rollback: bool,
    /// Gives all data new keys, so that an earlier enclave or CPU can no longer read it.
    pub reencrypt: bool,
    /// The id of the store that is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<[u8; 16]>,
    /// What becomes of the anchor that the store leaves. By default it must vouch for this copy, and is
    /// then retired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_anchor: Option<OldAnchor>,
    /// Which of the two rounds this is. Without it, the request is carried out whenever it arrives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<Round>,
    /// Takes the place of `recovery_key`, which is removed. It needs `settings`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_recovery_key: Option<Zeroizing<[u8; 32]>>,
    /// Replaces the store key, and removes the recovery keys that the request does not come with. It needs
    /// `settings` and `recovery_key`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drop_recovery: bool,
    /// Sets the store's time back to its clock's. It needs `settings` with a clock.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reset_time: bool,
}

/// Work on the store that is served, while its clients stay connected. It is the JSON of `SEALSTONE.ADMIN`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Backs the store up into the host's directory of this name. The reply is the backup's heartbeat.
    Backup(String),
    /// Compacts all of it.
    Compact,
    /// Gives all data new keys.
    Reencrypt,
    /// Verifies every file.
    Verify,
}

/// The most that a request may take as JSON. Decoding it can take some twenty times as much memory.
pub const MAX_REQUEST_BYTES: usize = 512 << 10;

/// What becomes of the anchor that a store leaves.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OldAnchor {
    /// The anchor is neither asked nor changed, and goes on vouching for its own copy.
    Keep,
    /// The anchor with these settings is retired. Without `accept_rollback`, it must vouch for this copy.
    Retire(AnchorSettings),
}

/// A request is sent in two rounds, with one random token. The second shows that the owner was still
/// waiting after the enclave had read its anchors. So the host cannot hold a request back until it
/// would undo a later one.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Round {
    /// The request is checked and planned, and changes nothing.
    Propose([u8; 16]),
    /// The plan is carried out. All other fields are ignored.
    Confirm([u8; 16]),
}

impl Round {
    /// Both rounds of one request.
    pub fn pair() -> sealstone::Result<[Self; 2]> {
        let token = sealstone_crypto::random()?;
        Ok([Self::Propose(token), Self::Confirm(token)])
    }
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
    /// Without an anchor, the enclave needs the owner's heartbeat after each restart.
    pub anchor: Option<AnchorSettings>,
    /// Whether the store gives proofs.
    pub proofs: bool,
    /// Without a clock, the enclave refuses deadlines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<Clock>,
}

/// The clock by which an enclave's keys expire.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Clock {
    /// The host's. It can then stop expiry, or make any key with a deadline expire.
    Host,
    /// That of a service.
    Trusted {
        /// Any anchor in that service. It is never written.
        service: AnchorSettings,
        /// How far the host's clock may carry the time beyond the last reading.
        slack: Duration,
    },
}
