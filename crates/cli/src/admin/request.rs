//! What an administrator asks of a server, and the reply. Both travel as JSON.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::tasks::{Compaction, Reencryption};
use crate::failure::{Code, Failure};
use crate::open::{KeyBytes, KeyMaterial, RotationPolicy};
use crate::output::Report;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Request {
    /// `destination` is an absolute path or a bucket's URL.
    Backup {
        destination: OsString,
    },
    Compact(Compaction),
    Heartbeat,
    ListKeys,
    AddKeys {
        new: Vec<KeyMaterial>,
        recovery: Option<KeyBytes>,
    },
    /// Without `current`, the server's own key is the current one.
    RotateKeys {
        new: Vec<KeyMaterial>,
        current: Option<KeyMaterial>,
        policy: RotationPolicy,
    },
    Reencrypt {
        files: Reencryption,
        max_bytes_per_second: Option<u64>,
    },
    Promote,
    Stats {
        keyspace: Option<String>,
    },
    Verify,
}

/// A request, with the heartbeat that the store must have reached before it runs.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Envelope {
    pub request: Request,
    pub expect: Option<String>,
}

/// A [`Failure`] as it travels. It cannot stand for success, as [`Failure::PipeClosed`] does.
#[derive(Serialize, Deserialize)]
pub(super) struct Refusal {
    pub code: Code,
    pub message: String,
}

impl Request {
    pub fn needs_writer(&self) -> bool {
        !matches!(self, Self::ListKeys | Self::Promote | Self::Stats { .. } | Self::Verify)
    }

    /// What the log calls it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Backup { .. } => "backup",
            Self::Compact(_) => "compact",
            Self::Heartbeat => "heartbeat",
            Self::ListKeys => "key list",
            Self::AddKeys { .. } => "key add",
            Self::RotateKeys { .. } => "key rotate",
            Self::Reencrypt { .. } => "reencrypt",
            Self::Promote => "promote",
            Self::Stats { .. } => "stats",
            Self::Verify => "verify",
        }
    }
}

impl Envelope {
    pub(super) fn encode(&self) -> Zeroizing<Vec<u8>> {
        // Keys fit at once, so no reallocation leaves a copy of them behind.
        let mut bytes = Zeroizing::new(Vec::with_capacity(64 << 10));
        serde_json::to_writer(&mut *bytes, self).expect("a request has no map");
        bytes
    }

    /// The parser's message is left out, since it can quote a key.
    pub fn decode(bytes: &[u8]) -> Result<Self, Failure> {
        serde_json::from_slice(bytes).map_err(|_| not_understood("request"))
    }
}

pub fn encode_reply(outcome: Result<Report, Failure>) -> Vec<u8> {
    serde_json::to_vec(&outcome.map_err(Refusal::from)).expect("a report's maps have text keys")
}

pub(super) fn decode_reply(bytes: &[u8]) -> Result<Report, Failure> {
    let outcome: Result<Report, Refusal> =
        serde_json::from_slice(bytes).map_err(|_| not_understood("reply"))?;
    outcome.map_err(|Refusal { code, message }| Failure::new(code, message))
}

fn not_understood(what: &str) -> Failure {
    let message = format!(
        "the {what} is not understood; use the same release of sealstone as the server runs"
    );
    Failure::new(Code::Other, message)
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { code: failure.code(), message: failure.to_string() }
    }
}
