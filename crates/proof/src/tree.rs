//! A proof shows each tree in preorder, with all but one stretch of its leaves pruned.

use alloc::vec::Vec;

use crate::Error;
use crate::format::{Effect, Leaf, NODE, OPENED, PRUNED, Reader, Span, Subtree, commitment};

const MAX_DEPTH: usize = 128;

pub(crate) struct Shown<'a> {
    pub leaf: Leaf<'a>,
    pub value: Option<&'a [u8]>,
    index: u64,
}

/// The leaves that are shown of the tree with `root`. They include all that touch `span`.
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
    let (first, last) = shown.first().zip(shown.last()).ok_or(Error::Incomplete)?;
    let are_adjacent = |a: &Shown, b: &Shown| a.index + 1 == b.index && a.leaf.key < b.leaf.key;
    let is_complete = shown.is_sorted_by(are_adjacent)
        && (first.index == 0 || first.leaf.key <= span.start)
        && (last.index == root.count - 1 || last.leaf.reaches(span.end));
    if is_complete { Ok(shown) } else { Err(Error::Incomplete) }
}

/// `index` is that of the subtree's first leaf. The counts that it comes from are hashed into each node.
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
            return Ok(left.join(&walk(input, depth + 1, middle, shown)?));
        }
        [PRUNED] => {
            *input = after_tag;
            return Some(Subtree::decode(input)?).filter(|t| t.count > 0).ok_or(Error::Malformed);
        }
        [OPENED] => {
            *input = after_tag;
            Some((input.array()?, input.string()?))
        }
        _ => None,
    };
    let leaf = Leaf::decode(input)?;
    if let Some((salt, value)) = opened
        && !matches!(leaf.effect, Effect::Put(hash) if hash == commitment(&salt, value))
    {
        return Err(Error::Forged);
    }
    shown.push(Shown { leaf, value: opened.map(|(_, value)| value), index });
    Ok(leaf.subtree())
}
