//! Writes a manifest: first its snapshot, and then its edits.

use std::borrow::Cow;

use sealstone_crypto::Sealer;
use sealstone_platform::{DataKeyId, Result};

use super::change::ManifestChange;
use super::fingerprint::ManifestFingerprint;
use super::preamble::Preamble;
use super::state::ManifestState;
use crate::keys::{FileHeader, FormatVersion, StoreKey};
use crate::log::LogWriter;
use crate::storage::Files;

/// The manifest that this process appends to.
///
/// After an error it takes no more edits, and keeps the state from before the edit that failed. The
/// next open may or may not find that edit.
pub(crate) struct ManifestWriter {
    log: LogWriter,
    key: StoreKey,
    state: ManifestState,
    /// A second copy of `state`, on which an edit is tried before it is written. Copying the state
    /// for each edit would take time in proportion to the store's tables and keyspaces.
    trial_state: Option<ManifestState>,
    /// Covers the file up to the last confirmation.
    fingerprint: ManifestFingerprint,
    snapshot_bytes: u64,
    /// Changes that are in `state` already, and will be written with the next edit.
    unwritten: Vec<ManifestChange>,
    /// The offset at which the last edit ends, or would have ended if its write had not failed.
    last_edit_end: u64,
}

/// A new manifest whose snapshot is synced but not confirmed, so that no open chooses it yet.
pub(crate) struct UnconfirmedManifest(ManifestWriter);

impl ManifestWriter {
    /// Writes a new manifest that holds `state`. Once this returns, the next open chooses it.
    pub fn create(
        files: &Files,
        header: FileHeader,
        key: StoreKey,
        state: ManifestState,
    ) -> Result<Self> {
        Self::create_unconfirmed(files, header, key, state)?.confirm()
    }

    /// The first half of [`Self::create`]. If this fails, no open will choose the manifest.
    pub fn create_unconfirmed(
        files: &Files,
        header: FileHeader,
        key: StoreKey,
        state: ManifestState,
    ) -> Result<UnconfirmedManifest> {
        let secret = header.manifest_secret(&key);
        let mut sealer = Sealer::new(&secret, header.suite, &header.encode())?;
        let preamble = Preamble::encode(&header, sealer.salt(), &key.slots);
        sealer.skip(preamble.len());

        let mut log = LogWriter::create(files, header.name, &preamble, sealer)?;
        for edit in state.snapshot() {
            write_record(&mut log, &as_written(&edit, &state, header.format)?, header.format)?;
        }
        log.syncer().sync()?;

        let fingerprint = ManifestFingerprint { header, preamble, end: log.end() };
        let snapshot_bytes = fingerprint.size();
        Ok(UnconfirmedManifest(Self {
            log,
            key,
            state,
            trial_state: None,
            fingerprint,
            snapshot_bytes,
            unwritten: Vec::new(),
            last_edit_end: 0,
        }))
    }

    pub fn key(&self) -> &StoreKey {
        &self.key
    }

    pub fn state(&self) -> &ManifestState {
        &self.state
    }

    pub fn fingerprint(&self) -> &ManifestFingerprint {
        &self.fingerprint
    }

    /// Whether the edits are larger than the snapshot by more than `slack_bytes`.
    pub fn has_outgrown_snapshot(&self, slack_bytes: u64) -> bool {
        self.fingerprint.size() > 2 * self.snapshot_bytes + slack_bytes
    }

    /// Writes, syncs and confirms an edit. Once this returns, the store may act on it.
    pub fn commit(&mut self, edit: &[ManifestChange]) -> Result<()> {
        let mut edited = self.trial_state.take().unwrap_or_else(|| self.state.clone());
        edited.apply_edit(edit);
        let written = as_written(edit, &edited, self.fingerprint.header.format)?;

        for change in self.unwritten.drain(..) {
            change.encode(&mut self.log, self.fingerprint.header.format);
        }
        let appended = self.append_and_sync(&written);
        self.last_edit_end = self.log.end().offset;
        appended?;

        self.confirm()?;
        self.state.apply_edit(edit);
        self.trial_state = Some(edited);
        Ok(())
    }

    /// After an edit has failed, whether the file is too short to hold it. Then no open can find
    /// it.
    pub fn lacks_failed_edit(&self, files: &Files) -> bool {
        let Ok(file) = files.open(self.fingerprint.name()) else { return false };
        file.size().is_ok_and(|size| size < self.last_edit_end)
    }

    /// Notes that the data key source has retired these keys. That is written only with the next
    /// edit: if it is lost, the next open just retires the keys again.
    pub fn note_retired(&mut self, ids: &[DataKeyId]) {
        let edit: Vec<_> = ids.iter().copied().map(ManifestChange::Retired).collect();
        self.state.apply_edit(&edit);
        if let Some(trial_state) = &mut self.trial_state {
            trial_state.apply_edit(&edit);
        }
        self.unwritten.extend(edit);
    }

    fn confirm(&mut self) -> Result<()> {
        self.append_and_sync(&[])?;
        self.fingerprint.end = self.log.end();
        Ok(())
    }

    fn append_and_sync(&mut self, edit: &[Cow<ManifestChange>]) -> Result<()> {
        write_record(&mut self.log, edit, self.fingerprint.header.format)?;
        self.log.syncer().sync()
    }
}

impl UnconfirmedManifest {
    /// Even if this fails, the next open may choose the manifest.
    pub fn confirm(self) -> Result<ManifestWriter> {
        let Self(mut manifest) = self;
        manifest.confirm()?;
        Ok(manifest)
    }
}

/// `state` is the one after the edit.
fn as_written<'a>(
    edit: &'a [ManifestChange],
    state: &ManifestState,
    format: FormatVersion,
) -> Result<Vec<Cow<'a, ManifestChange>>> {
    edit.iter().map(|change| state.seal_if_erasable(change, format)).collect()
}

fn write_record(
    log: &mut LogWriter,
    edit: &[Cow<ManifestChange>],
    format: FormatVersion,
) -> Result<()> {
    for change in edit {
        change.encode(log, format);
    }
    log.end_record()
}
