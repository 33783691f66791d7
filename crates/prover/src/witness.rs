use sealstone_platform::Result;
use sealstone_proof::format::{
    Effect, Envelope, Leaf, NODE, OPENED, PRUNED, Salt, Shadow, Sink, Span, Subtree,
};

/// One of the two trees of a sorted run.
pub trait Tree {
    fn is_empty(&self) -> bool;

    /// How many leaves begin at or before `key`.
    fn rank(&mut self, key: &[u8]) -> Result<u64>;

    /// Goes through the tree in preorder, and into each subtree that `witness` does not prune.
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
    is_cut: bool,
    /// These three are about the current tree.
    leaves_to_skip: u64,
    room_bytes: usize,
    is_done: bool,
}

pub struct Proof {
    pub bytes: Vec<u8>,
    /// Where the next page begins, if one is needed.
    pub next: Option<Vec<u8>>,
}

/// The first page of `asked`, of about `page_bytes` and one more entry. `runs` are those of the digest,
/// each as its range tombstones and its entries.
pub fn prove(
    digest: &[u8],
    runs: &mut [[Box<dyn Tree + '_>; 2]],
    asked: Span,
    page_bytes: usize,
) -> Result<Proof> {
    let tree_count = runs.iter().flatten().filter(|tree| !tree.is_empty()).count();
    let mut witness = Witness::of(runs, asked, page_bytes / tree_count.max(1))?;
    let next = witness.end.take().filter(|_| witness.is_cut);
    // Only now is it known where the page ends.
    if let Some(next) = &next {
        witness = Witness::of(runs, Span { end: Some(next), ..asked }, usize::MAX)?;
    }
    let bytes = Envelope { digest, asked, next: next.as_deref(), trees: &witness.out }.encode();
    Ok(Proof { bytes, next })
}

impl Witness {
    /// Shows only the root of `subtree` and returns true, unless leaves of it are wanted.
    pub fn prunes(&mut self, subtree: &Subtree) -> bool {
        if !self.is_done && subtree.count > self.leaves_to_skip {
            return false;
        }
        self.leaves_to_skip = self.leaves_to_skip.saturating_sub(subtree.count);
        self.out.push(PRUNED);
        subtree.encode(&mut self.out);
        true
    }

    /// Its two children must follow.
    pub fn node(&mut self) {
        self.out.push(NODE);
    }

    /// The value is shown only if it is part of the answer.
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
        if self.room_bytes == 0 && !self.is_done && !self.is_behind(leaf) {
            self.end = match leaf.effect {
                Effect::DeleteRange(end) => end.map(Vec::from),
                _ => Some([leaf.key, &[0]].concat()),
            };
            (self.is_cut, self.is_done) = (true, true);
        }
        if self.is_cut {
            self.out.clear();
        }
    }

    fn of(runs: &mut [[Box<dyn Tree + '_>; 2]], span: Span, bytes_per_tree: usize) -> Result<Self> {
        let mut witness = Self {
            out: Vec::with_capacity(8 << 10),
            shadow: Shadow::default(),
            start: span.start.into(),
            end: span.end.map(Vec::from),
            is_cut: false,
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
                (witness.room_bytes, witness.is_done) = (bytes_per_tree, false);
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
    fn is_behind(&self, leaf: &Leaf) -> bool {
        match leaf.effect {
            Effect::DeleteRange(end) => end.is_some_and(|end| *end <= *self.start),
            _ => *leaf.key < *self.start,
        }
    }
}
