//! Reads, reserves and retires anchors for the state machine, outside any open store.
//!
//! It works with every kind of anchor that `AnchorSettings` can name, so a new kind needs no change here.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use sealstone::platform::AnchorEntry;
use sealstone::tee::sgx::HostLink;
use sealstone::{Anchor, AnchorSettings, Clock, Error, ErrorKind, Heartbeat, Result};
use sealstone_provisioning::{Claim, Handover, Id, Refusal, Register};
use sealstone_trust::freshness::{self, Record, Retirement};

use crate::refusals::explain;

/// A writer that commits all the time changes the anchor between most reads and swaps.
const RETIRE_ATTEMPTS: usize = 200;

/// One request can involve the two anchors that it names, the one in the annex and the one in the store.
const MAX_CLIENTS: usize = 4;

/// Keeps one client for each set of settings. A new one would log in again, which spends a use of a
/// secret ID and forgets the pause after a login that failed.
pub struct AnchorClients {
    link: HostLink,
    /// The one that was used last comes first.
    clients: Vec<Client>,
    clock: Option<(AnchorSettings, Arc<dyn Clock>)>,
}

struct Client {
    settings: AnchorSettings,
    anchor: Arc<dyn Anchor>,
}

/// An anchor that cannot be claimed once another writer than the expected one has claimed it.
///
/// A claim is a read and then a swap on that read's version, so checking the read is enough.
pub struct GuardedAnchor {
    anchor: Arc<dyn Anchor>,
    /// The writer that must have claimed it last, until our own first swap.
    writer: Option<Id>,
    is_claimed: AtomicBool,
}

/// An empty anchor in the enclave's memory. A copy that is enrolled in it belongs to no real one.
#[derive(Default)]
pub struct MemoryAnchor(Mutex<Option<AnchorEntry>>);

impl AnchorClients {
    pub fn new(link: HostLink) -> Self {
        Self { link, clients: Vec::new(), clock: None }
    }

    pub fn read(&mut self, settings: &AnchorSettings) -> Result<Register<Heartbeat>> {
        read_register(&*self.client(settings)?)
    }

    /// One register can have two addresses. So two anchors also count as the same if they hold the same
    /// writer's id, which is random.
    pub fn is_same(&mut self, first: &AnchorSettings, second: &AnchorSettings) -> bool {
        let mut location = |settings| Some(self.client(settings).ok()?.location());
        if location(first).is_some_and(|found| location(second) == Some(found)) {
            return true;
        }
        let mut writer = |settings| self.read(settings).ok()?.writer();
        writer(first).is_some_and(|found| writer(second) == Some(found))
    }

    pub fn reserve(
        &mut self,
        settings: &AnchorSettings,
        writer: Option<Id>,
    ) -> Result<Claim<Heartbeat>> {
        let anchor: Arc<dyn Anchor> = Arc::new(self.guarded(settings, writer)?);
        Ok(claim_of(freshness::Claim::take(&anchor, 0)?.record))
    }

    pub fn retire(
        &mut self,
        settings: &AnchorSettings,
        is_expected: &dyn Fn(&Claim<Heartbeat>) -> bool,
        handover: Option<Handover<Heartbeat>>,
    ) -> Result<bool> {
        let anchor = self.client(settings)?;
        let handover =
            handover.map(|handover| (handover.heartbeat, handover.successor.to_be_bytes()));
        let mark = Retirement { handover }.to_string();
        for _ in 0..RETIRE_ATTEMPTS {
            let entry = anchor.read()?;
            let register = register_of(entry.as_ref(), &*anchor)?;
            if !matches!(&register, Register::Claimed(claim) if is_expected(claim)) {
                return Ok(false);
            }
            if anchor.swap(entry.map(|entry| entry.version), &mark)?.is_some() {
                return Ok(true);
            }
        }
        let message = format!(
            "a writer keeps changing the anchor {}; stop that writer first",
            anchor.location()
        );
        Err(Error::new(ErrorKind::Locked, message))
    }

    pub fn guarded(
        &mut self,
        settings: &AnchorSettings,
        writer: Option<Id>,
    ) -> Result<GuardedAnchor> {
        Ok(GuardedAnchor::new(self.client(settings)?, writer))
    }

