use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sealstone_crypto::{Opener, Salt, Sealer, SecretKey, Suite, random};
use sealstone_platform::Result;

use super::header::decode_suite;
use super::{FileHeader, HEADER_BYTES, StoreId};
use crate::base::codec::{Decoder, Parsed, Sink};
use crate::storage::{FileId, FileKind, FileName, InputFile};

/// Far beyond any real date, and within what every system's clock type holds.
const MAX_SECONDS: u64 = 1 << 36;

/// Gives each new file its name and its own key.
pub(crate) struct Keyring {
    store: StoreId,
    suite: Suite,
    generation: u64,
    next_number: AtomicU64,
}

impl Keyring {
    /// New files get ids after `newest`.
    pub fn new(store: StoreId, suite: Suite, newest: FileId) -> Self {
        let next_number = AtomicU64::new(newest.number + 1);
        Self { store, suite, generation: newest.generation, next_number }
    }

    /// The header of a file that comes after all files so far, with no DEK yet.
    pub fn next_header(&self, kind: FileKind) -> FileHeader {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let name = FileName { id: FileId { generation: self.generation, number }, kind };
        FileHeader { store: self.store, name, suite: self.suite, dek_id: [0; 16] }
    }

    /// Draws a fresh DEK for a new table or WAL. The sealer stands just past the header.
    pub fn issue(&self, kind: FileKind) -> Result<(FileKey, Sealer)> {
        let header = FileHeader { dek_id: random()?, ..self.next_header(kind) };
        let dek = SecretKey::generate()?;
        let mut sealer = Sealer::new(&dek, header.suite, &header.encode())?;
        sealer.skip(HEADER_BYTES);
        let issued_seconds = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs().min(MAX_SECONDS));
        Ok((FileKey { header, dek, salt: *sealer.salt(), issued_seconds }, sealer))
    }
}

/// All that the manifest records in order to open one table or WAL.
#[derive(Clone)]
pub(crate) struct FileKey {
    pub header: FileHeader,
    dek: SecretKey,
    salt: Salt,
    /// By the host's clock, so no protection rests on it.
    issued_seconds: u64,
}

impl FileKey {
    pub fn name(&self) -> FileName {
        self.header.name
    }

    pub fn issued(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.issued_seconds)
    }

    pub fn opener(&self) -> Opener {
        Opener::new(&self.dek, self.header.suite, &self.header.encode(), &self.salt)
    }

    /// Checks that `file` begins as the manifest says, and returns its opener. Nothing in the
    /// file's own header is used.
    pub fn unlock(&self, file: &InputFile) -> Result<Opener> {
        let (expected, mut found) = (self.header.encode(), [0; HEADER_BYTES]);
        file.read(0, &mut found)?;
        if expected != found {
            return Err(file.label.tampered("its header differs from the manifest's record"));
        }
        Ok(self.opener())
    }

    pub fn encode(&self, out: &mut impl Sink) {
        self.header.name.id.encode(out);
        out.put_byte(self.header.suite.id());
        out.put(&self.header.dek_id);
        out.put(self.dek.expose());
        out.put(&self.salt);
        out.put_varint(self.issued_seconds);
    }

    pub fn decode(input: &mut Decoder, store: StoreId, kind: FileKind) -> Parsed<Self> {
        let name = FileName { id: FileId::decode(input)?, kind };
        let header =
            FileHeader { store, name, suite: decode_suite(input)?, dek_id: *input.array()? };
        let (dek, salt) = (SecretKey::from_bytes(input.array()?), *input.array()?);
        Ok(Self { header, dek, salt, issued_seconds: input.varint()?.min(MAX_SECONDS) })
    }
}
