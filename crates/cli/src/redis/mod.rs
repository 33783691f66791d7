//! A blocking client of Redis, Valkey and `sealstone serve`. It speaks RESP2.

mod client;
mod options;
mod reply;
mod url;

pub use client::{Client, Request};
pub use options::ConnectOptions;
pub use reply::Reply;
pub use url::ServerUrl;
