//! Anchors in real servers.

mod etcd_and_vault;
mod etcd_space;
mod vault_standby;
mod vault_tokens;
