//! What a health check and a scrape answer. An enclave sends it to its host as JSON.

use serde::{Deserialize, Serialize};

use super::health::Health;
use super::metrics::{Audience, metrics};

/// A server's state at one moment.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// The kind of error that makes it unhealthy.
    pub failure: Option<String>,
    /// Whether clients should send their writes to it.
    pub is_writer: bool,
    /// In Prometheus's text format.
    pub metrics: String,
}

impl Health {
    /// The metrics are empty without an audience.
    pub fn summary(&self, audience: Option<Audience>) -> Summary {
        let failure = self.check().err().map(|cause| format!("{:?}", cause.kind()));
        let metrics = audience.map(|audience| metrics(&self.server, failure.is_none(), audience));
        Summary { failure, is_writer: self.is_writer(), metrics: metrics.unwrap_or_default() }
    }
}
