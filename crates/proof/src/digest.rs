//! Verifies a signed digest, and then proofs against it.

use alloc::vec::Vec;

use crate::error::Error;
use crate::format::{Envelope, Reader, Span, Statement};
use crate::key::PublicKey;
use crate::page::{Entry, Page, pages};

/// How a client knows that a digest is not an old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Freshness {
    /// The digest must cover the commit with this sequence number.
    AtLeast(u64),
    /// The digest must hold these random bytes, which shows that it was signed after they were drawn.
    #[doc(alias = "nonce")]
    Challenge([u8; 32]),
}

/// Checks a digest's signature, keyspace and freshness.
#[derive(Clone, Debug)]
pub struct Verifier {
    key: PublicKey,
    keyspace: Vec<u8>,
    freshness: Freshness,
}

/// One state of a keyspace, which a [`Verifier`] has accepted. It checks any number of proofs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias("signed tree head", "root hash", "Merkle root"))]
pub struct Digest {
    statement: Statement,
    signed: Vec<u8>,
}

impl Verifier {
    /// A verifier for digests of `keyspace` that are signed with `key`. The keyspace that every store
    /// has is called `default`.
    pub fn new(key: PublicKey, keyspace: &str, freshness: Freshness) -> Self {
        Self { key, keyspace: keyspace.into(), freshness }
    }

    /// Checks a signed digest, or the one inside a proof.
    pub fn digest(&self, bytes: &[u8]) -> Result<Digest, Error> {
        let signed = if Statement::has_magic(bytes) {
            bytes
        } else {
            Envelope::decode(&mut Reader(bytes))?.digest
        };
        let statement = Statement::decode(self.key.open(signed)?)?;
        if statement.keyspace != self.keyspace {
            return Err(Error::OtherKeyspace);
        }

        let is_fresh = match self.freshness {
            Freshness::AtLeast(sequence) => statement.sequence >= sequence,
            Freshness::Challenge(challenge) => statement.challenge == Some(challenge),
        };
        if !is_fresh {
            return Err(Error::Stale);
        }
        Ok(Digest { statement, signed: signed.into() })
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

    /// The sequence number of the last commit that the digest covers.
    pub fn sequence(&self) -> u64 {
        self.statement.sequence
    }

    /// The store's time, in milliseconds of Unix time, if any entry of the keyspace has a deadline. Proofs
    /// count what had expired by then as absent.
    pub fn time(&self) -> Option<u64> {
        Some(self.statement.time).filter(|time| *time > 0)
    }

    /// Verifies `proof`, and returns the value of `key`, or `None` if it is proven to have none.
    #[doc(alias("verify_inclusion", "verify_membership"))]
    pub fn get(&self, key: impl AsRef<[u8]>, proof: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let mut page = self.check(proof)?;
        if page.key() != Some(key.as_ref()) {
            return Err(Error::OtherQuestion);
        }
        Ok(page.entries.pop().map(|(_, value)| value))
    }

    /// Verifies one page of the keys from `start` up to `end`. The next page starts at [`Page::next`].
    pub fn page(&self, start: &[u8], end: Option<&[u8]>, proof: &[u8]) -> Result<Page, Error> {
        let page = self.check(proof)?;
        if page.asked() != (Span { start, end }) {
            return Err(Error::OtherQuestion);
        }
        Ok(page)
    }

    /// Verifies a whole range, and returns its entries. `proofs` holds all its pages, one after another.
    pub fn range(
        &self,
        start: &[u8],
        end: Option<&[u8]>,
        proofs: &[u8],
    ) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        let mut next = Some(Vec::from(start));
        for proof in pages(proofs) {
            let page_start = next.ok_or(Error::Malformed)?;
            let mut page = self.page(&page_start, end, proof?)?;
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

    /// Verifies `proof`, whichever key or range it is about. The caller must check that the page
    /// answers what it asked.
    #[doc(alias = "verify")]
    pub fn check(&self, proof: &[u8]) -> Result<Page, Error> {
        let mut input = Reader(proof);
        let envelope = Envelope::decode(&mut input)?;
        input.finish()?;
        if envelope.digest != self.signed {
            return Err(Error::OtherDigest);
        }
        Page::check(&envelope, &self.statement)
    }
}
