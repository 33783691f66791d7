//! Reads the range tombstones of a flush or a merge, one window of keys after another.
//!
//! A window ends where any input would have to read more. So the memory that a merge needs does not
//! grow with the number of range tombstones.

use std::collections::BTreeMap;

use bytes::Bytes;
use sealstone_platform::Result;

use crate::table::TombstonePage;
use crate::types::fragment_list::FragmentList;
use crate::types::sequence::Sequence;
use crate::types::span::{KeyBound, Span};
use crate::types::tombstone_layer::TombstoneLayer;
use crate::version::Run;

/// How many bytes of keys a window takes from each layer of a memtable.
const MEMTABLE_WINDOW_BYTES: usize = 4 << 10;

/// One input's range tombstones.
pub(super) enum TombstoneSource<'a> {
    Memtable(&'a TombstoneLayer),
    /// A run, and the page of it that was read last.
    Run(&'a Run, Option<TombstonePage>),
}

/// The range tombstones in one span, with a layer for each stripe that has any.
pub(super) struct Window {
    pub span: Span,
    /// Newest first.
    layers: Vec<TombstoneLayer>,
    /// The stripe of each layer, so descending.
    stripes: Vec<usize>,
}

impl TombstoneSource<'_> {
    /// The layers around `key`, and the bound up to which they should be taken.
    fn layers_from(&mut self, key: &[u8]) -> Result<(&[TombstoneLayer], KeyBound)> {
        match self {
            Self::Memtable(layer) => {
                Ok((std::slice::from_ref(layer), layer.bound_after(key, MEMTABLE_WINDOW_BYTES)))
            }
            Self::Run(run, page) => {
                let page = run.turn_to_tombstone_page(page, key)?;
                Ok((&page.layers, page.span.end.clone()))
            }
        }
    }
}

impl Window {
    /// The window that begins at `start`. It ends at `limit` or before.
    pub fn read(
        sources: &mut [TombstoneSource],
        start: Bytes,
        limit: &KeyBound,
        stripe_of: impl Fn(Sequence) -> usize,
    ) -> Result<Self> {
        let mut span = Span { start, end: limit.clone() };
        let mut inputs = Vec::new();
        for source in sources {
            let (layers, end) = source.layers_from(&span.start)?;
            span.end = span.end.min(end);
            inputs.extend(layers);
        }

        let mut by_stripe = BTreeMap::<usize, Vec<TombstoneLayer>>::new();
        for input in inputs {
            let mut parts = BTreeMap::<usize, FragmentList>::new();
            for fragment in input.inside(&span) {
                parts.entry(stripe_of(fragment.sequence)).or_default().push(fragment);
            }
            for (stripe, part) in parts {
                by_stripe.entry(stripe).or_default().push(TombstoneLayer::new(part));
            }
        }

        let stripes = by_stripe.keys().rev().copied().collect();
        let layers = by_stripe.values().rev().map(|parts| TombstoneLayer::flatten(parts)).collect();
        Ok(Self { span, layers, stripes })
    }

    /// Whether a tombstone of `stripe` deletes the version of `key` at `sequence`.
    #[inline]
    pub fn covers(&self, key: &[u8], sequence: Sequence, stripe: usize) -> bool {
        let Ok(index) = self.stripes.binary_search_by(|other| stripe.cmp(other)) else {
            return false;
        };
        self.layers[index].covering(key).is_some_and(|tombstone| tombstone.sequence > sequence)
    }

    /// Each stripe with its layer, newest first.
    pub fn layers(&self) -> impl Iterator<Item = (usize, &TombstoneLayer)> {
        self.stripes.iter().copied().zip(&self.layers)
    }

    pub fn memory_bytes(&self) -> usize {
        self.layers.iter().map(TombstoneLayer::memory_bytes).sum()
    }
}
