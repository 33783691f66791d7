//! Opens the store, and has it served only once it is known to be the latest.

use sealstone::tee::Tee;
use sealstone::tee::sgx::{HostLink, Sgx};
use sealstone::{Db, Enrolment, Error, ErrorKind, Heartbeat, Result, RootKey};
use sealstone_crypto::{SecretKey, random};
use sealstone_server::provision::{AnchorSettings, Provision, Settings};
use sealstone_server::{Server, Setup};

use crate::certificate;
use crate::records::Record;

pub struct Keeper {
    tee: Sgx,
    link: HostLink,
    trusted_bytes: usize,
    /// The store that is served.
    db: Option<Db>,
    /// How far that had come when the owner last had it closed.
    heartbeat: Option<Heartbeat>,
    last_reason: String,
    /// Why the anchor from before the last provisioning could not be retired.
    leftover: Option<Error>,
}

impl Keeper {
    pub fn new(tee: Sgx, link: HostLink, trusted_bytes: usize) -> Self {
        Self {
            tee,
            link,
            trusted_bytes,
            db: None,
            heartbeat: None,
            last_reason: String::new(),
            leftover: None,
        }
    }

    /// Opens the store without the owner, if it has an anchor. Returns whether to try that again.
    pub fn resume(&mut self, server: &Server) -> Result<bool> {
        let Err(error) =
            (if self.db.is_some() { Ok(()) } else { self.open(server, &Provision::default()) })
        else {
            return Ok(false);
        };
        self.wait(server, &error).map(|()| error.kind() == ErrorKind::Unavailable)
    }

    pub fn provision(&mut self, server: &Server, request: Provision) -> Result<()> {
        // What is plainly wrong must not interrupt the service.
        request.settings.iter().try_for_each(check)?;
        let was_serving =
            self.db.take().inspect(|db| self.heartbeat = db.close_with_heartbeat().ok());
        if let Err(error) = self.open(server, &request) {
            if was_serving.is_none() || self.open(server, &Provision::default()).is_err() {
                self.wait(server, &error)?;
            }
            return Err(error);
        }
        self.db.iter().filter(|_| request.reencrypt).try_for_each(Db::reencrypt)?;
        self.leftover.take().map_or(Ok(()), |cause| {
            let message = format!(
                "it serves with the new anchor, but the old one still vouches for the store as it was; \
                 overwrite that, or revoke its credentials. The cause: {cause}"
            );
            Err(cause.leading_to(ErrorKind::Unavailable, message))
        })
    }

