//! Parses the URLs of keys, anchors, data keys and secrets. No message quotes one, in case it holds a
//! password.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use sealstone::{
    Anchor, DataKeySource, Etcd, FileAnchor, InstanceKey, Vault, VaultDataKeys, VaultKey,
};
use sealstone_server::provision::AnchorSettings;

use crate::failure::Failure;
use crate::input::read_key;

enum Url<'a> {
    File(&'a str),
    Etcd { endpoints: &'a str, key: &'a str },
    Vault { mount: &'a str, path: &'a str },
}

/// Where the secrets of erasable keyspaces are kept.
pub(super) enum SecretsPlace<'a> {
    Directory(&'a Path),
    Vault(Box<VaultDataKeys>),
}

pub fn key(url: &str) -> Result<VaultKey, Failure> {
    match parse(url) {
        Some(Url::Vault { mount, path }) => Ok(vault()?.key(mount, path)?),
        _ => Err(malformed("a key's", "vault://MOUNT/NAME")),
    }
}

pub fn courier(url: &str) -> Result<sealstone::VaultCourier, Failure> {
    match parse(url) {
        Some(Url::Vault { mount, path }) => Ok(vault()?.courier(mount, path)?),
        _ => Err(malformed("the courier's", "vault://MOUNT/NAME")),
    }
}

pub fn anchor(url: &str) -> Result<Arc<dyn Anchor>, Failure> {
    match parse(url) {
        Some(Url::File(path)) => Ok(Arc::new(FileAnchor::new(path))),
        Some(Url::Vault { mount, path }) => Ok(Arc::new(vault()?.anchor(mount, path)?)),
        _ => Ok(remote_anchor(url)?.anchor()?),
    }
}

/// The settings of an anchor in etcd or Vault, in the form that an enclave can be sent.
pub fn remote_anchor(url: &str) -> Result<AnchorSettings, Failure> {
    match parse(url) {
        Some(Url::Etcd { endpoints, key }) => {
            let endpoints = endpoints.split(',').map(Into::into).collect();
            Ok(AnchorSettings::Etcd { endpoints, key: key.into(), variables: Etcd::variables()? })
        }
        Some(Url::Vault { mount, path }) => Ok(AnchorSettings::Vault {
            mount: mount.into(),
            path: path.into(),
            variables: Vault::variables()?,
        }),
        Some(Url::File(_)) => Err(Failure::bad_input(
            "an enclave's host could roll a file back; anchor it in etcd or Vault",
        )),
        None => {
            Err(malformed("the anchor's", "file:PATH, etcd://HOST:PORT/KEY or vault://MOUNT/PATH"))
        }
    }
}

pub fn data_keys(url: &str) -> Result<Arc<dyn DataKeySource>, Failure> {
    Ok(match parse(url) {
        Some(Url::File(path)) => Arc::new(InstanceKey::new(&read_key(path.as_ref())?)),
        Some(Url::Vault { mount, path }) => Arc::new(vault()?.data_keys(mount, path)?),
        _ => return Err(malformed("the data keys'", "vault://MOUNT/PATH or file:PATH")),
    })
}

pub(super) fn secrets(url: &str) -> Result<SecretsPlace<'_>, Failure> {
    match parse(url) {
        Some(Url::File(path)) => Ok(SecretsPlace::Directory(path.as_ref())),
        Some(Url::Vault { mount, path }) => {
            Ok(SecretsPlace::Vault(Box::new(vault()?.data_keys(mount, path)?)))
        }
        _ => Err(malformed("the secrets'", "file:DIR or vault://MOUNT/PATH")),
    }
}

/// All URLs and the clock share one client, so that a command logs in once.
pub(super) fn vault() -> sealstone::Result<Vault> {
    static VAULT: LazyLock<sealstone::Result<Vault>> = LazyLock::new(Vault::from_env);
    VAULT.clone()
}

fn parse(url: &str) -> Option<Url<'_>> {
    let (scheme, rest) = url.trim().split_once(':')?;
    match (&*scheme.to_ascii_lowercase(), rest.strip_prefix("//")) {
        ("file", after_slashes) => {
            let path = after_slashes.unwrap_or(rest);
            (!path.is_empty()).then_some(Url::File(path))
        }
        ("etcd", Some(rest)) => {
            rest.split_once('/').map(|(endpoints, key)| Url::Etcd { endpoints, key })
        }
        // Two slashes end a mount that has slashes of its own.
        ("vault", Some(rest)) => {
            let (mount, path) = rest.split_once("//").or(rest.split_once('/'))?;
            let is_address = mount.contains([':', '@']);
            (!is_address).then_some(Url::Vault { mount, path })
        }
        _ => None,
    }
}

fn malformed(whose: &str, forms: &str) -> Failure {
    let message =
        format!("{whose} URL is malformed; write {forms}, with Vault's address in VAULT_ADDR");
    Failure::bad_input(message)
}
