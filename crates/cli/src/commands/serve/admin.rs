//! Carries out administrators' requests, from the admin socket and from `SEALSTONE.ADMIN`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sealstone::{Builder, Db, Error, ErrorKind, Heartbeat};
use sealstone_server::Server;
use sealstone_server::failover::Failover;
use serde_json::json;

use super::options::Options;
use super::own_key::OwnKey;
use crate::admin::{Envelope, Request, encode_reply, exchange, keys, socket, stats, tasks};
use crate::daemon::sockets::{self, SocketFile};
use crate::failure::{Code, Failure};
use crate::open::{
    IfMissing, Key, KeyBytes, KeyMaterial, Location, RotationPolicy, StoreOptions, is_remote,
};
use crate::output::Report;
use crate::output::logs::{self, OPERATOR};

/// Each has a thread, so that a heartbeat need not wait for a backup.
const MAX_LOCAL_REQUESTS: usize = 32;

const KEY_REMOVED: &str = "the server's own key no longer opens the store; give the server a key \
                           that does before it next starts, and its replicas too";

pub struct Administration {
    server: Arc<Server>,
    dir: PathBuf,
    location: Location,
    builder: Builder,
    has_anchor: bool,
    reencryption_rate: u64,
    key: OwnKey,
    failover: Option<Arc<Failover>>,
}

impl Administration {
    /// Answers `SEALSTONE.ADMIN` from now on. `builder` and `key` are those that opened the store.
    pub fn start(
        server: &Arc<Server>,
        store: &StoreOptions,
        options: &Options,
        builder: Builder,
        key: OwnKey,
        failover: Option<Arc<Failover>>,
    ) -> Arc<Self> {
        let administration = Arc::new(Self {
            server: server.clone(),
            dir: options.dir.clone(),
            location: store.location.without_object_cache(),
            builder,
            has_anchor: store.anchor.is_some(),
            reencryption_rate: options.reencryption_rate,
            key,
            failover,
        });
        let handler = administration.clone();
        server.on_admin_request(move |db, payload| Ok(handler.answer(db, payload)));
        administration
    }

    /// Answers on the admin socket too, if this server is the one writer that a store in a directory can have.
    pub fn listen_in_store_directory(self: &Arc<Self>) -> Result<Option<SocketFile>, Failure> {
        let has_exclusive_lock = !self.server.status().is_replica && self.failover.is_none();
        if !has_exclusive_lock || self.location.is_volume || is_remote(&self.dir) {
            return Ok(None);
        }
        let (listener, file) = match socket::bind(&self.dir) {
            Ok(bound) => bound,
            // Some file systems have no sockets, and a store can be served from those too.
            Err(error) => {
                tracing::warn!(target: OPERATOR, %error, "there is no admin socket, so commands need --server");
                return Ok(None);
            }
        };

        let this = self.clone();
        let serve = move |stream| {
            let store_key = || keys::store_key(&this.server.db()?, &*this.key.lock());
            let answer = |payload: &[u8]| match this.server.db() {
                Ok(db) => this.answer(&db, payload),
                Err(error) => encode_reply(Err(error.into())),
            };
            if let Err(failure) = exchange::serve(stream, store_key, answer) {
                tracing::warn!(error = failure.to_string(), "refused an admin request");
            }
        };
        sockets::spawn(move || {
            sockets::serve_each(listener.incoming(), MAX_LOCAL_REQUESTS, serve)
        })?;
        Ok(Some(file))
    }

    fn answer(&self, db: &Db, payload: &[u8]) -> Vec<u8> {
        encode_reply(Envelope::decode(payload).and_then(|envelope| self.run_and_log(db, envelope)))
    }

    fn run_and_log(&self, db: &Db, envelope: Envelope) -> Result<Report, Failure> {
        let request = envelope.request.name();
        tracing::info!(target: OPERATOR, request, "an admin request begins");
        let outcome = self.run(db, envelope);
        match &outcome {
            Ok(_) => tracing::info!(target: OPERATOR, request, "an admin request is done"),
            Err(failure) => {
                let error = failure.to_string();
                tracing::warn!(target: OPERATOR, request, error, "an admin request has failed");
                if failure.code() == Code::Tampered {
                    self.server.report(&Error::new(ErrorKind::Tampered, error));
                }
            }
        }
        outcome
    }

