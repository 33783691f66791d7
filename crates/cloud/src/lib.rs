//! The services that Sealstone can keep its keys and anchors in, one feature each. Use them through
//! the crate `sealstone`.
//!
//! The clients block, need no runtime, and also build for an SGX enclave.

#![forbid(unsafe_code)]

#[cfg(all(feature = "etcd", feature = "vault"))]
mod anchor_settings;
#[cfg(feature = "etcd")]
mod etcd;
#[cfg(feature = "http")]
mod http;
#[doc(hidden)]
pub mod tls;
#[cfg(feature = "vault")]
mod vault;

#[cfg(all(feature = "etcd", feature = "vault"))]
pub use anchor_settings::AnchorSettings;
#[cfg(feature = "etcd")]
pub use etcd::{Etcd, EtcdAnchor};
#[cfg(feature = "http")]
pub use http::{Connection, Variables};
#[cfg(feature = "vault")]
pub use vault::{Vault, VaultAnchor, VaultDataKeys, VaultKey};
