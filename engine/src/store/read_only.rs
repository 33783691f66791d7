//! What a read-only store keeps of its open, and the checks that it can repeat with that.

use std::sync::Arc;

use sealstone_platform::{Anchor, Error, ErrorKind, Result};
use sealstone_trust::freshness::{Record, Reference};

use crate::commit::no_anchor;
use crate::manifest::LoadedManifest;
use crate::recovery;
use crate::version::LsmTree;
use crate::wal::ChangeLog;

pub(super) struct ReadOnly {
    pub manifest: Arc<LoadedManifest>,
    /// The WALs, as far as they were replayed.
    pub wals: Vec<ChangeLog>,
    pub anchor: Option<Arc<dyn Anchor>>,
    /// A replica's logs are a live writer's. They were verified as they were read, and may be gone since.
    pub is_replica: bool,
}

/// How the state that was opened compares with the anchor's record.
enum Freshness {
    Latest,
    /// It has commits that their writer did not get to anchor.
    AheadOfAnchor,
    Outdated,
}

impl ReadOnly {
    /// Authenticates the manifest, the WALs and the retained logs as they are stored now.
    pub fn verify_logs(&self, tree: &LsmTree) -> Result<()> {
        if self.is_replica {
            return Ok(());
        }
        let files = &tree.tables.files;
        let LoadedManifest { key, fingerprint, state, .. } = &*self.manifest;
        fingerprint.verify(files, key)?;

        let replayed = recovery::Replay::default().run(files, state, |_, _| Ok(()))?;
        if replayed.last_sequence < tree.visible() {
            let label = files.label(fingerprint.name());
            return Err(label.tampered("its WALs have lost commits since it was opened"));
        }
        for log in state.feed.logs() {
            log.verify(files)?;
        }
        Ok(())
    }

    /// Closes the store as fenced if the anchor has moved on.
    pub fn confirm_fresh(&self, tree: &LsmTree) -> Result<()> {
        let location = tree.location();
        let anchor = self.anchor.as_deref().ok_or_else(|| no_anchor(location))?;
        match self.compare_with(anchor, tree)? {
            Freshness::Latest => Ok(()),
            Freshness::AheadOfAnchor => {
                let message = format!(
                    "the store in {location} holds commits that are not anchored, and could yet be \
                     lost; open it writable to settle them"
                );
                Err(Error::new(ErrorKind::Indeterminate, message))
            }
            Freshness::Outdated => {
                let message = format!(
                    "the anchor {} has moved on since the store in {location} was opened; open it again",
                    anchor.location()
                );
                tree.close(Error::new(ErrorKind::Fenced, message));
                tree.health().check_open()
            }
        }
    }

    fn compare_with(&self, anchor: &dyn Anchor, tree: &LsmTree) -> Result<Freshness> {
        let LoadedManifest { key, state, .. } = &*self.manifest;
        let last = tree.visible();
        let enrolment = state.anchoring.map(|anchoring| anchoring.enrolment);

        let (_, record) = Record::read(anchor)?;
        let Some(record) = record.filter(|record| Some(record.enrolment) == enrolment) else {
            return Ok(Freshness::Outdated);
        };
        let Some(heartbeat) = record.heartbeat else { return Ok(Freshness::AheadOfAnchor) };
        let checked =
            Reference::Anchor.check(&heartbeat, key.store, &state.lineage, last, tree.location());
        Ok(match checked {
            Err(_) => Freshness::Outdated,
            Ok(()) if heartbeat.sequence() == last.0 => Freshness::Latest,
            Ok(()) => Freshness::AheadOfAnchor,
        })
    }
}
