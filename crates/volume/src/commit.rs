//! Makes a volume's state durable: write to free pages, sync, switch the superblock, sync, anchor, and only
//! then use again what that has freed.

use sealstone_platform::{Error, ErrorKind, Result};
use sealstone_trust::freshness::{Claim, Heartbeat};
use sealstone_trust::sequence::Sequence;

use crate::header::{Header, HeaderPlace};
use crate::superblock::{self, AREA_BYTES, area_page};
use crate::tree::Tree;

/// An open volume.
pub struct Open {
    pub tree: Tree,
    pub header: Header,
    pub place: HeaderPlace,
    /// The number of the last flush.
    pub sequence: Sequence,
    /// The superblock that is switched first. The other is a durable copy of the last flush until then.
    pub first_slot: u64,
    pub claim: Option<Claim>,
    pub must_anchor: bool,
    pub cache_bytes: usize,
    /// Why it takes no writes.
    pub refusal: Option<Error>,
    pub buffer: Vec<u8>,
}

impl Open {
    /// After an outage of the anchor, this catches up with it.
    #[inline]
    pub fn check_writable(&mut self) -> Result<()> {
        match &self.refusal {
            Some(refusal) => Err(refusal.clone()),
            None if self.must_anchor => self.anchor(),
            None => Ok(()),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.check_writable()?;
        if self.tree.has_changed() { self.commit(None) } else { Ok(()) }
    }

    pub fn heartbeat(&self) -> Heartbeat {
        Heartbeat::issue(
            self.header.key.store,
            self.header.lineage.current().expect("it has begun"),
            self.sequence,
        )
    }

    /// Flushes under `header`, in a new epoch.
    pub fn begin_epoch(&mut self, mut header: Header) -> Result<()> {
        self.check_writable()?;
        let epoch = header.lineage.successor(self.sequence)?;
        if let Some(Claim { record, .. }) = &self.claim {
            let anchored_epoch = record.heartbeat.as_ref().map_or(epoch.number, Heartbeat::epoch);
            header.anchoring = Some(sealstone_trust::freshness::Anchoring {
                enrolment: record.enrolment,
                anchored_epoch,
            });
            header.generation = record.generation;
        }
        header.lineage.push(epoch, header.anchoring).expect("it follows the last");
        let is_rotation = header.key.secret.expose() != self.header.key.secret.expose();
        let drops_secrets = header.secrets.len() < self.header.secrets.len();
        self.commit(Some(header))?;
        if is_rotation || drops_secrets {
            // A host may have kept it, but a stolen disk need not have it.
            let medium = &self.tree.backing.medium;
            medium
                .write(area_page(1 - self.place.area), &vec![0; AREA_BYTES])
                .and_then(|()| medium.sync())
                .map_err(|cause| self.fail(&cause))?;
        }
        Ok(())
    }

    fn commit(&mut self, header: Option<Header>) -> Result<()> {
        self.switch(header).map_err(|cause| self.fail(&cause))?;
        self.must_anchor = true;
        self.anchor().map_err(|cause| {
            let message = format!("the volume is flushed but not anchored, and takes no writes until it is. The cause: {cause}");
            if cause.kind() == ErrorKind::Fenced { cause } else { cause.leading_to(ErrorKind::Indeterminate, message) }
        })
    }

    fn switch(&mut self, header: Option<Header>) -> Result<()> {
        let (sequence, mut place) = (self.sequence.next(), self.place);
        if let Some(header) = header {
            place = header.write(&self.tree.backing.medium, 1 - place.area)?;
            self.tree.backing.medium.use_secrets(&header.secrets);
            self.header = header;
        }
        self.tree.store()?;
        let backing = &mut self.tree.backing;
        backing.space.store(&mut backing.medium)?;

        let (sector, medium) = (
            superblock::encode(sequence, &self.header.key, place, &self.tree)?,
            &self.tree.backing.medium,
        );
        medium.sync()?;
        medium.write(self.first_slot, &sector)?;
        medium.sync()?;
        // With both alike, damage to one cannot pass for a flush that never happened.
        medium.write(1 - self.first_slot, &sector)?;
        (self.sequence, self.place) = (sequence, place);
        Ok(())
    }

    fn anchor(&mut self) -> Result<()> {
        let heartbeat = self.claim.is_some().then(|| self.heartbeat());
        self.claim
            .as_mut()
            .zip(heartbeat)
            .map_or(Ok(()), |(claim, heartbeat)| claim.publish(heartbeat))?;
        self.must_anchor = false;
        let backing = &mut self.tree.backing;
        backing.space.discard_trimmed(&backing.medium);
        Ok(())
    }

    /// Reads go on. Returns the error of the call that met the failure.
    #[cold]
    fn fail(&mut self, cause: &Error) -> Error {
        let location = &self.tree.backing.medium.location;
        let message = format!(
            "the volume {location} takes no writes until it is reopened, after this failure: {cause}"
        );
        self.refusal = Some(cause.leading_to(cause.kind(), message));
        self.tree.is_splaying = false;
        let message = format!(
            "the volume's flush may or may not have happened; reopen it and read to find out. The cause: {cause}"
        );
        if cause.kind() == ErrorKind::Tampered {
            cause.clone()
        } else {
            cause.leading_to(ErrorKind::Indeterminate, message)
        }
    }
}
