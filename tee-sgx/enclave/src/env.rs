//! Carries out the state machine's steps with the engine, the anchors and the server. It decides nothing.

use sealstone::tee::Tee;
use sealstone::{
    AnchorSettings, Builder, Db, Enrolment, Error, ErrorKind, Heartbeat, KeyProvider, RootKey,
};
use sealstone_crypto::random;
use sealstone_provisioning::{
    AnchorMode, Claim, Enrol, Environment, Found, Handover, Id, Identity, Opening, RecoveryKey,
    Refusal, Register, Seal, Settings,
};
use sealstone_server::provision::{Clock, Provision};
use sealstone_server::{Server, Setup};

use crate::anchor_clients::MemoryAnchor;
use crate::certificate;
use crate::records::Record;
use crate::refusals::{Failure, invalid};
use crate::request::check_keeps_clock;
use crate::state::Enclave;
use crate::unlock::{Unlocked, Unlocker};

type Result<T> = std::result::Result<T, Failure>;

/// The enclave while it deals with one request.
pub struct RequestEnv<'a> {
    enclave: &'a mut Enclave,
    server: &'a Server,
    request: &'a Provision,
    /// The settings on which the plan is based.
    pub recalled: Option<Record>,
    /// The id of the annex that they came from.
    annex_id: Option<Id>,
}

impl<'a> RequestEnv<'a> {
    pub fn new(
        enclave: &'a mut Enclave,
        server: &'a Server,
        request: &'a Provision,
        recalled: Option<Record>,
    ) -> Self {
        Self { enclave, server, request, recalled, annex_id: None }
    }

    fn db(&self) -> &Db {
        self.enclave.db.as_ref().expect("the plan opens the store first")
    }

    fn record(&self) -> Result<Record> {
        let missing = || invalid("the store holds no settings; provision it");
        Ok(Record::read(self.db())?.ok_or_else(missing)?)
    }

    fn recovery_key(&self, which: RecoveryKey) -> Option<RootKey> {
        let bytes = match which {
            RecoveryKey::Presented => &self.request.recovery_key,
            RecoveryKey::New => &self.request.new_recovery_key,
        };
        bytes.as_ref().map(|bytes| RootKey::from_bytes(**bytes))
    }

    fn builder(&self) -> Builder {
        let Enclave { tee, trusted_bytes, .. } = &*self.enclave;
        Db::builder()
            .trusted_memory(*trusted_bytes)
            .host_memory(tee.host_memory())
            .cache_size(3 * trusted_bytes)
    }

    /// The clock that the store is to be served with.
    fn clock(&self) -> Option<Clock> {
        let recalled = self.recalled.as_ref().map(|record| &record.settings);
        self.request.settings.as_ref().or(recalled)?.clock.clone()
    }

    fn with_clock(&mut self, builder: Builder, clock: &Clock) -> sealstone::Result<Builder> {
        let mut builder = builder.clock(self.enclave.link.clock());
        if let Clock::Trusted { service, slack } = clock {
            builder = builder.trusted_clock(self.enclave.anchors.clock(service)?, *slack);
        }
        Ok(if self.request.reset_time { builder.reset_time() } else { builder })
    }

    /// The host can put back an annex with a clock that the owner has since given up. The store's time never
    /// falls, so the settings are compared read-only, before that clock is ever read.
    fn check_recalled_clock(
        &mut self,
        builder: Builder,
        unlocker: &Unlocker,
        mode: AnchorMode<AnchorSettings>,
    ) -> Result<()> {
        let db = self.open_in_mode(builder.cache_size(0).read_only(true), unlocker, mode)?;
        if Record::read(&db)? != self.recalled {
            return Err(Refusal::StaleAnnex.into());
        }
        Ok(())
    }

    fn unlocker(&self, store: Option<Id>, worst_seal: Seal) -> Unlocker {
        let recovery_key = self.recovery_key(RecoveryKey::Presented);
        Unlocker::new(self.enclave.tee.clone(), recovery_key, store, worst_seal)
    }

    fn open_store(&self, builder: Builder, unlocker: &Unlocker) -> sealstone::Result<Db> {
        builder.open_storage(self.enclave.link.clone(), unlocker)
    }

