//! Creating, changing and dropping keyspaces. Each of these is a commit in the manifest.

use sealstone_platform::{Error, ErrorKind, Result};

use super::shared::Store;
use crate::manifest::{KeyspaceMeta, required_format};
use crate::options::KeyspaceOptions;
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::MAX_KEYSPACES;
use crate::types::sequence::Sequence;
use crate::version::{ManifestCommit, Version};

impl Store {
    /// Creates the keyspace if there is none of that name, and gives it `options` if there are any.
    pub fn set_keyspace(
        &self,
        name: &str,
        options: Option<KeyspaceOptions>,
    ) -> Result<KeyspaceMeta> {
        if let Some(options) = &options {
            // Options that are refused must not raise the format.
            plan_keyspace(&*self.tree.version()?, Sequence::ZERO, name, Some(*options))?;
            self.raise_format(required_format(options))?;
        }

        let mut result = None;
        self.committer()?.commit_in_manifest(|version, sequence| {
            let meta = plan_keyspace(version, sequence, name, options)?;
            let is_unchanged = version
                .keyspace(meta.id)
                .is_ok_and(|keyspace| keyspace.meta.options == meta.options);
            result = Some(meta.clone());
            Ok((!is_unchanged).then_some(ManifestCommit::SetKeyspace(meta)))
        })?;
        Ok(result.expect("the plan was made"))
    }

    /// Returns whether there was a keyspace of that name.
    pub fn drop_keyspace(&self, name: &str) -> Result<bool> {
        let mut was_there = false;
        self.committer()?.commit_in_manifest(|version, _| {
            let Some(keyspace) = version.find_keyspace(name) else { return Ok(None) };
            was_there = true;
            Ok(Some(ManifestCommit::RemoveKeyspace(keyspace.meta.id)))
        })?;
        Ok(was_there)
    }
}

/// The keyspace's record after the commit `sequence`.
fn plan_keyspace(
    version: &Version,
    sequence: Sequence,
    name: &str,
    options: Option<KeyspaceOptions>,
) -> Result<KeyspaceMeta> {
    if let Some(existing) = version.find_keyspace(name) {
        let old = &*existing.meta;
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
    })
}
