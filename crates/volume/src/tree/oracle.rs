//! The best binary tree for a trace that is known in advance, for benchmarks. It is not part of the API.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::node::{Link, Node};

/// A Huffman tree over extents of equal size. Such a tree does not keep addresses in order, so this gives
/// each extent a new address instead.
pub struct Oracle {
    addresses: HashMap<u64, u64>,
    pub(crate) root: Link,
    pub(crate) blocks: u64,
}

enum Code {
    Extent(u64),
    Pair(usize, usize),
}

impl Oracle {
    /// `trace` holds the first block of each access, and is not empty.
    pub fn new(trace: impl IntoIterator<Item = u64>, extent_blocks: u64) -> Self {
        let mut counts = HashMap::<_, u64>::new();
        trace.into_iter().for_each(|first| *counts.entry(first).or_default() += 1);
        // One leaf stands for all that the trace never touches.
        let weights = counts.into_iter().chain([(u64::MAX, 0)]).enumerate();
        let (mut codes, mut queue): (Vec<_>, BinaryHeap<_>) = weights
            .map(|(index, (first, count))| (Code::Extent(first), Reverse((count, index))))
            .unzip();
        while let (Some(Reverse(a)), Some(Reverse(b))) = (queue.pop(), queue.pop()) {
            queue.push(Reverse((a.0 + b.0, codes.len())));
            codes.push(Code::Pair(a.1, b.1));
        }
        let mut oracle = Self { addresses: HashMap::new(), root: Link::default(), blocks: 0 };
        oracle.root = oracle.lay_out(&codes, codes.len() - 1, extent_blocks);
        oracle
    }

    /// Where each extent of the trace has moved to.
    pub fn addresses(&self) -> &HashMap<u64, u64> {
        &self.addresses
    }

    fn lay_out(&mut self, codes: &[Code], index: usize, extent_blocks: u64) -> Link {
        match codes[index] {
            Code::Extent(first) => {
                self.addresses.insert(first, self.blocks);
                self.blocks += extent_blocks;
                Link::empty(&(0..extent_blocks))
            }
            Code::Pair(left, right) => {
                let (left, split) = (self.lay_out(codes, left, extent_blocks), self.blocks);
                Link::Node(Node::new(
                    split,
                    [left, self.lay_out(codes, right, extent_blocks)].into(),
                ))
            }
        }
    }
}
