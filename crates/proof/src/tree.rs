//! Verifies one Merkle tree of a proof. The proof lists the tree in preorder, with everything pruned
//! but one run of adjacent leaves.

use alloc::vec::Vec;

use crate::error::Error;
use crate::format::{Effect, Leaf, NODE, OPENED, PRUNED, Reader, Span, Subtree, commitment};

const MAX_DEPTH: usize = 128;

/// A leaf that the proof shows.
pub(crate) struct Shown<'a> {
    pub leaf: Leaf<'a>,
    pub value: Option<&'a [u8]>,
    /// Its position among all the leaves of the tree.
    index: u64,
}

/// Reads a tree, and returns its shown leaves. It checks that the tree hashes to `root`, and that no
/// leaf which touches `span` is left out.
pub(crate) fn read<'a>(
    input: &mut Reader<'a>,
    root: &Subtree,
    span: Span,
) -> Result<Vec<Shown<'a>>, Error> {
    let mut shown = Vec::new();
    if root.count == 0 {
        return Ok(shown);
    }
    if walk(input, 0, 0, &mut shown)? != *root {
        return Err(Error::Forged);
    }

    let first = shown.first().ok_or(Error::Incomplete)?;
    let last = shown.last().ok_or(Error::Incomplete)?;
    let are_adjacent = |a: &Shown, b: &Shown| a.index + 1 == b.index && a.leaf.key < b.leaf.key;
    let is_complete = shown.is_sorted_by(are_adjacent)
        && (first.index == 0 || first.leaf.key <= span.start)
        && (last.index == root.count - 1 || last.leaf.reaches(span.end));
    if is_complete { Ok(shown) } else { Err(Error::Incomplete) }
}

/// Reads a subtree, adds its leaves to `shown`, and returns its root.
///
/// `index` is the position of its first leaf. That cannot be forged, because each node's hash covers
/// the leaf counts from which it is computed.
fn walk<'a>(
    input: &mut Reader<'a>,
    depth: usize,
    index: u64,
    shown: &mut Vec<Shown<'a>>,
) -> Result<Subtree, Error> {
    let mut after_tag = input.clone();
    let opened = match after_tag.array()? {
        [NODE] if depth < MAX_DEPTH => {
            *input = after_tag;
            let left = walk(input, depth + 1, index, shown)?;
            let middle = index.checked_add(left.count).ok_or(Error::Malformed)?;
            let right = walk(input, depth + 1, middle, shown)?;
            return Ok(left.join(&right));
        }
        [PRUNED] => {
            *input = after_tag;
            let pruned = Subtree::decode(input)?;
            return if pruned.count > 0 { Ok(pruned) } else { Err(Error::Malformed) };
        }
        [OPENED] => {
            *input = after_tag;
            let salt = input.array()?;
            let value = input.string()?;
            Some((salt, value))
        }
        _ => None,
    };

    let leaf = Leaf::decode(input)?;
    if let Some((salt, value)) = opened
        && !matches!(
            leaf.effect,
            Effect::Put(hash) | Effect::ExpiringPut(hash, _) if hash == commitment(&salt, value)
        )
    {
        return Err(Error::Forged);
    }
    shown.push(Shown { leaf, value: opened.map(|(_, value)| value), index });
    Ok(leaf.subtree())
}
