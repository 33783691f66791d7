use alloc::vec::Vec;

use crate::format::{Envelope, Reader, Span, Statement};
use crate::{Entry, Error, Page, PublicKey, pages};

/// How a client knows that a digest is not an old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Freshness {
    /// It covers the commit with this sequence.
    AtLeast(u64),
    /// It was signed after the client drew these random bytes.
    Challenge([u8; 32]),
}

/// What a client demands of a digest.
#[derive(Clone, Debug)]
pub struct Verifier {
    key: PublicKey,
    keyspace: Vec<u8>,
    freshness: Freshness,
}

/// One state of a keyspace, which a [`Verifier`] has accepted. It checks any number of proofs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digest {
    statement: Statement,
    signed: Vec<u8>,
}

impl Verifier {
    /// The keyspace that every store has is called `default`.
    pub fn new(key: PublicKey, keyspace: &str, freshness: Freshness) -> Self {
        Self { key, keyspace: keyspace.into(), freshness }
    }

    /// Checks a signed digest, or the one inside a proof.
    pub fn digest(&self, bytes: &[u8]) -> Result<Digest, Error> {
        let signed = if Statement::is_in(bytes) {
            bytes
        } else {
            Envelope::decode(&mut Reader(bytes))?.digest
        };
        let statement = Statement::decode(self.key.open(signed)?)?;
        let is_fresh = match self.freshness {
            Freshness::AtLeast(sequence) => statement.sequence >= sequence,
            Freshness::Challenge(challenge) => statement.challenge == Some(challenge),
        };
        match (statement.keyspace == self.keyspace, is_fresh) {
            (false, _) => Err(Error::OtherKeyspace),
            (_, false) => Err(Error::Stale),
            _ => Ok(Digest { statement, signed: signed.into() }),
        }
    }
}

impl Digest {
    /// The store's identity.
    pub fn store(&self) -> [u8; 16] {
        self.statement.store
    }

    /// How many writable opens and key changes the store had been through.
    pub fn epoch(&self) -> u64 {
        self.statement.epoch
    }

    /// The last commit that it covers.
    pub fn sequence(&self) -> u64 {
        self.statement.sequence
    }

    /// The value of `key`, or `None` if it is proven to have none.
    pub fn get(&self, key: impl AsRef<[u8]>, proof: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let mut page = self.check(proof)?;
        if page.key() != Some(key.as_ref()) {
            return Err(Error::OtherQuestion);
        }
        Ok(page.entries.pop().map(|(_, value)| value))
    }

    /// One page of the keys from `start` up to `end`. The one after it starts at [`Page::next`].
    pub fn page(&self, start: &[u8], end: Option<&[u8]>, proof: &[u8]) -> Result<Page, Error> {
        let page = self.check(proof)?;
        if page.asked() == (Span { start, end }) { Ok(page) } else { Err(Error::OtherQuestion) }
    }

    /// All entries from `start` up to `end`, from all pages one after another.
    pub fn range(
        &self,
        start: &[u8],
        end: Option<&[u8]>,
        proofs: &[u8],
    ) -> Result<Vec<Entry>, Error> {
        let (mut entries, mut next) = (Vec::new(), Some(Vec::from(start)));
        for proof in pages(proofs) {
            let mut page = self.page(&next.ok_or(Error::Malformed)?, end, proof?)?;
            entries.append(&mut page.entries);
            next = page.next;
        }
        if next.is_none() { Ok(entries) } else { Err(Error::Incomplete) }
    }

    /// Like [`Digest::range`], for the keys that begin with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>, proofs: &[u8]) -> Result<Vec<Entry>, Error> {
        let prefix = prefix.as_ref();
        let last = prefix.iter().rposition(|byte| *byte != 0xff);
        let end = last.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        self.range(prefix, end.as_deref(), proofs)
    }

    /// Whatever `proof` proves. It is up to the caller to see that this is what was asked.
    pub fn check(&self, proof: &[u8]) -> Result<Page, Error> {
        let mut input = Reader(proof);
        let envelope = Envelope::decode(&mut input)?;
        input.finish()?;
        if envelope.digest != self.signed {
            return Err(Error::OtherDigest);
        }
        Page::check(&envelope, &self.statement.runs)
    }
}
