//! Vault's KV version 2 engine, for entries with the single field `value`.
//!
//! A standby may answer any of these requests from old data. `barrier.rs` deals with that.

use sealstone_platform::{Error, Result};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::channel::Channel;
use super::path::SecretPath;
use super::response::{Envelope, errors_in};
use crate::error::invalid;
use crate::http::Response;

/// The latest version of an entry.
pub(crate) struct KvEntry {
    pub version: u64,
    /// Empty if this version was deleted.
    pub value: Zeroizing<String>,
    /// Whether this version is gone for good. One that was only deleted can be undeleted.
    pub is_destroyed: bool,
}

#[derive(Deserialize)]
struct ReadBody {
    /// `None` if the version was deleted.
    data: Option<Fields<Option<Zeroizing<String>>>>,
    metadata: Metadata,
}

#[derive(Serialize)]
struct WriteBody<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<WriteOptions>,
    data: Fields<&'a str>,
}

#[derive(Deserialize, Serialize)]
struct Fields<T> {
    value: T,
}

#[derive(Deserialize)]
struct Metadata {
    version: u64,
    deletion_time: String,
    #[serde(default)]
    destroyed: bool,
}

#[derive(Serialize)]
struct WriteOptions {
    cas: u64,
}

impl Channel<'_> {
    pub fn get(&mut self, path: &SecretPath) -> Result<Option<KvEntry>> {
        let server = &self.vault.server;
        let response = self.send("GET", &path.url("data"), "")?;
        let body = response.json::<Envelope<ReadBody>>().map(|envelope| envelope.data);
        match (response.status, body) {
            (200 | 404, Some(ReadBody { data: Some(Fields { value: None }), .. })) => {
                let location = server.location(path);
                Err(invalid(format!("{location} holds another secret; check the path")))
            }
            (200 | 404, Some(ReadBody { data, metadata })) => {
                let value = data.and_then(|fields| fields.value).unwrap_or_default();
                let is_destroyed = metadata.destroyed;
                Ok(Some(KvEntry { version: metadata.version, value, is_destroyed }))
            }
            (200, None) => Err(self.not_version_2("read", path)),
            (404, None) if is_missing_entry(&response) => Ok(None),
            _ => Err(server.refusal("read", path, &response)),
        }
    }

    /// A compare-and-swap. Returns the new version, or `None` if the latest is not `expected`.
    /// An entry that does not exist has version 0.
    pub fn put(&mut self, path: &SecretPath, expected: u64, value: &str) -> Result<Option<u64>> {
        let response = self.send_write(path, Some(expected), value)?;
        self.written_version(path, &response)
    }

    /// Sends a write, which is unconditional if nothing is `expected`.
    pub fn send_write(
        &mut self,
        path: &SecretPath,
        expected: Option<u64>,
        value: &str,
    ) -> Result<Response> {
        let options = expected.map(|cas| WriteOptions { cas });
        // With room to spare: a buffer that grew would leave the value behind in freed memory.
        let mut body = Zeroizing::new(Vec::with_capacity(2 * value.len() + 128));
        serde_json::to_writer(&mut *body, &WriteBody { options, data: Fields { value } })
            .expect("these are strings and numbers");
        self.send("POST", &path.url("data"), str::from_utf8(&body).expect("it is JSON"))
    }

    /// The version that a write made, or `None` if its condition was wrong or missing.
    pub fn written_version(&self, path: &SecretPath, response: &Response) -> Result<Option<u64>> {
        let server = &self.vault.server;
        match (response.status, response.json::<Envelope<Metadata>>()) {
            (200, Some(Envelope { data })) if data.deletion_time.is_empty() => {
                Ok(Some(data.version))
            }
            (200, Some(_)) => Err(invalid(format!(
                "{} is set to expire; use a mount without delete_version_after",
                server.location(path)
            ))),
            // KV version 1 accepts the write, and ignores its condition.
            (200 | 204, _) => Err(self.not_version_2("write", path)),
            (400, _) if errors_in(response).contains("check-and-set") => Ok(None),
            _ => Err(server.refusal("write", path, response)),
        }
    }

    /// Removes every version for good.
    pub fn destroy(&mut self, path: &SecretPath) -> Result<()> {
        let response = self.send("DELETE", &path.url("metadata"), "")?;
        if !matches!(response.status, 200 | 204) {
            return Err(self.vault.server.refusal("destroy", path, &response));
        }
        Ok(())
    }

    fn not_version_2(&self, verb: &str, path: &SecretPath) -> Error {
        let action = format!("{verb} {path}");
        self.vault.server.client.unexpected_answer(&action, "check that the mount is KV version 2")
    }
}

/// Tells a missing entry from other causes of a 404: a missing mount comes with an error message, and
/// a proxy's page is not JSON.
fn is_missing_entry(response: &Response) -> bool {
    errors_in(response).is_empty() && response.json::<IgnoredAny>().is_some()
}
