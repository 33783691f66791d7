//! Opening the store and the keyspace that the options name.

use std::path::Path;

use sealstone::{Builder, DEFAULT_KEYSPACE, Db, Keyspace, RootKey};

use crate::arguments::Access;
use crate::failure::{Code, Failure};
use crate::note;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Read,
    Write,
    Create,
}

impl Access {
    /// Closes the store whatever `work` returns, so that what it committed is durable.
    pub fn with_store<T>(
        &self,
        dir: &Path,
        mode: Mode,
        work: impl FnOnce(&Db) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let builder =
            self.builder().read_only(mode == Mode::Read).create_if_missing(mode == Mode::Create);
        let db = builder.open(dir, &self.key()?)?;
        note_torn_bytes(db.open_report().torn_wal_bytes + db.open_report().torn_manifest_bytes);
        match (work(&db), db.close()) {
            (outcome, Ok(())) => outcome,
            (Ok(_), Err(error)) => Err(error.into()),
            (Err(failure), Err(error)) => {
                Err(failure.reworded(|first| format!("{first}\nClosing failed too: {error}")))
            }
        }
    }

    /// The chosen keyspace, which is created if need be.
    pub fn keyspace(&self, db: &Db) -> Result<Keyspace, Failure> {
        Ok(db.keyspace(self.keyspace.as_deref().unwrap_or(DEFAULT_KEYSPACE))?)
    }

    /// The chosen keyspace. If there is none, the command ends with `code`.
    pub fn existing_keyspace(&self, db: &Db, code: Code) -> Result<Keyspace, Failure> {
        db.find_keyspace(self.keyspace.as_deref().unwrap_or(DEFAULT_KEYSPACE))?
            .ok_or_else(|| no_keyspace(code))
    }

    pub fn builder(&self) -> Builder {
        self.expect.iter().cloned().fold(Db::builder(), Builder::expect_heartbeat)
    }

    pub fn key(&self) -> Result<RootKey, Failure> {
        let path = self.key_file.as_ref().ok_or_else(|| {
            let message = "no key was given; pass --key-file FILE or set SEALSTONE_KEY_FILE \
                           (`sealstone keygen FILE` makes a key)";
            Failure::new(Code::BadInput, message)
        })?;
        RootKey::from_file(path).map_err(|error| Failure::new(Code::BadInput, error.to_string()))
    }
}

pub fn no_keyspace(code: Code) -> Failure {
    Failure::new(
        code,
        "the store has no such keyspace; `sealstone keyspace list DIR` shows its names",
    )
}

pub fn note_torn_bytes(bytes: u64) {
    if bytes > 0 {
        note(&format!("ignored {bytes} bytes at the end of a log, as a crash leaves them"));
    }
}