    fn run(&self, db: &Db, Envelope { request, expect }: Envelope) -> Result<Report, Failure> {
        if request.needs_writer() && db.is_read_only() {
            let role = if self.failover.is_some() { "standby" } else { "replica" };
            let message = format!("this server is a {role}; send {} to the writer", request.name());
            return Err(Failure::new(Code::Other, message));
        }
        if let Some(heartbeat) = &expect {
            self.check_reached(db, heartbeat.parse()?)?;
        }
        match request {
            Request::Backup { destination } => self.backup(db, destination.as_ref()),
            Request::Compact(compaction) => tasks::compact(db, compaction),
            Request::Heartbeat => Ok(Report::heartbeat(&db.heartbeat()?)),
            Request::ListKeys => keys::list(db),
            Request::AddKeys { new, recovery } => {
                keys::add(db, &providers(&new)?, recovery.as_ref().map(KeyBytes::key).as_ref())
            }
            Request::RotateKeys { new, current, policy } => {
                self.rotate(db, &new, current.as_ref(), policy)
            }
            Request::Reencrypt { files, max_bytes_per_second } => {
                self.check_rate(max_bytes_per_second)?;
                tasks::reencrypt(db, files)
            }
            Request::Promote => self.promote(),
            Request::Stats { keyspace } => stats::report(db, keyspace.as_deref()),
            Request::Verify if self.has_anchor => {
                // A replica has asked the anchor at its last refresh.
                if !db.is_read_only() {
                    db.confirm_fresh()?;
                }
                tasks::verify(db, Some("anchor"))
            }
            Request::Verify => tasks::verify(db, expect.and(Some("heartbeat"))),
        }
    }

    /// Only an open checks a heartbeat, so this opens a replica. That must meet the server's own
    /// heartbeat too, or the host could show it a newer copy than the one that is served.
    fn check_reached(&self, db: &Db, expected: Heartbeat) -> Result<(), Failure> {
        if self.location.is_volume || db.is_read_only() {
            return Err(Failure::bad_input(
                "the server of a replica or a volume checks --expect only when it starts; leave it out",
            ));
        }
        let own = db.heartbeat()?;
        let is_ahead = expected.epoch() > own.epoch() || expected.sequence() > own.sequence();

        let builder = self.builder.clone().background_threads(0).cache_size(0);
        let files = self.location.storage(&self.dir, IfMissing::Fail)?;
        let key = self.key.lock().clone();
        let builder = builder.expect_heartbeat(expected).expect_heartbeat(own);
        // A replica that races the writer logs deleted files as not genuine, before it tries again.
        logs::unlogged(|| builder.open_replica(files, key))?;
        if is_ahead {
            let message =
                "the server has an older copy of the store than the heartbeat; restart it";
            return Err(Failure::new(Code::NotFresh, message));
        }
        Ok(())
    }

    fn promote(&self) -> Result<Report, Failure> {
        let Some(failover) = &self.failover else {
            return Err(Failure::bad_input(
                "that server does not fail over; start it with --standby or --failover-after",
            ));
        };
        failover.promote()?;
        Ok(Report::new(json!({ "role": "writer" }), |out| {
            writeln!(out, "the server is the writer")
        }))
    }

    fn backup(&self, db: &Db, destination: &Path) -> Result<Report, Failure> {
        if destination.is_relative() && !is_remote(destination) {
            return Err(Failure::bad_input(
                "the server writes the backup on its own machine; give an absolute path there",
            ));
        }
        tasks::backup(db, &self.location, &self.dir, destination)
    }

    /// An open store's rate is fixed.
    fn check_rate(&self, max_bytes_per_second: Option<u64>) -> Result<(), Failure> {
        let rate = self.reencryption_rate;
        if max_bytes_per_second.is_some_and(|max| max < rate) {
            return Err(Failure::bad_input(format!(
                "the server re-encrypts {rate} bytes a second, which is above --rate; leave that \
                 out, or start the server with a lower --reencryption-rate"
            )));
        }
        Ok(())
    }

    /// If the rotation removes the server's key, it goes on with one that stays. A later rotation that
    /// keeps the current key must not bring the removed one back.
    fn rotate(
        &self,
        db: &Db,
        new: &[KeyMaterial],
        current: Option<&KeyMaterial>,
        policy: RotationPolicy,
    ) -> Result<Report, Failure> {
        let new = providers(new)?;
        let mut own = self.key.lock();
        let current = current.map_or_else(|| Ok(own.clone()), KeyMaterial::provider)?;
        let mut outcome = keys::rotate(db, &new, &current, policy);

        // Even a rotation that has failed may have taken effect.
        let opens = |key: &Key| keys::store_key(db, key).is_ok();
        if !opens(&own)
            && let Some(kept) = new.into_iter().chain([current]).find(opens)
        {
            *own = kept;
            tracing::warn!(target: OPERATOR, "{KEY_REMOVED}");
            if let Ok(report) = &mut outcome {
                report.add_note(KEY_REMOVED);
            }
        }
        outcome
    }
}

fn providers(materials: &[KeyMaterial]) -> Result<Vec<Key>, Failure> {
    materials.iter().map(KeyMaterial::provider).collect()
}