    /// The clock of the service that `settings` name.
    pub fn clock(&mut self, settings: &AnchorSettings) -> Result<Arc<dyn Clock>> {
        if let Some((known, clock)) = &self.clock
            && known == settings
        {
            return Ok(clock.clone());
        }
        let clock = settings.clone().connector(self.link.clone()).clock()?;
        self.clock = Some((settings.clone(), clock.clone()));
        Ok(clock)
    }

    fn client(&mut self, settings: &AnchorSettings) -> Result<Arc<dyn Anchor>> {
        let anchor = match self.clients.iter().position(|client| client.settings == *settings) {
            Some(index) => self.clients.remove(index).anchor,
            None => settings.clone().connector(self.link.clone()).anchor()?,
        };
        self.clients.insert(0, Client { settings: settings.clone(), anchor: anchor.clone() });
        self.clients.truncate(MAX_CLIENTS);
        Ok(anchor)
    }
}

fn read_register(anchor: &dyn Anchor) -> Result<Register<Heartbeat>> {
    register_of(anchor.read()?.as_ref(), anchor)
}

fn register_of(entry: Option<&AnchorEntry>, anchor: &dyn Anchor) -> Result<Register<Heartbeat>> {
    let Some(entry) = entry else { return Ok(Register::Empty) };
    if let Some(Retirement { handover }) = Retirement::parse(&entry.value) {
        return Ok(Register::Retired(handover.map(|(heartbeat, successor)| Handover {
            heartbeat,
            successor: Id::from_be_bytes(successor),
        })));
    }
    let record = Record::of_entry(entry, anchor)?;
    Ok(record.map_or(Register::Empty, |record| Register::Claimed(claim_of(record))))
}

fn claim_of(record: Record) -> Claim<Heartbeat> {
    Claim {
        enrolment: Id::from_be_bytes(record.enrolment),
        writer: Id::from_be_bytes(record.writer),
        heartbeat: record.heartbeat,
    }
}

impl GuardedAnchor {
    fn new(anchor: Arc<dyn Anchor>, writer: Option<Id>) -> Self {
        Self { anchor, writer, is_claimed: AtomicBool::new(false) }
    }
}

impl Anchor for GuardedAnchor {
    fn location(&self) -> String {
        self.anchor.location()
    }

    fn read(&self) -> Result<Option<AnchorEntry>> {
        let entry = self.anchor.read()?;
        if !self.is_claimed.load(Relaxed)
            && register_of(entry.as_ref(), self)?.writer() != self.writer
        {
            return Err(explain(Refusal::Overtaken));
        }
        Ok(entry)
    }

    fn swap(&self, expected: Option<u64>, value: &str) -> Result<Option<u64>> {
        let version = self.anchor.swap(expected, value)?;
        if version.is_some() {
            self.is_claimed.store(true, Relaxed);
        }
        Ok(version)
    }

    fn swap_interval(&self) -> Duration {
        self.anchor.swap_interval()
    }
}

impl Anchor for MemoryAnchor {
    fn location(&self) -> String {
        "in the enclave's memory".into()
    }

    fn read(&self) -> Result<Option<AnchorEntry>> {
        Ok(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }

    fn swap(&self, expected: Option<u64>, value: &str) -> Result<Option<u64>> {
        let mut entry = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if entry.as_ref().map(|entry| entry.version) != expected {
            return Ok(None);
        }
        let version = expected.map_or(1, |version| version + 1);
        *entry = Some(AnchorEntry::new(version, value));
        Ok(Some(version))
    }
}

#[cfg(test)]
mod tests {
    use sealstone::{Db, MemoryStorage, RootKey};

    use super::*;

    #[test]
    fn a_guarded_open_fails_and_fences_nobody_once_another_writer_has_claimed_the_anchor() {
        let anchor: Arc<dyn Anchor> = Arc::new(MemoryAnchor::default());
        let storage = MemoryStorage::new();
        let key = RootKey::generate().unwrap();
        let writer = || read_register(&*anchor).unwrap().writer();
        let open = |writer| {
            let guarded = GuardedAnchor::new(anchor.clone(), writer);
            Db::builder().anchor(guarded).open_storage(storage.clone(), &key)
        };
        open(None).unwrap().close().unwrap();
        let first = writer();

        let db = open(first).unwrap();
        db.put("a", "1").unwrap();
        db.confirm_fresh().unwrap();
        db.close().unwrap();
        let second = writer();

        for outdated in [None, first] {
            assert!(open(outdated).unwrap_err().to_string().contains("another instance"));
            assert_eq!(writer(), second);
        }
    }
}
