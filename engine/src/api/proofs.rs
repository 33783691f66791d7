//! Signed digests, and the proofs that they make.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, Result};
use sealstone_proof::PublicKey;

use super::db::Db;
use super::keyspace::{Keyspace, Scope};
use super::range::KeyRange;
use crate::store::{SignedTrees, Store};
use crate::types::limits::check_key;
use crate::types::span::Span;

const DEFAULT_PAGE_BYTES: usize = 256 << 10;

/// A keyspace's state at one moment, signed. It makes proofs about that state, which anyone can
/// [check](crate::proof) with the store's public key.
///
/// Like an iterator, it keeps the store open, and keeps that moment's memtables and files from being freed.
///
/// ```
/// # use sealstone::{Db, KeyspaceOptions, MemoryStorage, RootKey};
/// use sealstone::proof::{Freshness, Verifier};
///
/// let builder = Db::builder().default_keyspace(KeyspaceOptions::new().proofs(true));
/// let db = builder.open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// let sequence = db.batch().put("ada", "admin").commit_numbered()?;
/// let proof = db.digest()?.prove("ada")?;
///
/// let client = Verifier::new(db.public_key()?, "default", Freshness::AtLeast(sequence));
/// assert_eq!(client.digest(&proof)?.get("ada", &proof)?.unwrap(), b"admin");
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("MerkleRoot", "SignedTreeHead"))]
#[derive(Clone)]
pub struct SignedDigest(Arc<Shared>);

struct Shared {
    /// It comes first, so that it releases its files while the store is open.
    signed: SignedTrees,
    store: Arc<Store>,
}

/// The proofs of one range, in key order. There is at least one, and they end after an error.
#[must_use = "pages are made only when they are asked for"]
pub struct ProofPages {
    digest: SignedDigest,
    /// The part of the range that no page has covered yet.
    rest: Option<Span>,
    page_bytes: usize,
}

impl Db {
    /// The key that checks this store's digests. [`Db::rotate_keys`] replaces it, and so does a restore.
    pub fn public_key(&self) -> Result<PublicKey> {
        Ok(self.store().signer()?.public_key())
    }

    /// The sequence of the last visible commit. Every commit that has returned is at or before it.
    ///
    /// Call [`Db::sync`] before a client relies on it: after a crash, another commit can take the number of
    /// one that was not durable.
    #[doc(alias("latest_sequence_number", "seqno"))]
    pub fn sequence(&self) -> u64 {
        self.store().tree.visible().0
    }

    /// See [`Keyspace::digest`].
    pub fn digest(&self) -> Result<SignedDigest> {
        self.default.digest()
    }

    /// See [`Keyspace::digest_for`].
    pub fn digest_for(&self, challenge: [u8; 32]) -> Result<SignedDigest> {
        self.default.digest_for(challenge)
    }
}

impl Keyspace {
    /// Syncs and anchors every earlier commit, and signs the keyspace as it then is. The work is in
    /// proportion to the writes since the last digest. With
    /// [`trusted_memory`](crate::Builder::trusted_memory) it flushes them.
    ///
    /// # Errors
    /// `InvalidInput` without [`KeyspaceOptions::proofs`](crate::KeyspaceOptions::proofs), and in a
    /// snapshot or transaction. `ReadOnly` on a read-only handle, which cannot know that what it read
    /// is durable.
    pub fn digest(&self) -> Result<SignedDigest> {
        self.sign(None)
    }

    /// Like [`Keyspace::digest`], in answer to a client's random bytes. If there is an anchor, it
    /// confirms that no other writer has taken over.
    pub fn digest_for(&self, challenge: [u8; 32]) -> Result<SignedDigest> {
        self.sign(Some(challenge))
    }

    fn sign(&self, challenge: Option<[u8; 32]>) -> Result<SignedDigest> {
        let Scope::Latest = self.scope else {
            let message = "a digest is a snapshot of its own; take it of a keyspace of the Db";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        let signed = self.store.sign_keyspace(self.id, self.name(), challenge)?;
        Ok(SignedDigest(Arc::new(Shared { signed, store: self.store.clone() })))
    }
}

impl SignedDigest {
    /// The digest as clients get it. Each proof holds it too.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.signed.digest
    }

    /// The last commit that it covers.
    pub fn sequence(&self) -> u64 {
        self.0.signed.sequence
    }

    /// A proof of the value of `key`, or that it has none. It shows no other value, but it does show
    /// neighbouring keys.
    pub fn prove(&self, key: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        check_key(key.as_ref())?;
        Ok(self.page(&Span::of_key(key.as_ref()), usize::MAX)?.bytes)
    }

    /// Proofs of all the entries in `range`. To a verifier, an inclusive end or an exclusive start is
    /// the key followed by a zero byte.
    pub fn prove_range(&self, range: impl KeyRange) -> ProofPages {
        self.pages(Span::from_bounds(range.bounds()))
    }

    /// Proofs of all the entries whose keys begin with `prefix`.
    pub fn prove_prefix(&self, prefix: impl AsRef<[u8]>) -> ProofPages {
        self.pages(Span::with_prefix(prefix.as_ref()))
    }

    fn pages(&self, span: Span) -> ProofPages {
        ProofPages { digest: self.clone(), rest: Some(span), page_bytes: DEFAULT_PAGE_BYTES }
    }

    fn page(&self, span: &Span, page_bytes: usize) -> Result<sealstone_prover::Proof> {
        self.0.store.health().check_open()?;
        self.0.signed.trees.prove(self.as_bytes(), self.0.signed.time, span, page_bytes)
    }
}

impl ProofPages {
    /// Keeps each page within about this size and one more entry. The default is 256 KiB.
    pub fn page_size(self, page_bytes: usize) -> Self {
        Self { page_bytes, ..self }
    }
}

impl Iterator for ProofPages {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let span = self.rest.take()?;
        let page = match self.digest.page(&span, self.page_bytes) {
            Ok(page) => page,
            Err(error) => return Some(Err(error)),
        };
        self.rest = page.next.map(|next| Span { start: next.into(), end: span.end });
        Some(Ok(page.bytes))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        if self.rest.is_some() { (1, None) } else { (0, Some(0)) }
    }
}

impl FusedIterator for ProofPages {}

impl fmt::Debug for SignedDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignedDigest").field("sequence", &self.sequence()).finish_non_exhaustive()
    }
}

impl fmt::Debug for ProofPages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProofPages").field("digest", &self.digest).finish_non_exhaustive()
    }
}
