use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sealstone_crypto::{Mac, Opener, Salt, Sealer, SecretKey, Suite, derive, random};
use sealstone_platform::{DataKeyId, Error, ErrorKind, Result};
use sealstone_prover::Salts;

use super::header::decode_suite;
use super::{Custodian, Deposit, FileHeader, HEADER_BYTES, StoreId};
use crate::base::codec::{Decoder, Malformed, Parsed, Sink};
use crate::base::lock::Lock;
use crate::storage::{FileId, FileKind, FileLabel, FileName, InputFile};

/// Far beyond any real date, and within what every system's clock type holds.
const MAX_SECONDS: u64 = 1 << 36;

/// Gives each new file its name and its own key.
pub(crate) struct Keyring {
    pub store: StoreId,
    /// Without one, data keys are drawn here and kept in the manifest.
    pub custodian: Option<Custodian>,
    suite: Suite,
    generation: u64,
    next_number: AtomicU64,
    /// A compaction worker has only these, last first.
    reserved: Option<Lock<Vec<FileKey>>>,
}

impl Keyring {
    /// New files get ids after `newest`.
    pub fn new(store: StoreId, suite: Suite, newest: FileId) -> Self {
        let next_number = AtomicU64::new(newest.number + 1);
        Self {
            store,
            custodian: None,
            suite,
            generation: newest.generation,
            next_number,
            reserved: None,
        }
    }

    /// Issues `keys`, which have their DEKs, and no others.
    pub fn of_reserved(store: StoreId, keys: Vec<FileKey>) -> Self {
        let reserved = Some(Lock::new(keys.into_iter().rev().collect()));
        Self { reserved, ..Self::new(store, Suite::default(), FileId::default()) }
    }

    pub fn with_custodian(self, custodian: Option<Custodian>) -> Self {
        Self { custodian, ..self }
    }

    /// Every file so far has a lower id, and no later one has.
    pub fn next_id(&self) -> FileId {
        FileId { generation: self.generation, number: self.next_number.load(Ordering::Relaxed) }
    }

    /// The header of a file that comes after all files so far, with no DEK yet.
    pub fn next_header(&self, kind: FileKind) -> FileHeader {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let name = FileName { id: FileId { generation: self.generation, number }, kind };
        FileHeader { store: self.store, name, suite: self.suite, dek_id: DataKeyId::default() }
    }

    /// Gets a fresh DEK for a new table or WAL. The sealer stands just past the header.
    pub fn issue(&self, kind: FileKind) -> Result<(FileKey, Sealer)> {
        if let Some(reserved) = &self.reserved {
            let exhausted = || {
                Error::new(ErrorKind::Unavailable, "the job needs more files than it has keys for")
            };
            let key =
                reserved.lock().pop().filter(|key| key.secret().is_some()).ok_or_else(exhausted)?;
            // A salt of its own, since another attempt may have had this key.
            let mut sealer = Sealer::new(
                key.secret().expect("it was checked"),
                key.header.suite,
                &key.header.encode(),
            )?;
            sealer.skip(HEADER_BYTES);
            return Ok((FileKey { salt: *sealer.salt(), ..key }, sealer));
        }
        let (dek_id, dek) = match &self.custodian {
            Some(custodian) => custodian.take()?,
            None => (DataKeyId(random()?), SecretKey::generate()?),
        };
        let header = FileHeader { dek_id, ..self.next_header(kind) };
        let mut sealer = Sealer::new(&dek, header.suite, &header.encode())?;
        let dek = match self.custodian {
            Some(_) => Dek::Deposited(Deposit::of(dek_id, &dek).check, Some(dek)),
            None => Dek::Held(dek),
        };
        sealer.skip(HEADER_BYTES);
        let issued_seconds = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs().min(MAX_SECONDS));
        Ok((FileKey { header, dek, salt: *sealer.salt(), issued_seconds }, sealer))
    }
}

/// All that the manifest records in order to open one table or WAL.
#[derive(Clone)]
pub(crate) struct FileKey {
    pub header: FileHeader,
    dek: Dek,
    salt: Salt,
    /// By the host's clock, so no protection rests on it.
    issued_seconds: u64,
}

#[derive(Clone)]
enum Dek {
    /// The manifest has the key.
    Held(SecretKey),
    /// It has only a check value. The key is here once it has been fetched.
    Deposited(Mac, Option<SecretKey>),
}

