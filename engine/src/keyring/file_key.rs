use std::sync::atomic::{AtomicU64, Ordering};

use sealstone_crypto::{Opener, Salt, Sealer, SecretKey, Suite, random};
use sealstone_platform::Result;

use super::header::decode_suite;
use super::{FileHeader, HEADER_BYTES, StoreId};
use crate::base::codec::{Decoder, Parsed, Sink};
use crate::storage::{FileId, FileKind, FileName, InputFile};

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
        Ok((FileKey { header, dek, salt: *sealer.salt() }, sealer))
    }
}

/// All that the manifest records in order to open one table or WAL.
#[derive(Clone)]
pub(crate) struct FileKey {
    pub header: FileHeader,
    dek: SecretKey,
    salt: Salt,
}

impl FileKey {
    pub fn name(&self) -> FileName {
        self.header.name
    }

    /// Checks that `file` begins as the manifest says, and returns its opener. Nothing in the
    /// file's own header is used.
    pub fn unlock(&self, file: &InputFile) -> Result<Opener> {
        let (expected, mut found) = (self.header.encode(), [0; HEADER_BYTES]);
        file.read(0, &mut found)?;
        if expected != found {
            return Err(file.label.tampered("its header differs from the manifest's record"));
        }
        Ok(Opener::new(&self.dek, self.header.suite, &expected, &self.salt))
    }

    pub fn encode(&self, out: &mut impl Sink) {
        self.header.name.id.encode(out);
        out.put_byte(self.header.suite.id());
        out.put(&self.header.dek_id);
        out.put(self.dek.expose());
        out.put(&self.salt);
    }

    pub fn decode(input: &mut Decoder, store: StoreId, kind: FileKind) -> Parsed<Self> {
        let name = FileName { id: FileId::decode(input)?, kind };
        let header =
            FileHeader { store, name, suite: decode_suite(input)?, dek_id: *input.array()? };
        Ok(Self { header, dek: SecretKey::from_bytes(input.array()?), salt: *input.array()? })
    }
}
