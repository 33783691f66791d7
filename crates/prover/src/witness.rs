//! Builds one proof from the Merkle trees of a digest's runs.

use sealstone_platform::Result;
use sealstone_proof::format::{
    Effect, Envelope, Leaf, NODE, OPENED, PRUNED, Salt, Shadow, Sink, Span, Subtree,
};

/// One of the two trees of a sorted run.
pub trait Tree {
    fn is_empty(&self) -> bool;

    /// How many leaves begin at or before `key`.
    fn rank(&mut self, key: &[u8]) -> Result<u64>;

    /// Writes the tree into `witness` in preorder, descending into each subtree that it does not prune.
    fn reveal(&mut self, witness: &mut Witness) -> Result<()>;
}

/// A put's salt and value.
pub type Opening<'a> = Option<(Salt, &'a [u8])>;

/// Writes the trees of a proof, and decides what of them is shown.
pub struct Witness {
    out: Vec<u8>,
    shadow: Shadow,
    start: Vec<u8>,
    end: Option<Vec<u8>>,
    /// Whether `end` has been brought forward, to keep within the page's size.
    is_truncated: bool,
    /// How many leaves of the current tree still precede the first one that is shown.
    leaves_to_skip: u64,
    /// How much of the page the current tree may still use.
    room_bytes: usize,
    /// Whether the last leaf to show of the current tree has been written.
    is_done: bool,
}

pub struct Proof {
    pub bytes: Vec<u8>,
    /// Where the next page begins, if one is needed.
    pub next: Option<Vec<u8>>,
}

/// Proves the first page of `asked`, which is at most one entry longer than about `page_bytes`.
///
/// `time` and `runs` are the digest's. Each run is its tree of range tombstones and its tree of entries.
pub fn prove(
    digest: &[u8],
    time: u64,
    runs: &mut [[Box<dyn Tree + '_>; 2]],
    asked: Span,
    page_bytes: usize,
) -> Result<Proof> {
    let tree_count = runs.iter().flatten().filter(|tree| !tree.is_empty()).count();
    let mut witness = Witness::build(runs, time, asked, page_bytes / tree_count.max(1))?;
    let next = witness.end.take().filter(|_| witness.is_truncated);

    // The first pass has only found where the page ends. A second pass writes the proof up to there.
    if let Some(next) = &next {
        witness = Witness::build(runs, time, Span { end: Some(next), ..asked }, usize::MAX)?;
    }
    let bytes = Envelope { digest, asked, next: next.as_deref(), trees: &witness.out }.encode();
    Ok(Proof { bytes, next })
}

impl Witness {
    /// If none of the leaves of `subtree` is to be shown, writes its root and returns true.
    pub fn prunes(&mut self, subtree: &Subtree) -> bool {
        if !self.is_done && subtree.count > self.leaves_to_skip {
            return false;
        }
        self.leaves_to_skip = self.leaves_to_skip.saturating_sub(subtree.count);
        self.out.push(PRUNED);
        subtree.encode(&mut self.out);
        true
    }

    /// Writes an inner node. Its two children must follow.
    pub fn node(&mut self) {
        self.out.push(NODE);
    }

    /// Writes a leaf. Its value is shown only if it is part of the answer.
    pub fn leaf(&mut self, leaf: &Leaf, opening: Opening) {
        let before = self.out.len();
        let is_answer = self.shadow.add(leaf) && self.span().contains(leaf.key);
        if let Some((salt, value)) = opening.filter(|_| is_answer) {
            self.out.push(OPENED);
            self.out.put(&salt);
            self.out.put_string(value);
        }
        leaf.encode(&mut self.out);

        self.room_bytes = self.room_bytes.saturating_sub(self.out.len() - before);
        self.is_done = leaf.reaches(self.end.as_deref());
        if self.room_bytes == 0 && !self.is_done && !self.is_before_start(leaf) {
            self.end = match leaf.effect {
                Effect::DeleteRange(end) => end.map(Vec::from),
                _ => Some([leaf.key, &[0]].concat()),
            };
            self.is_truncated = true;
            self.is_done = true;
        }
        if self.is_truncated {
            // A second pass will write the proof, so this one need not keep its bytes.
            self.out.clear();
        }
    }

    fn build(
        runs: &mut [[Box<dyn Tree + '_>; 2]],
        time: u64,
        span: Span,
        bytes_per_tree: usize,
    ) -> Result<Self> {
        let mut witness = Self {
            out: Vec::with_capacity(8 << 10),
            shadow: Shadow::new(time),
            start: span.start.into(),
            end: span.end.map(Vec::from),
            is_truncated: false,
            leaves_to_skip: 0,
            room_bytes: 0,
            is_done: false,
        };
        for run in runs {
            if span.is_empty()
                || witness.span().only_key().is_some_and(|key| witness.shadow.decides(key))
            {
                break;
            }
            for tree in run.iter_mut().filter(|tree| !tree.is_empty()) {
                witness.leaves_to_skip = tree.rank(span.start)?.saturating_sub(1);
                witness.room_bytes = bytes_per_tree;
                witness.is_done = false;
                tree.reveal(&mut witness)?;
            }
            witness.shadow.end_run();
        }
        Ok(witness)
    }

    fn span(&self) -> Span<'_> {
        Span { start: &self.start, end: self.end.as_deref() }
    }

    /// Whether a page that ended with `leaf` would be empty.
    fn is_before_start(&self, leaf: &Leaf) -> bool {
        match leaf.effect {
            Effect::DeleteRange(end) => end.is_some_and(|end| *end <= *self.start),
            _ => *leaf.key < *self.start,
        }
    }
}
