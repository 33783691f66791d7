//! The options that name further keys for a store or a volume, and those of a rotation.

use std::path::PathBuf;

use clap::Args;
use sealstone::{KeyProvider, KeySlot, StoreId};
use serde::{Deserialize, Serialize};

use super::credentials::{Key, KeySource};
use super::key_material::KeyMaterial;
use super::tee::TeeKind;
use crate::failure::Failure;

#[derive(Args)]
pub struct NewKeys {
    /// A key file; each of these options can be repeated
    #[arg(long, value_name = "FILE")]
    new_key_file: Vec<PathBuf>,
    /// A file that holds a passphrase
    #[arg(long, value_name = "FILE")]
    new_passphrase_file: Vec<PathBuf>,
    /// A key in a service, written as for --key-url
    #[arg(long, value_name = "URL")]
    new_key_url: Vec<String>,
    /// The trusted execution environment that this runs in
    #[arg(long, value_name = "KIND")]
    new_tee: Option<TeeKind>,
    /// Ask for a passphrase
    #[arg(long)]
    ask_new_passphrase: bool,
}

impl NewKeys {
    pub fn is_empty(&self) -> bool {
        self.sources().is_empty()
    }

    pub fn read(&self) -> Result<Vec<Key>, Failure> {
        self.sources().iter().map(KeySource::read).collect()
    }

    pub fn materials(&self) -> Result<Vec<KeyMaterial>, Failure> {
        self.sources().iter().map(KeyMaterial::read).collect()
    }

    fn sources(&self) -> Vec<KeySource> {
        let mut sources = Vec::new();
        sources.extend(self.new_key_file.iter().cloned().map(KeySource::KeyFile));
        sources.extend(self.new_passphrase_file.iter().cloned().map(KeySource::PassphraseFile));
        sources.extend(self.new_key_url.iter().cloned().map(KeySource::Url));
        sources.extend(self.new_tee.map(KeySource::Tee));
        sources.extend(self.ask_new_passphrase.then_some(KeySource::NewPrompt));
        sources
    }
}

#[derive(Args)]
pub struct Rotation {
    #[command(flatten)]
    pub new: NewKeys,
    #[command(flatten)]
    pub policy: RotationPolicy,
}

/// Which of the present keys a rotation keeps.
#[derive(Args, Clone, Copy, Serialize, Deserialize)]
pub struct RotationPolicy {
    /// Keep the key that this command is given to open it with
    #[arg(long)]
    keep_current: bool,
    /// Remove the recovery keys too
    #[arg(long)]
    pub drop_recovery: bool,
}

impl RotationPolicy {
    pub fn keeps_current(self, new_key_count: usize) -> bool {
        self.keep_current || new_key_count == 0
    }

    /// The keys that open the store `id` after the rotation. `slots` are its key slots before it.
    ///
    /// If no new key is named, the current one is kept. That is refused if it would remove another
    /// key that the user may have forgotten, unless `--keep-current` confirms it.
    pub fn keys_to_keep<'a>(
        self,
        new: &'a [Key],
        current: &'a Key,
        id: StoreId,
        slots: &[KeySlot],
    ) -> Result<Vec<&'a dyn KeyProvider>, Failure> {
        let is_for_another_key = |slot: &KeySlot| {
            slot.kind() != "recovery-key" && !matches!(current.unwrap(slot, &id.0), Ok(Some(_)))
        };
        if new.is_empty() && !self.keep_current && slots.iter().any(is_for_another_key) {
            return Err(Failure::bad_input(
                "it has other keys, which this would remove; name those to keep, or pass \
                 --keep-current to keep only this one",
            ));
        }

        let mut kept = Vec::from_iter(new.iter().map(|key| &**key));
        if self.keeps_current(new.len()) {
            kept.push(&**current);
        }
        Ok(kept)
    }
}
