//! The tree over a list of subtrees: neighbours are paired level by level, and an odd one moves up.

use sealstone_platform::Result;
use sealstone_proof::format::Subtree;

use crate::Witness;

/// All the nodes.
#[derive(Default)]
pub struct Ladder(Vec<Vec<Subtree>>);

/// Just the root, of a stream.
#[derive(Default)]
pub struct Accumulator {
    /// The roots of full trees, largest first.
    peaks: Vec<Subtree>,
    pushed: u64,
}

impl Ladder {
    /// None of `children` may be empty.
    pub fn new(children: Vec<Subtree>) -> Self {
        let pair_up = |level: &Vec<Subtree>| {
            let parent =
                |pair: &[Subtree]| pair.get(1).map_or(pair[0], |right| pair[0].join(right));
            (level.len() > 1).then(|| level.chunks(2).map(parent).collect())
        };
        Self(std::iter::successors(Some(children), pair_up).collect())
    }

    pub fn root(&self) -> Subtree {
        self.0.last().and_then(|top| top.first()).copied().unwrap_or_default()
    }

    pub fn children(&self) -> &[Subtree] {
        self.0.first().map_or(&[], |children| children)
    }

    /// How many leaves the children before `child` have.
    pub fn leaves_before(&self, child: usize) -> u64 {
        let full_trees = self.0.iter().enumerate().filter(|(level, _)| child >> level & 1 == 1);
        full_trees.map(|(level, nodes)| nodes[(child >> level) - 1].count).sum()
    }

    /// Calls `reveal_child` for those children of which `witness` wants leaves.
    pub fn reveal(
        &self,
        witness: &mut Witness,
        reveal_child: &mut dyn FnMut(usize, &mut Witness) -> Result<()>,
    ) -> Result<()> {
        let node = |level: u32, index: u64| Ok(self.0[level as usize][index as usize]);
        reveal_ladder(self.children().len() as u64, &node, witness, &mut |child, witness| {
            reveal_child(child as usize, witness)
        })
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.iter().map(|level| size_of_val(&level[..]) + size_of_val(level)).sum()
    }
}

/// [`Ladder::reveal`] for nodes that are kept elsewhere, by level and index. There must be a child.
pub fn reveal_ladder(
    child_count: u64,
    node: &dyn Fn(u32, u64) -> Result<Subtree>,
    witness: &mut Witness,
    reveal_child: &mut dyn FnMut(u64, &mut Witness) -> Result<()>,
) -> Result<()> {
    let mut waiting = vec![(child_count.next_power_of_two().ilog2(), 0_u64)];
    while let Some((level, index)) = waiting.pop() {
        if level > 0 && (2 * index + 1) << (level - 1) >= child_count {
            waiting.push((level - 1, 2 * index));
        } else if witness.prunes(&node(level, index)?) {
        } else if level == 0 {
            reveal_child(index, witness)?;
        } else {
            witness.node();
            waiting.extend([(level - 1, 2 * index + 1), (level - 1, 2 * index)]);
        }
    }
    Ok(())
}

impl Accumulator {
    #[inline]
    pub fn push(&mut self, child: Subtree) {
        self.push_noting(child, |_, _, _| ());
    }

    /// Tells `note` the level and index of each node that is now known.
    #[inline]
    pub fn push_noting(&mut self, mut node: Subtree, mut note: impl FnMut(u32, u64, Subtree)) {
        note(0, self.pushed, node);
        for level in 1..=self.pushed.trailing_ones() {
            node = self.peaks.pop().expect("each set bit has a peak").join(&node);
            note(level, self.pushed >> level, node);
        }
        self.peaks.push(node);
        self.pushed += 1;
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.pushed
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.pushed == 0
    }

    /// Gives the root, and starts anew.
    pub fn finish(&mut self) -> Subtree {
        self.finish_noting(|_, _, _| ())
    }

    /// Tells `note` of the remaining nodes that have two children.
    pub fn finish_noting(&mut self, mut note: impl FnMut(u32, u64, Subtree)) -> Subtree {
        let pushed = std::mem::take(&mut self.pushed);
        let mut node = self.peaks.pop().unwrap_or_default();
        for level in (1..=u64::BITS).filter(|level| pushed >> (level - 1) & 1 == 1).skip(1) {
            node = self.peaks.pop().expect("each set bit has a peak").join(&node);
            note(level, pushed >> level, node);
        }
        node
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_gives_the_nodes_of_the_ladder() {
        for count in 0..70 {
            let children: Vec<_> =
                (0..count).map(|n| Subtree { count: n + 1, hash: [n as u8; 32] }).collect();
            let (ladder, mut stream) = (Ladder::new(children.clone()), Accumulator::default());
            let check = |level: u32, index: u64, node| {
                assert_eq!(ladder.0[level as usize][index as usize], node)
            };
            children.into_iter().for_each(|child| stream.push_noting(child, check));
            assert_eq!(stream.finish_noting(check), ladder.root());
            (0..=count).for_each(|n| assert_eq!(ladder.leaves_before(n as usize), n * (n + 1) / 2));
        }
    }
}
