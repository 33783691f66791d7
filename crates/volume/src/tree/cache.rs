//! Keeps the tree in memory within its budget, a page at a time.

use super::Tree;
use super::node::{Link, State};

impl Tree {
    /// Drops the pages that were not used since the last sweep, and if need be all that have not changed.
    /// Returns whether that made enough room.
    pub fn shrink_below(&mut self, limit_bytes: usize) -> bool {
        [false, true].into_iter().any(|drops_used| {
            self.backing.cached_bytes = sweep(&mut self.root, drops_used);
            self.backing.cached_bytes <= limit_bytes / 4 * 3
        })
    }

    /// From now on everything is read and verified anew. Nothing may have changed.
    pub fn forget(&mut self) {
        self.backing.cached_bytes = sweep(&mut self.root, true);
    }
}

/// Returns the memory that is kept.
fn sweep(link: &mut Link, drops_used: bool) -> usize {
    let Link::Node(node) = link else { return 0 };
    // Nothing below a node that has its page has changed.
    if (!std::mem::take(&mut node.is_used) || drops_used) && node.page > 0 {
        (node.children, node.state) = (Box::default(), State::Unverified);
    }
    node.memory_bytes()
        + node.children.iter_mut().map(|child| sweep(child, drops_used)).sum::<usize>()
}
