//! Creating, finding and dropping keyspaces.

use sealstone_platform::{Error, ErrorKind, Result};

use super::db::Db;
use super::keyspace::Keyspace;
use crate::manifest::DEFAULT_KEYSPACE;
use crate::options::KeyspaceOptions;
use crate::types::limits::check_keyspace_name;

impl Db {
    /// The keyspace called `name`, which is created with default options if there is none.
    ///
    /// Creating one is a commit that survives a power cut, and other writers wait for its syncs. In a
    /// store of [format 1](Db::format_version) it flushes first.
    ///
    /// # Errors
    /// `InvalidInput` for a name that is empty or too long, or beyond [`MAX_KEYSPACES`](crate::MAX_KEYSPACES).
    #[doc(alias("create_cf", "cf_handle", "open_tree", "open_partition"))]
    pub fn keyspace(&self, name: impl AsRef<str>) -> Result<Keyspace> {
        self.find_or_set_keyspace(name.as_ref(), None)
    }

    /// Like [`Db::keyspace`], and sets the keyspace's options. They replace all its stored options; to change
    /// just one, start from [`Keyspace::options`].
    ///
    /// # Errors
    /// Also `InvalidInput`, naming the option, for one that is out of range or cannot be changed to.
    pub fn keyspace_with(
        &self,
        name: impl AsRef<str>,
        options: KeyspaceOptions,
    ) -> Result<Keyspace> {
        options.validate()?;
        self.find_or_set_keyspace(name.as_ref(), Some(options))
    }

    /// The keyspace called `name`, if there is one.
    pub fn find_keyspace(&self, name: impl AsRef<str>) -> Result<Option<Keyspace>> {
        let name = name.as_ref();
        check_keyspace_name(name)?;
        let version = self.store().tree.version()?;
        Ok(version
            .find_keyspace(name)
            .map(|keyspace| Keyspace::new(self.store().clone(), &keyspace.meta)))
    }

    /// The keyspace that this handle's own methods use.
    pub fn default_keyspace(&self) -> &Keyspace {
        &self.default
    }

    /// The names of all keyspaces, in order. [`DEFAULT_KEYSPACE`] is among them.
    #[doc(alias("list_cf"))]
    pub fn keyspace_names(&self) -> Result<Vec<String>> {
        let version = self.store().tree.version()?;
        let mut names: Vec<_> =
            version.keyspaces().map(|keyspace| keyspace.meta.name.to_string()).collect();
        names.sort();
        Ok(names)
    }

    /// Deletes a keyspace and all that it holds, and returns whether it was there.
    ///
    /// Like its creation, this is a commit that survives a power cut. Iterators that have begun run
    /// to their end; snapshots lose the keyspace too.
    ///
    /// # Errors
    /// `InvalidInput` for the default keyspace.
    #[doc(alias("drop_cf"))]
    pub fn drop_keyspace(&self, name: impl AsRef<str>) -> Result<bool> {
        let name = name.as_ref();
        check_keyspace_name(name)?;
        if name == DEFAULT_KEYSPACE {
            let message = "the default keyspace cannot be dropped; empty it with delete_range(..)";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.store().drop_keyspace(name)
    }

    fn find_or_set_keyspace(
        &self,
        name: &str,
        options: Option<KeyspaceOptions>,
    ) -> Result<Keyspace> {
        let store = self.store();
        if let Some(found) = self.find_keyspace(name)? {
            // A read-only store writes no tables, so other options would change nothing.
            let is_as_asked =
                options.is_none() || store.is_read_only() || found.options().ok() == options;
            if is_as_asked {
                return Ok(found);
            }
        }
        let meta = store.set_keyspace(name, options)?;
        Ok(Keyspace::new(store.clone(), &meta))
    }
}
