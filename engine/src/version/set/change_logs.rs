//! The logs that the change feed reads, and their replacement under new keys.

use sealstone_platform::Result;

use super::version_set::VersionSet;
use crate::keys::FileKey;
use crate::manifest::{ManifestChange, ManifestState};
use crate::wal::ChangeLog;

impl VersionSet {
    /// Calls `read` with the manifest's state, and with the commits so far in each live WAL that has any.
    pub fn read_feed<T>(&self, read: impl FnOnce(&ManifestState, &[ChangeLog]) -> T) -> Result<T> {
        self.read_manifest(|log| {
            let wals: Vec<_> = log.wals.iter().filter_map(|wal| wal.as_change_log()).collect();
            read(log.state(), &wals)
        })
    }

    /// The retained logs whose keys are chosen.
    pub fn change_logs_where(
        &self,
        is_chosen: impl Fn(&FileKey) -> bool,
    ) -> Result<Vec<ChangeLog>> {
        self.read_manifest(|log| {
            log.state().feed.logs().filter(|log| is_chosen(&log.key)).cloned().collect()
        })
    }

    /// Authenticates each retained log as it is stored now.
    pub(super) fn verify_change_logs(&self) -> Result<()> {
        for log in self.change_logs_where(|_| true)? {
            self.while_retained(&log, || log.verify(self.files()))?;
        }
        Ok(())
    }

    /// Replaces a retained log by a copy under a new key.
    pub fn rekey_change_log(&self, old: &ChangeLog) -> Result<()> {
        self.tree.health().check_writable()?;
        let copied = self.while_retained(old, || old.copy(self.files(), &self.keyring))?;
        let Some((copy, guard)) = copied else { return Ok(()) };
        self.change_manifest(|log| {
            if !log.state().is_live(old.key.name()) {
                return Ok(());
            }
            guard.set_recorded();
            self.append_edit(log, &[ManifestChange::AddChangeLog(copy)])?;
            self.files().delete_obsolete(old.key.name());
            Ok(())
        })
    }

    /// Nothing keeps a retained log in place. So if `read` fails once it has been dropped, that is no fault.
    fn while_retained<T>(
        &self,
        log: &ChangeLog,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        match read() {
            Err(_) if !self.read_manifest(|own| own.state().is_live(log.key.name()))? => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
