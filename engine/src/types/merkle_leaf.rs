//! Entries as the leaves of Merkle trees.

use sealstone_proof::format::{Effect, Leaf, commitment};
use sealstone_prover::{Opening, Salts};

use super::entry_kind::EntryKind;
use super::sequence::Sequence;

/// An entry's leaf, and the salt and value that open the leaf's commitment.
#[inline]
pub(crate) fn leaf_of<'a>(
    salts: &Salts,
    key: &'a [u8],
    Sequence(sequence): Sequence,
    kind: EntryKind<&'a [u8]>,
) -> (Leaf<'a>, Opening<'a>) {
    match kind {
        EntryKind::Put(value, deadline) => {
            let salt = salts.of(key, sequence);
            let commitment = commitment(&salt, value);
            let effect = if deadline.is_never() {
                Effect::Put(commitment)
            } else {
                Effect::ExpiringPut(commitment, deadline.0)
            };
            (Leaf { key, sequence, effect }, Some((salt, value)))
        }
        EntryKind::Delete => (Leaf { key, sequence, effect: Effect::Delete }, None),
    }
}