    fn open_in_mode(
        &mut self,
        builder: Builder,
        unlocker: &Unlocker,
        mode: AnchorMode<AnchorSettings>,
    ) -> sealstone::Result<Db> {
        // The engine answers `InvalidInput` if an anchored store is opened without an anchor.
        let is_anchored = |error: &Error| error.kind() == ErrorKind::InvalidInput;
        match mode {
            AnchorMode::Anchor { anchor, writer, enrol } => {
                let builder = builder.anchor(self.enclave.anchors.guarded(&anchor, writer)?);
                let builder = match enrol {
                    Enrol::No => builder,
                    Enrol::IfEmpty => builder.enrol(Enrolment::IfEmpty),
                    Enrol::Replace => builder.enrol(Enrolment::Replace),
                };
                self.open_store(builder, unlocker)
            }
            AnchorMode::Detached => match self.open_store(builder.clone(), unlocker) {
                Err(error) if is_anchored(&error) => {
                    let builder = builder.anchor(MemoryAnchor::default()).enrol(Enrolment::IfEmpty);
                    self.open_store(builder, unlocker)
                }
                outcome => outcome,
            },
            AnchorMode::Unanchored => match self.open_store(builder, unlocker) {
                Err(cause) if is_anchored(&cause) => {
                    let message = format!(
                        "{cause}. To move an enclave to another anchor, pass --retire-anchor with \
                         the old one"
                    );
                    Err(cause.leading_to(cause.kind(), message))
                }
                outcome => outcome,
            },
        }
    }
}

