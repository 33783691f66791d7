use sealstone_crypto::Sealer;
use sealstone_platform::Result;

use super::preamble::Preamble;
use super::{Change, Seal, State};
use crate::keyring::{FileHeader, StoreKey};
use crate::log::LogWriter;
use crate::storage::Files;

/// The manifest that this process writes. After an error it must not be used again: the failed
/// edit may or may not be what the next open finds.
pub(crate) struct Manifest {
    log: LogWriter,
    state: State,
    seal: Seal,
    snapshot_bytes: u64,
}

impl Manifest {
    /// Writes a new manifest that holds `state`. Once this returns, it wins the next open.
    pub fn create(files: &Files, header: FileHeader, key: &StoreKey, state: State) -> Result<Self> {
        let mut sealer = Sealer::new(&key.secret, header.suite, &header.encode())?;
        let preamble = Preamble::encode(&header, sealer.salt(), &key.slots);
        sealer.skip(preamble.len());
        let mut log = LogWriter::create(files, header.name, &preamble, sealer)?;
        append_confirmed(&mut log, &state.snapshot())?;
        let seal = Seal { header, preamble, end: log.end() };
        Ok(Self { snapshot_bytes: seal.end.0, log, state, seal })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    /// Whether edits outweigh the snapshot by more than `slack_bytes`.
    pub fn is_bloated(&self, slack_bytes: u64) -> bool {
        self.seal.end.0 > 2 * self.snapshot_bytes + slack_bytes
    }

    /// Records an edit. Once this returns, it may be acted on.
    pub fn commit(&mut self, edit: &[Change]) -> Result<()> {
        self.state.apply_own(edit);
        append_confirmed(&mut self.log, edit)?;
        self.seal.end = self.log.end();
        Ok(())
    }
}

fn append_confirmed(log: &mut LogWriter, edit: &[Change]) -> Result<()> {
    for record in [edit, &[]] {
        record.iter().for_each(|change| change.encode(log));
        log.end_record()?;
        log.syncer().sync()?;
    }
    Ok(())
}