    fn open(&mut self, server: &Server, request: &Provision) -> Result<()> {
        let annex = Record::read_annex(&self.tee, &self.link);
        let settings = request.settings.as_ref().or(annex.as_ref().map(|record| &record.settings));
        let settings = settings.ok_or_else(|| {
            invalid("it has no settings that this enclave on this CPU has sealed; provision it")
        })?;
        let db = self.open_store(settings, request)?;
        let stored = Record::read(&db)?;
        let record = match (&request.settings, stored.clone()) {
            (Some(settings), stored) => {
                Record { id: stored.map_or(random()?, |old| old.id), settings: settings.clone() }
            }
            (None, stored) => {
                stored.ok_or_else(|| invalid("the store holds no settings; provision it"))?
            }
        };
        if let Some((old, new)) = stored
            .as_ref()
            .and_then(|old| old.settings.anchor.as_ref())
            .zip(record.settings.anchor.as_ref())
        {
            self.leftover = retire(old, new).err();
        }
        if stored.as_ref() != Some(&record) {
            record.write(&db)?;
        }
        if annex.as_ref() != Some(&record) {
            record.write_annex(&self.tee, &self.link)?;
        }
        if record.settings.anchor != settings.anchor {
            let message = "its annex was out of date; it tries again with the store's own settings";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let Settings { names, client_authority, password, proofs, .. } = &record.settings;
        let options = db.default_keyspace().options()?.proofs(*proofs);
        db.keyspace_with(sealstone::DEFAULT_KEYSPACE, options)?;
        if *proofs && db.digest().is_err() {
            db.compact()?;
        }
        let tls = certificate::make(&self.tee.stable_key(&record.id)?, names)?;
        let tls = client_authority
            .iter()
            .try_fold(tls, |tls, pem| tls.client_authority(pem.as_bytes()))?;
        server.set_up(Setup {
            store: Ok(db.clone()),
            tls: Some(tls),
            password: password.as_deref().map(|text| &**text),
        })?;
        eprintln!("sealstone-enclave: serving");
        // Commits go on, so from now on it would vouch for too little.
        (self.db, self.heartbeat, self.last_reason) = (Some(db), None, String::new());
        Ok(())
    }

    fn open_store(&self, settings: &Settings, request: &Provision) -> Result<Db> {
        // Both must hold: the host may have kept this instance while another went further.
        let mut heartbeats =
            Vec::from_iter(request.heartbeat.as_deref().map(str::parse).transpose()?);
        heartbeats.extend(self.heartbeat.clone().filter(|_| !request.accept_rollback));
        let heartbeat = heartbeats.first();
        let anchor = settings.anchor.as_ref().map(|anchor| anchor.anchor()).transpose()?;
        let is_vouched_for = anchor.is_some() || heartbeat.is_some() || request.accept_rollback;
        let unproven =
            || invalid("the store has no anchor, so it needs its latest heartbeat from its owner");
        let is_empty = || {
            let found = Db::builder()
                .trusted_memory(self.trusted_bytes)
                .read_only(true)
                .open_storage(self.link.clone(), &self.tee);
            found.is_err_and(|error| error.kind() == ErrorKind::NotAStore)
        };
        if !(is_vouched_for || (request.create && is_empty())) {
            return Err(unproven());
        }

        let enrolment = match (request.accept_rollback, &heartbeat) {
            (true, _) => Some(Enrolment::Replace),
            (false, heartbeat) => {
                heartbeat.as_ref().and(request.settings.as_ref()).map(|_| Enrolment::IfEmpty)
            }
        };
        let recovery_key = request.recovery_key.as_ref().map(|bytes| RootKey::from_bytes(**bytes));
        let mut builder =
            Db::builder().trusted_memory(self.trusted_bytes).host_memory(self.tee.host_memory());
        builder = builder.cache_size(3 * self.trusted_bytes).create_if_missing(request.create);
        builder = heartbeats.into_iter().fold(builder, sealstone::Builder::expect_heartbeat);
        if let Some(anchor) = anchor {
            builder = enrolment.into_iter().fold(builder.anchor(anchor), sealstone::Builder::enrol);
        }
        builder = recovery_key.iter().fold(builder, sealstone::Builder::recovery_key);

        let (db, is_moved) =
            match (builder.clone().open_storage(self.link.clone(), &self.tee), &recovery_key) {
                (Err(error), Some(key)) if error.kind() == ErrorKind::WrongKey => {
                    (builder.open_storage(self.link.clone(), key)?, true)
                }
                (db, _) => (db?, false),
            };
        if !is_vouched_for && !db.open_report().created {
            return Err(unproven());
        }
        // After a rollback, the digests of the abandoned history must not verify.
        if is_moved
            || request.accept_rollback
            || db.key_slots()?.iter().any(|slot| self.tee.is_outdated(slot))
        {
            db.rotate_keys(&[&self.tee])?;
        }
        Ok(db)
    }

    /// Lets in only the owner, under a certificate that nobody has pinned.
    fn wait(&mut self, server: &Server, cause: &Error) -> Result<()> {
        let reason = format!("waiting for its owner: {cause}");
        if reason == self.last_reason {
            return Ok(());
        }
        eprintln!("sealstone-enclave: {reason}");
        let store = Err(cause.leading_to(cause.kind(), format!("the enclave is {reason}")));
        // A new setup would cut off an owner who is about to provision.
        if std::mem::replace(&mut self.last_reason, reason).is_empty()
            || cause.kind() != ErrorKind::Unavailable
        {
            server.set_up(Setup {
                store,
                tls: Some(certificate::make(&SecretKey::generate()?, &[])?),
                password: None,
            })?;
        }
        Ok(())
    }
}

/// Otherwise the host could restart the store as it was under `old`, with the settings of that time.
fn retire(old: &AnchorSettings, new: &AnchorSettings) -> Result<()> {
    let (old, new) = (old.anchor()?, new.anchor()?);
    if old.location() == new.location() {
        return Ok(());
    }
    // One register can have two addresses. Nothing is committed meanwhile, so it then reads the same.
    let entry = old.read()?;
    if entry.as_ref().map(|entry| &entry.value) == new.read()?.as_ref().map(|entry| &entry.value) {
        return Ok(());
    }
    let swapped = old.swap(entry.map(|entry| entry.version), "sealstone1-retired")?;
    swapped.map(drop).ok_or_else(|| Error::new(ErrorKind::Fenced, "another instance is using it"))
}

fn check(Settings { names, client_authority, password, anchor, .. }: &Settings) -> Result<()> {
    let tls = certificate::make(&SecretKey::generate()?, names)?;
    client_authority.iter().try_fold(tls, |tls, pem| tls.client_authority(pem.as_bytes()))?;
    if password.as_ref().map_or(client_authority.is_none(), |password| password.is_empty()) {
        return Err(invalid(
            "no client could connect; give their authority, or a password that is not empty",
        ));
    }
    anchor.iter().try_for_each(|anchor| anchor.anchor().map(drop))
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