impl Environment for RequestEnv<'_> {
    type Anchor = AnchorSettings;
    type Heartbeat = Heartbeat;
    type Error = Failure;

    fn store_of(heartbeat: &Heartbeat) -> Id {
        Id::from_be_bytes(heartbeat.store().0)
    }

    fn find_store(&mut self) -> Result<Option<Found>> {
        if self.enclave.is_serving() {
            let store = self.enclave.store.expect("a served store has been opened");
            let store_key = self.enclave.store_key;
            return Ok(Some(Found { store, store_key, seal: Seal::Current, is_served: true }));
        }

        // Only the manifest is of interest. An empty anchor makes the open fail as soon as that has been
        // read, with `InvalidInput` or `Rollback`.
        let unlocker = self.unlocker(None, Seal::Foreign);
        let builder = self.builder().cache_size(0).read_only(true).anchor(MemoryAnchor::default());
        if let Err(error) = self.open_store(builder, &unlocker) {
            match error.kind() {
                ErrorKind::NotAStore => return Ok(None),
                ErrorKind::InvalidInput | ErrorKind::Rollback if unlocker.unlocked().is_some() => {}
                _ => return Err(error.into()),
            }
        }

        let Some(Unlocked { store, seal }) = unlocker.unlocked() else { return Ok(None) };
        if Some(store) == self.annex_id {
            let message = "its annex is a copy of the store; delete the files named .annex-*";
            return Err(Error::new(ErrorKind::Tampered, message).into());
        }
        Ok(Some(Found { store, store_key: unlocker.store_key(), seal, is_served: false }))
    }

    fn recall_settings(&mut self) -> Option<Settings<AnchorSettings>> {
        self.recalled = self.enclave.served.clone();
        self.annex_id = None;
        if self.recalled.is_none()
            && let Some(contents) = self.enclave.annex.read()
        {
            self.recalled = Some(contents.record);
            self.annex_id = Some(contents.annex_id);
        }
        self.recalled.as_ref().map(machine_settings)
    }

    fn read_anchor(&mut self, anchor: &AnchorSettings) -> Result<Register<Heartbeat>> {
        Ok(self.enclave.anchors.read(anchor)?)
    }

    fn is_same_anchor(&mut self, first: &AnchorSettings, second: &AnchorSettings) -> bool {
        self.enclave.anchors.is_same(first, second)
    }

    fn reserve_anchor(
        &mut self,
        anchor: &AnchorSettings,
        writer: Option<Id>,
    ) -> Result<Claim<Heartbeat>> {
        Ok(self.enclave.anchors.reserve(anchor, writer)?)
    }

    fn retire_anchor(
        &mut self,
        anchor: &AnchorSettings,
        is_expected: &dyn Fn(&Claim<Heartbeat>) -> bool,
        handover: Option<Handover<Heartbeat>>,
    ) -> Result<bool> {
        Ok(self.enclave.anchors.retire(anchor, is_expected, handover)?)
    }

    fn open(&mut self, opening: Opening<AnchorSettings, Heartbeat>) -> Result<()> {
        let Opening { store, seal, anchor_mode, expected } = opening;
        let unlocker = self.unlocker(store, seal);
        let mut builder = self.builder().create_if_missing(store.is_none());
        for heartbeat in expected {
            builder = builder.expect_heartbeat(heartbeat);
        }
        if let Some(clock) = self.clock() {
            if self.request.settings.is_none() {
                self.check_recalled_clock(builder.clone(), &unlocker, anchor_mode.clone())?;
            }
            builder = self.with_clock(builder, &clock)?;
        }
        let db = self.open_in_mode(builder, &unlocker, anchor_mode)?;
        // The plan saw an empty directory, but the host has put a store there since.
        if store.is_none() && !db.open_report().created {
            return Err(Refusal::Unnamed.into());
        }

        self.enclave.store = Some(Id::from_be_bytes(db.id()?.0));
        self.enclave.store_key = unlocker.store_key();
        self.enclave.db = Some(db);
        // The owner's settings may be meant to replace some that cannot be read.
        if let Ok(stored) = Record::read(self.db()) {
            check_keeps_clock(self.request, stored.as_ref())?;
        }
        Ok(())
    }

    fn was_opened_at(&mut self, heartbeat: &Heartbeat) -> bool {
        let report = self.db().open_report();
        report.epoch == heartbeat.epoch() + 1 && report.sequence == heartbeat.sequence()
    }

    fn store_key(&mut self) -> Id {
        self.enclave.store_key
    }

    fn close(&mut self) -> Result<Heartbeat> {
        let closed = self.db().close_with_heartbeat();
        self.enclave.served = None;
        self.enclave.close_store();
        Ok(closed?)
    }

    fn stored_settings(&mut self) -> Result<Option<Settings<AnchorSettings>>> {
        Ok(Record::read(self.db())?.as_ref().map(machine_settings))
    }

    fn holds_recalled_settings(&mut self) -> Result<bool> {
        Ok(Record::read(self.db())? == self.recalled)
    }

    fn count_other_recovery_keys(&mut self) -> Result<usize> {
        let store = self.db().id()?;
        let given = [RecoveryKey::Presented, RecoveryKey::New].map(|key| self.recovery_key(key));
        let is_given = |slot| {
            given.iter().flatten().any(|key| matches!(key.unwrap(slot, &store.0), Ok(Some(_))))
        };
        let slots = self.db().key_slots()?;
        Ok(slots.iter().filter(|slot| slot.kind() == "recovery-key" && !is_given(slot)).count())
    }

    fn rotate_keys(&mut self) -> Result<()> {
        let unlocker = Unlocker::new(self.enclave.tee.clone(), None, None, Seal::Current);
        self.db().rotate_keys_dropping_recovery(&[&unlocker])?;
        self.enclave.store_key = unlocker.store_key();
        Ok(())
    }

    fn add_recovery_key(&mut self, key: RecoveryKey) -> Result<()> {
        let key = self.recovery_key(key).expect("it is planned only for a request that has one");
        Ok(self.db().add_recovery_key(&key)?)
    }

    fn write_settings(&mut self, identity: Identity) -> Result<()> {
        let settings = self.request.settings.clone();
        let settings = settings.expect("it is planned only for a request that has some");
        let stored = Record::read(self.db())?;
        let id = match &stored {
            Some(stored) if identity == Identity::Keep => stored.id,
            _ => random().map_err(sealstone::Error::from)?,
        };
        let record = Record { id, settings };
        if stored.as_ref() != Some(&record) {
            record.write(self.db())?;
        }
        Ok(())
    }

    fn write_annex(&mut self) -> Result<()> {
        Ok(self.enclave.annex.write(&self.record()?)?)
    }

    fn serve(&mut self) -> Result<()> {
        let record = self.record()?;
        let db = self.db();
        let settings = &record.settings;

        let options = db.default_keyspace().options()?.proofs(settings.proofs);
        db.keyspace_with(sealstone::DEFAULT_KEYSPACE, options)?;
        // Tables that were written without proofs get their Merkle trees when they are compacted.
        if settings.proofs && db.digest().is_err() {
            db.compact()?;
        }

        let secret = self.enclave.tee.stable_key(&record.identity(db)?)?;
        let tls = certificate::for_settings(&secret, settings)?;
        self.server.set_up(Setup {
            store: Ok(db.clone()),
            tls: Some(tls),
            password: settings.password.as_deref().map(String::as_str),
        })?;
        eprintln!("sealstone-enclave: serving");
        self.enclave.served = Some(record);
        Ok(())
    }

    fn reencrypt(&mut self) -> Result<()> {
        Ok(self.db().reencrypt()?)
    }
}

/// The part of the settings that the state machine looks at.
fn machine_settings(record: &Record) -> Settings<AnchorSettings> {
    Settings { anchor: record.settings.anchor.clone() }
}
