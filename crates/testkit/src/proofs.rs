//! Checking a digest's proofs against the model.

use std::ops::RangeBounds;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sealstone::proof::{Digest, Freshness, Verifier};
use sealstone::{Db, ErrorKind, Keyspace, SignedDigest};

use crate::model::{Bounds, Contents, Entries, end_key, first_key};

/// A digest, and what it should prove for as long as it is held.
pub struct CheckedDigest {
    signed: SignedDigest,
    digest: Digest,
    entries: Entries,
}

impl CheckedDigest {
    /// Takes a digest of `keyspace`, which holds `contents` at the time `now`. `None` if the keyspace
    /// gives no proofs, or not yet.
    pub fn take(
        db: &Db,
        keyspace: &Keyspace,
        contents: &Contents,
        now: SystemTime,
    ) -> Option<Self> {
        let freshness = Freshness::AtLeast(db.sequence());
        let signed = match keyspace.digest() {
            Err(error) if error.kind() == ErrorKind::InvalidInput => return None,
            signed => signed.unwrap(),
        };
        let verifier = Verifier::new(db.public_key().unwrap(), keyspace.name(), freshness);
        let digest = verifier.digest(signed.as_bytes()).unwrap();
        match digest.time() {
            Some(millis) => assert_eq!(UNIX_EPOCH + Duration::from_millis(millis), now),
            None => assert!(contents.deadlines.is_empty(), "the digest has no time"),
        }
        Some(Self { digest, signed, entries: contents.entries.clone() })
    }

    /// Proves the range, each key at its bounds, and the next key that is present.
    pub fn check(&self, bounds: &Bounds, page_bytes: usize) {
        let start = first_key(bounds);
        let end = end_key(bounds);
        let pages = self.signed.prove_range(bounds.clone()).page_size(page_bytes);
        let proofs: Vec<_> = pages.flat_map(Result::unwrap).collect();
        let expected = self.entries.clone().into_iter().filter(|(key, _)| bounds.contains(key));
        assert_eq!(
            self.digest.range(&start, end.as_deref(), &proofs).unwrap(),
            Vec::from_iter(expected)
        );

        let present = self.entries.range(start.clone()..).next().map(|(key, _)| key.clone());
        for key in [Some(start), end, present].into_iter().flatten() {
            let proven = self.digest.get(&key, &self.signed.prove(&key).unwrap()).unwrap();
            assert_eq!(proven.as_ref(), self.entries.get(&key), "{key:?}");
        }
    }
}
