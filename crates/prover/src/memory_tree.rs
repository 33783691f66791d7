//! A Merkle tree that changes: an AVL tree with its items in the leaves. A change copies only the paths
//! to what it touches, so earlier versions stay valid.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use sealstone_platform::Result;
use sealstone_proof::format::{Hash, Subtree};

use crate::Witness;

#[derive(Clone)]
pub struct MemoryTree<T>(Option<Arc<Node<T>>>);

struct Node<T> {
    first: T,
    count: u32,
    height: u8,
    /// Filled late, since balancing makes nodes that do not last.
    hash: OnceLock<Hash>,
    children: Option<[Arc<Node<T>>; 2]>,
}

impl<T> Default for MemoryTree<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> MemoryTree<T> {
    pub fn root(&self) -> Subtree {
        self.0.as_ref().map_or_else(Subtree::default, |node| node.subtree())
    }

    /// Adds `items`, which ascend, each in place of any that is equal to it.
    pub fn merged(&self, items: &[(T, Subtree)], compare: &impl Fn(&T, &T) -> Ordering) -> Self {
        let Some(node) = self.0.as_ref().filter(|_| !items.is_empty()) else {
            return self.clone().followed_by(Self::of(items));
        };
        let before = |item: &T| items.partition_point(|(new, _)| compare(new, item).is_lt());
        let Some([left, right]) = &node.children else {
            let (lower, rest) = items.split_at(before(&node.first));
            let is_replaced =
                rest.first().is_some_and(|(new, _)| compare(new, &node.first).is_eq());
            let kept = if is_replaced { Self(None) } else { self.clone() };
            return Self::of(lower).followed_by(kept).followed_by(Self::of(rest));
        };
        let (lower, upper) = items.split_at(before(&right.first));
        let part = |node: &Arc<Node<T>>, items| Self(Some(node.clone())).merged(items, compare);
        part(left, lower).followed_by(part(right, upper))
    }

    /// Puts `items` in place of the leaves in `range`.
    pub fn spliced(&self, range: Range<u64>, items: &[(T, Subtree)]) -> Self {
        self.slice(0..range.start)
            .followed_by(Self::of(items))
            .followed_by(self.slice(range.end..u64::MAX))
    }

    /// How many items `is_before` holds for, and the last of them.
    pub fn search(&self, is_before: impl Fn(&T) -> bool) -> (u64, Option<&T>) {
        let Some(mut node) = self.0.as_ref().filter(|node| is_before(&node.first)) else {
            return (0, None);
        };
        let mut count = 1;
        while let Some([left, right]) = &node.children {
            (count, node) = if is_before(&right.first) {
                (count + u64::from(left.count), right)
            } else {
                (count, left)
            };
        }
        (count, Some(&node.first))
    }

    pub fn reveal(
        &self,
        witness: &mut Witness,
        mut reveal_leaf: impl FnMut(&T, &mut Witness) -> Result<()>,
    ) -> Result<()> {
        let mut waiting = Vec::from_iter(&self.0);
        while let Some(node) = waiting.pop() {
            match &node.children {
                _ if witness.prunes(&node.subtree()) => {}
                None => reveal_leaf(&node.first, witness)?,
                Some([left, right]) => {
                    witness.node();
                    waiting.extend([right, left]);
                }
            }
        }
        Ok(())
    }

    fn of(items: &[(T, Subtree)]) -> Self {
        match items {
            [] => Self(None),
            [(first, leaf)] => {
                let (first, hash) = (first.clone(), leaf.hash.into());
                Self(Some(Arc::new(Node { first, count: 1, height: 0, hash, children: None })))
            }
            _ => {
                let (left, right) = items.split_at(items.len() / 2);
                Self::of(left).followed_by(Self::of(right))
            }
        }
    }

    fn slice(&self, range: Range<u64>) -> Self {
        let Some(node) =
            self.0.as_ref().filter(|node| range.start < range.end.min(node.count.into()))
        else {
            return Self(None);
        };
        match &node.children {
            Some([left, right]) if range.start > 0 || range.end < node.count.into() => {
                let [start, end] =
                    [range.start, range.end].map(|at| at.saturating_sub(left.count.into()));
                Self(Some(left.clone()))
                    .slice(range)
                    .followed_by(Self(Some(right.clone())).slice(start..end))
            }
            _ => self.clone(),
        }
    }

    fn followed_by(self, other: Self) -> Self {
        Self(match (self.0, other.0) {
            (Some(left), Some(right)) => Some(join(left, right)),
            (left, right) => left.or(right),
        })
    }
}

impl<T> Node<T> {
    fn subtree(&self) -> Subtree {
        let hash = *self.hash.get_or_init(|| {
            let [left, right] = self.parts();
            left.subtree().join(&right.subtree()).hash
        });
        Subtree { count: self.count.into(), hash }
    }

    fn parts(&self) -> [Arc<Self>; 2] {
        self.children.clone().expect("it is not a leaf")
    }
}

fn join<T: Clone>(left: Arc<Node<T>>, right: Arc<Node<T>>) -> Arc<Node<T>> {
    if left.height > right.height + 1 {
        let [outer, inner] = left.parts();
        balanced(outer, join(inner, right))
    } else if right.height > left.height + 1 {
        let [inner, outer] = right.parts();
        balanced(join(left, inner), outer)
    } else {
        parent(left, right)
    }
}

/// The heights differ by 2 at most.
fn balanced<T: Clone>(left: Arc<Node<T>>, right: Arc<Node<T>>) -> Arc<Node<T>> {
    if left.height > right.height + 1 {
        let [outer, inner] = left.parts();
        if outer.height >= inner.height {
            return parent(outer, parent(inner, right));
        }
        let [a, b] = inner.parts();
        parent(parent(outer, a), parent(b, right))
    } else if right.height > left.height + 1 {
        let [inner, outer] = right.parts();
        if outer.height >= inner.height {
            return parent(parent(left, inner), outer);
        }
        let [a, b] = inner.parts();
        parent(parent(left, a), parent(b, outer))
    } else {
        parent(left, right)
    }
}

fn parent<T: Clone>(left: Arc<Node<T>>, right: Arc<Node<T>>) -> Arc<Node<T>> {
    Arc::new(Node {
        first: left.first.clone(),
        count: left.count + right.count,
        height: left.height.max(right.height) + 1,
        hash: OnceLock::new(),
        children: Some([left, right]),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn items(node: &Node<u16>) -> Vec<u16> {
        let Some([left, right]) = &node.children else { return vec![node.first] };
        assert!(left.height.abs_diff(right.height) <= 1);
        [items(left), items(right)].concat()
    }

    #[test]
    fn it_stays_sorted_and_balanced() {
        let (mut rng, mut tree, mut model) =
            (fastrand::Rng::with_seed(1), MemoryTree::default(), BTreeSet::new());
        for round in 0..500 {
            let start = rng.u16(..2000);
            let new: BTreeSet<_> = (0..rng.u8(1..60)).map(|_| start + rng.u16(..80)).collect();
            let leaves: Vec<_> = new.iter().map(|item| (*item, Subtree::default())).collect();
            if round % 3 == 0 {
                let [low, high] =
                    [start, start + 80].map(|edge| tree.search(|item| *item < edge).0);
                tree = tree.spliced(low..high, &leaves);
                model.retain(|item| !(start..start + 80).contains(item));
            } else {
                tree = tree.merged(&leaves, &u16::cmp);
            }
            model.extend(new);
            assert!(items(tree.0.as_ref().unwrap()).iter().eq(&model));
        }
    }
}
