//! A key in a form that can be sent to a running server, which may not be able to read its file.

use std::sync::Arc;

use sealstone::{Passphrase, RootKey};
use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use super::credentials::{Key, KeySource};
use super::options::StoreOptions;
use super::prompt::TypedPassphrase;
use super::tee::TeeKind;
use crate::failure::Failure;
use crate::input::{read_key, read_passphrase_text};

/// A key in a service or a TEE is only named, so whoever uses it needs access of their own.
#[derive(Clone, Serialize, Deserialize)]
pub enum KeyMaterial {
    Key(KeyBytes),
    Passphrase(PassphraseText),
    Url(String),
    Tee(TeeKind),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeyBytes([u8; 32]);

#[derive(Clone, Serialize, Deserialize)]
pub struct PassphraseText(String);

impl KeyMaterial {
    pub(super) fn read(source: &KeySource) -> Result<Self, Failure> {
        let passphrase = |text: &str| Self::Passphrase(PassphraseText(text.into()));
        Ok(match source {
            KeySource::KeyFile(path) => Self::Key(KeyBytes::of(&read_key(path)?)),
            KeySource::PassphraseFile(path) => passphrase(&read_passphrase_text(path)?),
            KeySource::Url(url) => Self::Url(url.clone()),
            KeySource::Tee(kind) => Self::Tee(*kind),
            KeySource::Prompt => passphrase(TypedPassphrase::ask()?.text()),
            KeySource::NewPrompt => {
                let typed = TypedPassphrase::ask_new()?;
                typed.confirm()?;
                passphrase(typed.text())
            }
        })
    }

    pub fn provider(&self) -> Result<Key, Failure> {
        match self {
            Self::Key(bytes) => Ok(Arc::new(bytes.key())),
            Self::Passphrase(text) => Ok(Arc::new(Passphrase::new(&text.0))),
            Self::Url(url) => KeySource::Url(url.clone()).read(),
            Self::Tee(kind) => KeySource::Tee(*kind).read(),
        }
    }
}

impl StoreOptions {
    /// The same key as [`Self::key`].
    pub fn key_material(&self) -> Result<KeyMaterial, Failure> {
        KeyMaterial::read(&self.key_source()?)
    }
}

impl KeyBytes {
    pub fn of(key: &RootKey) -> Self {
        Self(*key.expose())
    }

    pub fn key(&self) -> RootKey {
        RootKey::from_bytes(self.0)
    }
}

impl Drop for KeyBytes {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl Drop for PassphraseText {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}
