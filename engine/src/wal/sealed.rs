//! The operations of erasable keyspaces, which are sealed a second time inside a WAL's record.
//!
//! ```text
//! sealed operation = keyspace id, salt (32 bytes), offset, string of the sealed operation
//! ```
//!
//! The key comes from the keyspace's secret and the salt, and the nonce is the offset. Each operation
//! carries both, so it can be copied to another log unopened, or read beyond damage.

use std::collections::BTreeMap;

use sealstone_crypto::{MAX_SEALED_BYTES, Opener, Salt, Sealer, SecretKey, Suite};
use sealstone_platform::Result;

use crate::types::codec::{Decoder, Malformed, Parsed, Sink};
use crate::types::keyspace::KeyspaceId;
use crate::types::operation::{Mutation, Operation};
use crate::types::sequence::Sequence;

/// The most that this sealing adds to an operation.
pub(crate) const SEALING_OVERHEAD_BYTES: usize = 64;

/// It begins a sealed operation, and follows the other tags of a record.
pub(super) const SEALED: u8 = 9;

const SUITE: Suite = Suite::Aes256Gcm;
const CONTEXT: &[u8] = b"keyspace operations";
/// A larger buffer is freed after use.
const MAX_KEPT_BUFFER_BYTES: usize = 64 << 10;
/// Each takes about 1 KiB of trusted memory.
const MAX_CIPHERS: usize = 256;

pub(crate) struct SealedOperation<'a> {
    pub keyspace: KeyspaceId,
    salt: &'a Salt,
    offset: u64,
    unit: &'a [u8],
}

/// Seals the operations of the keyspaces whose secrets it has been given.
#[derive(Default)]
pub(crate) struct OperationSealers {
    secrets: BTreeMap<KeyspaceId, SecretKey>,
    sealers: BTreeMap<KeyspaceId, Sealer>,
    buffer: Vec<u8>,
}

/// Opens sealed operations. It keeps the latest cipher of each keyspace.
#[derive(Default)]
pub(crate) struct OperationOpener {
    openers: BTreeMap<KeyspaceId, (Salt, Opener)>,
    buffer: Vec<u8>,
}

impl<'a> SealedOperation<'a> {
    pub(super) fn decode(input: &mut Decoder<'a>) -> Parsed<Self> {
        Ok(Self {
            keyspace: KeyspaceId::decode(input)?,
            salt: input.array()?,
            offset: input.varint()?,
            unit: input.string(usize::MAX)?,
        })
    }
}

impl OperationSealers {
    /// `None` is for a keyspace that is not erasable, or is gone.
    pub fn set_secret(&mut self, keyspace: KeyspaceId, secret: Option<&SecretKey>) {
        self.sealers.remove(&keyspace);
        match secret {
            Some(secret) => self.secrets.insert(keyspace, secret.clone()),
            None => self.secrets.remove(&keyspace),
        };
    }

    /// Does all that can fail for one commit, which writes to `keyspaces`.
    #[inline]
    pub fn prepare(&mut self, keyspaces: impl Iterator<Item = KeyspaceId>) -> Result<()> {
        if self.secrets.is_empty() {
            return Ok(());
        }
        if self.sealers.len() > MAX_CIPHERS {
            self.sealers.clear();
        }
        for keyspace in keyspaces {
            let Some(secret) = self.secrets.get(&keyspace) else { continue };
            // No commit comes near half of what one key may seal.
            let has_room = |sealer: &Sealer| sealer.offset() < MAX_SEALED_BYTES / 2;
            if !self.sealers.get(&keyspace).is_some_and(has_room) {
                self.sealers.insert(keyspace, Sealer::new(secret, SUITE, CONTEXT)?);
            }
        }
        Ok(())
    }

    /// Writes a mutation of a prepared commit, sealed if its keyspace is erasable.
    #[inline]
    pub(super) fn encode(&mut self, sequence: Sequence, mutation: &Mutation, out: &mut impl Sink) {
        if !self.secrets.contains_key(&mutation.keyspace) {
            return mutation.encode(out);
        }
        let sealer = self.sealers.get_mut(&mutation.keyspace).expect("the commit was prepared");
        out.put_byte(SEALED);
        mutation.keyspace.encode(out);
        out.put(sealer.salt());
        out.put_varint(sealer.offset());

        mutation.operation.encode(&mut self.buffer);
        let sealed = sealer.seal_tail(&sequence.0.to_le_bytes(), &mut self.buffer, 0);
        sealed.expect("the sealer had room for the commit");
        out.put_string(&self.buffer);
        self.buffer.clear();
        self.buffer.shrink_to(MAX_KEPT_BUFFER_BYTES);
    }
}

impl OperationOpener {
    pub fn open(
        &mut self,
        sequence: Sequence,
        sealed: &SealedOperation,
        secret: &SecretKey,
    ) -> Parsed<Mutation<'_>> {
        let SealedOperation { keyspace, salt, offset, unit } = *sealed;
        if self.openers.get(&keyspace).is_none_or(|(known_salt, _)| known_salt != salt) {
            if self.openers.len() >= MAX_CIPHERS {
                self.openers.clear();
            }
            self.openers.insert(keyspace, (*salt, Opener::new(secret, SUITE, CONTEXT, salt)));
        }
        let (_, opener) = &self.openers[&keyspace];

        unit.clone_into(&mut self.buffer);
        let plain = opener.open(offset, &sequence.0.to_le_bytes(), &mut self.buffer);
        let plain = plain.map_err(|_| Malformed("an operation lacks its keyspace's seal"))?;
        let mut input = Decoder::new(plain.bytes());
        let operation = Operation::decode(&mut input)?;
        input.finish()?;
        Ok(Mutation { keyspace, operation })
    }
}
