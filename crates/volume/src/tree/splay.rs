//! Moves a block towards the root by splaying its leaf's parent. Rotations keep the addresses in order,
//! so leaves stay leaves.

use super::node::{Link, Node};
use super::{Backing, Shape, Tree};

/// No step is taken that would put a leaf, or the place for one, deeper than this.
pub const MAX_DEPTH: u8 = 96;

struct Splay<'a> {
    backing: &'a mut Backing,
    address: u64,
    /// How many more levels the parent may rise.
    distance: u8,
    promotions: u8,
}

impl Tree {
    /// `address` must just have been read or set, so that its path is verified, and must have a leaf.
    #[inline]
    pub fn note_access(&mut self, address: u64) {
        if let Shape::Splayed { probability } = self.shape
            && self.is_splaying
            && self.rng.f64() < probability
        {
            // A cold block takes one step, or it could never grow hot.
            let distance = self.hotness(address).saturating_add(2);
            let mut splay = Splay { backing: &mut self.backing, address, distance, promotions: 0 };
            splay.lift(&mut self.root, 0);
            let promotions = splay.promotions;
            let hotness = self.hotness(address);
            *hotness = hotness.saturating_add(promotions);
        }
    }

    fn hotness(&mut self, address: u64) -> &mut u8 {
        let mut link = &mut self.root;
        loop {
            match link {
                Link::Node(node) => link = &mut node.children[usize::from(address >= node.split)],
                Link::Leaf(leaf) => return &mut leaf.hotness,
                Link::Empty(_) => unreachable!("the block has been written"),
            }
        }
    }
}

impl Splay<'_> {
    /// Returns how far below `link` the splayed node then is, or `None` once it rises no further.
    fn lift(&mut self, link: &mut Link, depth: u8) -> Option<u8> {
        let node = as_node(link);
        self.backing.change(node);
        let side = usize::from(self.address >= node.split);
        if !matches!(node.children[side], Link::Node(_)) {
            return Some(0);
        }
        let below = self.lift(&mut node.children[side], depth + 1);
        node.measure_height();
        let levels = below? + 1;
        if levels == 1 && depth > 0 {
            return Some(1);
        }
        let aunt_height = node.children[1 - side].height();
        let parent = as_node(&mut node.children[side]);
        let inner_side = usize::from(self.address >= parent.split);
        let sinking_height = aunt_height.max(parent.children[1 - inner_side].height());
        self.distance = self
            .distance
            .checked_sub(levels)
            .filter(|_| depth + 3 + sinking_height <= MAX_DEPTH)?;
        self.promotions += levels;
        match levels {
            1 => {}
            _ if inner_side == side => rotate(link, side),
            _ => rotate(&mut node.children[side], inner_side),
        }
        rotate(link, side);
        Some(0)
    }
}

/// Puts the child on `side` in its parent's place. Both have been verified.
fn rotate(link: &mut Link, side: usize) {
    let mut rising = std::mem::take(&mut as_node(link).children[side]);
    let sinking = as_node(link);
    sinking.children[side] = std::mem::take(&mut as_node(&mut rising).children[1 - side]);
    sinking.measure_height();
    if let Link::Leaf(leaf) = &mut sinking.children[1 - side] {
        leaf.hotness = leaf.hotness.saturating_sub(1);
    }
    // Every node has a leaf below it, so that a walk over the leaves meets every page.
    let hollow = sinking
        .children
        .iter()
        .all(|child| matches!(child, Link::Empty(_)))
        .then_some(Link::Empty(sinking.height));
    let sunk = hollow.unwrap_or(std::mem::replace(link, rising));
    as_node(link).children[1 - side] = sunk;
    as_node(link).measure_height();
}

fn as_node(link: &mut Link) -> &mut Node {
    let Link::Node(node) = link else { unreachable!("it is above a leaf") };
    node
}
