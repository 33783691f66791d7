//! A server's health and metrics, for whatever shows them to an operator.

mod health;
mod metrics;
mod summary;

pub use health::{Health, Mode};
pub use metrics::Audience;
pub use summary::Summary;
