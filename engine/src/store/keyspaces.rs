//! Creating, changing, dropping and erasing keyspaces. Each of these is a commit in the manifest.

use sealstone_platform::{Error, ErrorKind, Result};

use super::shared::Store;
use crate::keys::{KeyspaceSecret, SecretClient, no_secret_source};
use crate::manifest::{KeyspaceMeta, required_format};
use crate::options::KeyspaceOptions;
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::MAX_KEYSPACES;
use crate::types::sequence::Sequence;
use crate::version::{ManifestCommit, Version};

/// What a drop does with an erasable keyspace whose secret is not at hand, and may still exist.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LockedKeyspace {
    Keep,
    Abandon,
}

impl Store {
    /// Creates the keyspace if there is none of that name, and gives it `options` if there are any.
    pub fn set_keyspace(
        &self,
        name: &str,
        options: Option<KeyspaceOptions>,
    ) -> Result<KeyspaceMeta> {
        let committer = self.committer()?;
        committer.check_outside_update()?;
        let mut new_secret = None;
        if let Some(options) = &options {
            // Options that are refused must not raise the format.
            plan_keyspace(&*self.tree.version()?, Sequence::ZERO, name, Some(*options))?;
            if options.default_ttl.is_some() {
                self.tree.time.now()?;
            }
            if options.erasable && self.tree.version()?.find_keyspace(name).is_none() {
                new_secret = Some(self.create_secret()?);
            }
            self.raise_format(required_format(options))?;
        }

        let mut result = None;
        let committed = committer.commit_in_manifest(|version, sequence| {
            let mut meta = plan_keyspace(version, sequence, name, options)?;
            if meta.options.erasable && meta.secret.is_none() {
                meta.secret = Some(new_secret.take().ok_or_else(dropped_meanwhile)?);
            }
            let is_unchanged = version
                .keyspace(meta.id)
                .is_ok_and(|keyspace| keyspace.meta.options == meta.options);
            result = Some(meta.clone());
            Ok((!is_unchanged).then_some(ManifestCommit::SetKeyspace(meta)))
        });
        if let Some(unused) = new_secret {
            // Another thread was first. The secret seals nothing, so a failure does no harm.
            let _ = self.secret_client()?.destroy(&unused);
        }
        committed?;
        Ok(result.expect("the plan was made"))
    }

    /// Returns whether there was a keyspace of that name.
    pub fn drop_keyspace(&self, name: &str, if_locked: LockedKeyspace) -> Result<bool> {
        let mut was_there = false;
        self.committer()?.commit_in_manifest(|version, _| {
            let Some(keyspace) = version.find_keyspace(name) else { return Ok(None) };
            if keyspace.meta.secret_key().is_some() {
                let message = "the keyspace is erasable, and a drop would leave its secret behind; \
                               erase it first";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            let is_locked = keyspace.meta.secret.as_ref().is_some_and(|secret| !secret.is_gone());
            if is_locked && if_locked == LockedKeyspace::Keep {
                let message = "the keyspace is locked, and a drop would leave its secret behind; erase \
                               it first with its source of secrets, or if that is lost, call \
                               abandon_keyspace";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            was_there = true;
            Ok(Some(ManifestCommit::RemoveKeyspace(keyspace.meta.id)))
        })?;
        Ok(was_there)
    }

    /// The secret goes first. So a keyspace that the store shows as erased is erased in every copy.
    pub fn erase_keyspace(&self, name: &str) -> Result<()> {
        let committer = self.committer()?;
        committer.check_outside_update()?;
        self.check_writable()?;
        let found = self.tree.version()?.find_keyspace(name).map(|found| found.meta.clone());
        let Some(meta) = found else {
            let message =
                "there is no keyspace of that name, so nothing was erased; check the name";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        let Some(secret) = &meta.secret else {
            let message = "the keyspace was not created as erasable, so it has no secret to destroy; \
                           you can delete its data, but that stays in earlier backups";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };

        self.secret_client()?.destroy(secret)?;
        let committed = committer.commit_in_manifest(|version, _| {
            let is_pending = !secret.is_erased() && version.keyspace(meta.id).is_ok();
            Ok(is_pending.then_some(ManifestCommit::EraseKeyspace(meta.id)))
        });
        committed.map_err(|cause| {
            let message = format!(
                "the keyspace's secret is destroyed, but this handle may still read the keyspace; \
                 erase it again. The cause: {cause}"
            );
            cause.leading_to(ErrorKind::Indeterminate, message)
        })
    }

    fn create_secret(&self) -> Result<KeyspaceSecret> {
        self.check_writable()?;
        let version = self.tree.version()?;
        // With a second source, no open could have all the secrets.
        self.check_secrets_at_hand()?;
        let mut secrets = version.keyspaces().filter_map(|keyspace| keyspace.meta.secret.as_ref());
        let sibling = secrets.find(|secret| secret.key().is_some());
        self.secret_client()?.create(self.id(), sibling)
    }

    fn secret_client(&self) -> Result<&SecretClient> {
        self.secrets.as_ref().ok_or_else(no_secret_source)
    }
}

/// The keyspace's record after the commit `sequence`. A new one has no secret yet.
fn plan_keyspace(
    version: &Version,
    sequence: Sequence,
    name: &str,
    options: Option<KeyspaceOptions>,
) -> Result<KeyspaceMeta> {
    if let Some(existing) = version.find_keyspace(name) {
        let old = &*existing.meta;
        old.check_unlocked()?;
        let options = options.unwrap_or(old.options);
        options.check_change_from(&old.options)?;
        return Ok(KeyspaceMeta { options, ..old.clone() });
    }

    if version.keyspace_count() >= MAX_KEYSPACES {
        let message = format!("a store holds at most {MAX_KEYSPACES} keyspaces; use key prefixes");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    Ok(KeyspaceMeta {
        id: KeyspaceId(sequence.0),
        name: name.into(),
        options: options.unwrap_or_default(),
        secret: None,
    })
}

fn dropped_meanwhile() -> Error {
    Error::new(ErrorKind::Conflict, "another thread has just dropped the keyspace; try again")
}
