//! Opens the store and the keyspace that the options name, and closes the store after a command.

use std::path::Path;
use std::sync::Arc;

use sealstone::{
    Anchor, Builder, DEFAULT_KEYSPACE, DataKeyCache, Db, ErrorKind, KeyProvider, Keyspace,
    MemoryStorage, Replica, RootKey,
};

use super::anchors::AnchorUrl;
use super::location::IfMissing;
use super::options::StoreOptions;
use super::services::{self, Settings};
use super::urls;
use crate::failure::{Code, Failure};
use crate::input::read_passphrase;
use crate::output::note;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Read,
    /// The store must exist.
    Write,
    /// Like `Write`, but a missing store is created.
    Create,
}

impl StoreOptions {
    /// Tells the clients of all services where this process runs. Call it before anything else.
    pub fn configure_services(&self) {
        services::configure(Settings { link: self.location.host_link.clone(), tee: self.tee });
    }

    /// The anchor at `url`, reached with the options' credentials.
    pub fn anchor_at(&self, url: &str) -> Result<Arc<dyn Anchor>, Failure> {
        AnchorUrl { url, key_url: self.effective_key_url().as_deref() }.anchor()
    }

    /// Opens the store, runs `work` on it, and closes it.
    pub fn with_store<T>(
        &self,
        dir: &Path,
        mode: Mode,
        work: impl FnOnce(&Db) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let builder = self.builder(mode)?;
        if self.location.is_replica && mode == Mode::Read {
            return work(&self.open_replica(builder, dir)?.current()?);
        }
        run_and_close(self.open(builder, dir)?, work)
    }

    /// Reads the key and opens the store, for a command that adds to [`Self::builder`].
    pub fn open(&self, builder: Builder, dir: &Path) -> Result<Db, Failure> {
        self.location.open(builder, dir, &self.key()?)
    }

    /// Opens a replica that moves on only when it is told to refresh.
    pub fn open_replica(&self, builder: Builder, dir: &Path) -> Result<Replica, Failure> {
        let key = self.key()?;
        let storage = self.location.storage(dir, IfMissing::Fail)?;
        Ok(builder.background_threads(0).open_replica(storage, key)?)
    }

    /// Opens the store for writing, or creates it.
    ///
    /// `dry_run` is the first step of the command's work. Before a store is created, it runs on one
    /// in memory, so that a command that would be refused leaves no empty store behind.
    pub fn open_or_create<T>(
        &self,
        dir: &Path,
        key: &dyn KeyProvider,
        dry_run: impl FnOnce(&Db) -> Result<T, Failure>,
    ) -> Result<Db, Failure> {
        let builder = self.builder(Mode::Write)?;
        match self.location.try_open(builder.clone(), dir, key)? {
            Err(error) if error.kind() == ErrorKind::NotAStore => {}
            outcome => return Ok(outcome?),
        }

        let in_memory = Db::builder().background_threads(0).cache_size(0);
        dry_run(&in_memory.open_storage(MemoryStorage::new(), &RootKey::generate()?)?)?;
        self.location.open(builder.create_if_missing(true), dir, key)
    }

    /// A builder with all that the options set.
    pub fn builder(&self, mode: Mode) -> Result<Builder, Failure> {
        let mut builder = Db::builder()
            .read_only(mode == Mode::Read)
            .create_if_missing(mode == Mode::Create)
            .replica_lag(self.location.replica_lag.unwrap_or_default());
        if self.location.is_volume {
            builder = builder.volume(Default::default());
        }
        if let Some(heartbeat) = &self.expect {
            builder = builder.expect_heartbeat(heartbeat.clone());
        }
        if let Some(url) = &self.anchor {
            builder = builder.anchor(self.anchor_at(url)?);
        }
        let key_url = self.effective_key_url();
        let anchor =
            self.anchor.as_deref().map(|url| AnchorUrl { url, key_url: key_url.as_deref() });
        builder = self.clock.apply(builder, anchor)?;
        builder = self.secrets.apply(builder)?;
        self.add_data_keys(builder)
    }

    fn add_data_keys(&self, builder: Builder) -> Result<Builder, Failure> {
        let source = self.data_keys.as_deref().map(urls::data_keys).transpose()?;
        match (source, &self.data_key_cache, &self.cache_passphrase_file) {
            (None, None, _) => Ok(builder),
            (Some(source), None, _) => Ok(builder.data_keys(source)),
            (Some(source), Some(cache_dir), Some(passphrase_file)) => {
                let passphrase = read_passphrase(passphrase_file)?;
                Ok(builder.data_keys(DataKeyCache::open(cache_dir, &passphrase, source)?))
            }
            _ => Err(Failure::bad_input(
                "--data-key-cache needs --data-keys and --cache-passphrase-file; pass those too",
            )),
        }
    }

    pub fn keyspace_name(&self) -> &str {
        self.keyspace.as_deref().unwrap_or(DEFAULT_KEYSPACE)
    }

    /// The chosen keyspace, which is created if need be.
    pub fn open_keyspace(&self, db: &Db) -> Result<Keyspace, Failure> {
        Ok(db.keyspace(self.keyspace_name())?)
    }

    /// The chosen keyspace. If there is none, the command ends with `code`.
    pub fn existing_keyspace(&self, db: &Db, code: Code) -> Result<Keyspace, Failure> {
        db.find_keyspace(self.keyspace_name())?.ok_or_else(|| no_keyspace(code))
    }

    /// What the store's freshness is checked against, if anything.
    pub fn freshness_source(&self) -> Option<&'static str> {
        if self.anchor.is_some() {
            return Some("anchor");
        }
        self.expect.is_some().then_some("heartbeat")
    }
}

/// Closes the store whatever `work` returns, so that what it committed is durable.
pub fn run_and_close<T>(
    db: Db,
    work: impl FnOnce(&Db) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let opened = db.open_report();
    note_torn_bytes(opened.torn_wal_bytes + opened.torn_manifest_bytes);

    let outcome = work(&db);
    let Err(close_error) = db.close() else { return outcome };
    match outcome {
        Ok(_) => Err(Failure::from(close_error).map_message(|cause| {
            format!("{cause}\nOnly closing failed, so the command's changes may have been stored.")
        })),
        Err(failure) => {
            Err(failure.map_message(|first| format!("{first}\nClosing failed too: {close_error}")))
        }
    }
}

pub fn no_keyspace(code: Code) -> Failure {
    Failure::new(
        code,
        "the store has no such keyspace; `sealstone keyspace list DIR` shows its names",
    )
}

/// Says so if the store no longer has `old_format`. `cause` is what has needed the new one.
pub fn note_upgrade(db: &Db, old_format: u16, cause: &str) {
    let format = db.format_version();
    if format > old_format {
        note(&format!("upgraded the store to format {format}, which {cause} need"));
    }
}

pub fn note_torn_bytes(bytes: u64) {
    if bytes > 0 {
        note(&format!("ignored {bytes} bytes at the end of a log, as a crash leaves them"));
    }
}
