//! Creating, finding, dropping and erasing keyspaces.

use sealstone_platform::{Error, ErrorKind, Result};

use super::db::Db;
use super::keyspace::Keyspace;
use super::outer_commits;
use crate::manifest::DEFAULT_KEYSPACE;
use crate::options::KeyspaceOptions;
use crate::store::LockedKeyspace;
use crate::types::limits::check_keyspace_name;

impl Db {
    /// The keyspace called `name`, which is created with default options if there is none.
    ///
    /// Creating one is a commit that survives a power cut, and other writers wait for its syncs. In a
    /// store of [format 1](Db::format_version) it flushes first.
    ///
    /// # Errors
    /// `InvalidInput` for a name that is empty or too long, or beyond [`MAX_KEYSPACES`](crate::MAX_KEYSPACES).
    /// Otherwise as for [`Db::find_keyspace`].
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
    ///
    /// # Errors
    /// For an erasable keyspace: `Erased` if its secret is gone, and `InvalidInput` or `WrongKey` if the
    /// store was opened without its [source](crate::Builder::keyspace_secrets).
    pub fn find_keyspace(&self, name: impl AsRef<str>) -> Result<Option<Keyspace>> {
        let name = name.as_ref();
        check_keyspace_name(name)?;
        let version = self.store().tree.version()?;
        let Some(keyspace) = version.find_keyspace(name) else { return Ok(None) };
        keyspace.meta.check_unlocked()?;
        Ok(Some(Keyspace::new(self.store().clone(), &keyspace.meta)))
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
    /// `InvalidInput` for the default keyspace, and for an erasable one that has not been erased.
    #[doc(alias("drop_cf"))]
    pub fn drop_keyspace(&self, name: impl AsRef<str>) -> Result<bool> {
        self.remove_keyspace(name.as_ref(), LockedKeyspace::Keep)
    }

    /// Like [`Db::drop_keyspace`], for an erasable keyspace whose source of secrets is lost.
    ///
    /// **It erases nothing.** Whoever has the secret can still read the keyspace in copies and backups, and
    /// this store no longer knows which secret that is.
    pub fn abandon_keyspace(&self, name: impl AsRef<str>) -> Result<bool> {
        self.remove_keyspace(name.as_ref(), LockedKeyspace::Abandon)
    }

    fn remove_keyspace(&self, name: &str, if_locked: LockedKeyspace) -> Result<bool> {
        check_keyspace_name(name)?;
        if name == DEFAULT_KEYSPACE {
            let message = "the default keyspace cannot be dropped; empty it with clear";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        outer_commits::check(self.store())?;
        self.store().drop_keyspace(name, if_locked)
    }

    /// Destroys an [erasable](KeyspaceOptions::erasable) keyspace's secret, and then deletes its files.
    /// **Its data is then gone from every copy and backup too**, whichever key opens those.
    ///
    /// The name stays taken, and asking for it fails with `Erased`, until the keyspace is
    /// [dropped](Db::drop_keyspace). Iterators that have begun run to their end.
    ///
    /// ```
    /// # use sealstone::{Db, ErrorKind, KeyDirectory, KeyspaceOptions, MemoryStorage, RootKey};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let key = RootKey::generate()?;
    /// let secrets = KeyDirectory::create(folder.path().join("secrets"), &key)?;
    /// let db = Db::builder().keyspace_secrets(secrets).open_storage(MemoryStorage::new(), &key)?;
    /// db.keyspace_with("tenant-7", KeyspaceOptions::new().erasable(true))?.put("card", "4242")?;
    ///
    /// db.erase_keyspace("tenant-7")?;
    /// assert_eq!(db.keyspace("tenant-7").unwrap_err().kind(), ErrorKind::Erased);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` if the keyspace is missing or not erasable, or the store has no
    /// [source of secrets](crate::Builder::keyspace_secrets), and `WrongKey` for another source. After any
    /// other error or a crash, call it again.
    #[doc(alias("shred", "crypto-shredding", "forget", "purge"))]
    pub fn erase_keyspace(&self, name: impl AsRef<str>) -> Result<()> {
        let name = name.as_ref();
        check_keyspace_name(name)?;
        outer_commits::check(self.store())?;
        self.store().erase_keyspace(name)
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
        outer_commits::check(store)?;
        let meta = store.set_keyspace(name, options)?;
        Ok(Keyspace::new(store.clone(), &meta))
    }
}