impl FileKey {
    pub fn name(&self) -> FileName {
        self.header.name
    }

    pub fn issued(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.issued_seconds)
    }

    /// The time of issue is rounded down, so this holds only for keys that are surely older.
    pub fn is_older_than(&self, cutoff: SystemTime) -> bool {
        self.issued() + Duration::from_secs(1) <= cutoff
    }

    /// `None` if the manifest itself has the key.
    pub fn deposit(&self) -> Option<Deposit> {
        let Dek::Deposited(check, _) = self.dek else { return None };
        Some(Deposit { id: self.header.dek_id, check })
    }

    /// Takes what was fetched for the deposit.
    pub fn supply(&mut self, fetched: Option<SecretKey>) {
        if let Dek::Deposited(_, key) = &mut self.dek {
            *key = fetched;
        }
    }

    /// Makes the next manifest hold the key itself.
    pub fn withdraw(&mut self) {
        if let Dek::Deposited(_, Some(key)) = &self.dek {
            self.dek = Dek::Held(key.clone());
        }
    }

    /// Only a salvage goes on without a key, and so meets this error.
    pub fn opener(&self, label: &FileLabel) -> Result<Opener> {
        Ok(Opener::new(self.dek(label)?, self.header.suite, &self.header.encode(), &self.salt))
    }

    /// For the leaves of a table's Merkle tree.
    pub fn leaf_salts(&self, label: &FileLabel) -> Result<Salts> {
        Ok(Salts(derive("sealstone 1 leaf salts", self.dek(label)?, &[&self.salt])))
    }

    /// The DEK, unless it has yet to be fetched.
    pub fn secret(&self) -> Option<&SecretKey> {
        match &self.dek {
            Dek::Held(dek) | Dek::Deposited(_, Some(dek)) => Some(dek),
            Dek::Deposited(_, None) => None,
        }
    }

    /// A record that can be shown to someone who gets the DEK another way.
    pub fn concealed(&self) -> Self {
        let dek = match &self.dek {
            Dek::Held(dek) => Dek::Deposited(Deposit::of(self.header.dek_id, dek).check, None),
            Dek::Deposited(check, _) => Dek::Deposited(*check, None),
        };
        Self { dek, ..self.clone() }
    }

    /// This key, with the salt that the worker drew who wrote its file.
    pub fn salted_like(&self, written: &Self) -> Self {
        Self { salt: written.salt, ..self.clone() }
    }

    fn dek(&self, label: &FileLabel) -> Result<&SecretKey> {
        self.secret().ok_or_else(|| label.tampered("its data key is gone"))
    }

    /// Checks that `file` begins as the manifest says, and returns its opener. Nothing in the
    /// file's own header is used.
    pub fn unlock(&self, file: &InputFile) -> Result<Opener> {
        let (expected, mut found) = (self.header.encode(), [0; HEADER_BYTES]);
        file.read(0, &mut found)?;
        if expected != found {
            return Err(file.label.tampered("its header differs from the manifest's record"));
        }
        self.opener(&file.label)
    }

    pub fn encode(&self, out: &mut impl Sink) {
        self.header.name.id.encode(out);
        out.put_byte(self.header.suite.id());
        out.put(&self.header.dek_id.0);
        let (custody, bytes) = match &self.dek {
            Dek::Held(key) => (0, key.expose()),
            Dek::Deposited(check, _) => (1, check.as_bytes()),
        };
        out.put_byte(custody);
        out.put(bytes);
        out.put(&self.salt);
        out.put_varint(self.issued_seconds);
    }

    pub fn decode(input: &mut Decoder, store: StoreId, kind: FileKind) -> Parsed<Self> {
        let name = FileName { id: FileId::decode(input)?, kind };
        let suite = decode_suite(input)?;
        let header = FileHeader { store, name, suite, dek_id: DataKeyId(*input.array()?) };
        let dek = match (input.byte()?, input.array()?) {
            (0, key) => Dek::Held(SecretKey::from_bytes(key)),
            (1, check) => Dek::Deposited(Mac::from_bytes(*check), None),
            _ => return Err(Malformed("a data key is kept in no known way")),
        };
        let salt = *input.array()?;
        Ok(Self { header, dek, salt, issued_seconds: input.varint()?.min(MAX_SECONDS) })
    }
}
