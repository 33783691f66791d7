//! Identifies the content of a manifest that was read or written, so that the file can be checked
//! against it later.

use sealstone_crypto::Opener;
use sealstone_platform::Result;

use super::preamble::Preamble;
use crate::keys::{FileHeader, StoreKey};
use crate::log::{LogPosition, LogReader};
use crate::storage::{FileName, Files};

/// The two ends of a manifest. Each frame is chained to the one before, so they fix all between.
#[derive(Clone)]
pub(crate) struct ManifestFingerprint {
    pub header: FileHeader,
    pub(super) preamble: Vec<u8>,
    /// The offset after the last frame, and that frame's tag.
    pub(super) end: LogPosition,
}

impl ManifestFingerprint {
    pub fn name(&self) -> FileName {
        self.header.name
    }

    /// The size of the content that this identifies.
    pub(super) fn size(&self) -> u64 {
        self.end.offset
    }

    /// Reads the file again, past any cache, and checks that it still begins with that content.
    pub fn verify(&self, files: &Files, key: &StoreKey) -> Result<()> {
        self.for_each_record(files, key, |_| {})
    }

    /// Like [`ManifestFingerprint::verify`], and passes each record to `visit`.
    pub fn for_each_record(
        &self,
        files: &Files,
        key: &StoreKey,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        files.drop_cached(self.name());
        let file = files.open(self.name())?;

        let mut found = vec![0; self.preamble.len()];
        file.read(0, &mut found)?;
        if found != self.preamble {
            return Err(file.label.tampered("its header has changed"));
        }

        let preamble =
            Preamble::decode(&self.preamble).map_err(|fault| file.label.malformed(fault))?;
        let secret = self.header.manifest_secret(key);
        let opener = Opener::new(&secret, self.header.suite, &self.header.encode(), &preamble.salt);
        let mut log = LogReader::new(&file, self.size(), &self.preamble, opener)?;
        while let Some(record) = log.next_record()? {
            visit(record);
        }
        if log.end() != self.end {
            return Err(file.label.tampered("its records have changed"));
        }
        Ok(())
    }
}
