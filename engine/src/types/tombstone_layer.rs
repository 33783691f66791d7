//! Range tombstones as layers: sorted fragments that do not overlap.
//!
//! A snapshot may need a tombstone that a newer one overlaps. So tombstones come as a list of layers,
//! in which each key's tombstones are newest first.

use super::codec::{Decoder, Parsed, Sink, ensure};
use super::fragment_list::FragmentList;
use super::key_order::{abbreviate, partition_point, shared_prefix_bytes};
use super::range_tombstone::{Fragment, FragmentEnd};
use super::sequence::Sequence;
use super::span::{KeyBound, Span};

const OUT_OF_ORDER: &str = "range tombstones are out of order";

/// Sorted fragments that do not overlap, so a key has at most one.
#[derive(Clone, Default)]
pub(crate) struct TombstoneLayer {
    fragments: FragmentList,
    /// The length of the prefix that all starts share.
    shared_bytes: usize,
}

/// Two layers in one.
pub(crate) struct Overlaid {
    /// The newer tombstone over each key.
    pub top: TombstoneLayer,
    /// The older one, where a key has two.
    pub hidden: TombstoneLayer,
}

impl TombstoneLayer {
    /// `fragments` must ascend, and must not overlap.
    pub fn new(mut fragments: FragmentList) -> Self {
        let Some(last) = fragments.last() else { return Self::default() };
        let shared_bytes = shared_prefix_bytes(fragments.get(0).start, last.start);
        fragments.set_abbreviations(shared_bytes);
        fragments.shrink_to_fit();
        Self { fragments, shared_bytes }
    }

    /// Like [`TombstoneLayer::new`]. It joins the neighbouring pieces of a tombstone.
    pub fn from_sorted<'a>(fragments: impl IntoIterator<Item = Fragment<'a>>) -> Self {
        let mut list = FragmentList::default();
        for fragment in fragments {
            list.push_or_join(fragment);
        }
        Self::new(list)
    }

    /// The newest tombstone over each key.
    pub fn flatten(layers: &[Self]) -> Self {
        match layers {
            [] => Self::default(),
            [only] => Self::from_sorted(only.iter()),
            [first, second] => first.overlay(second).top,
            _ => {
                let (left, right) = layers.split_at(layers.len() / 2);
                Self::flatten(left).overlay(&Self::flatten(right)).top
            }
        }
    }

    /// Merges two layers in one pass over both.
    pub fn overlay(&self, other: &Self) -> Overlaid {
        let key_bytes = self.fragments.key_bytes() + other.fragments.key_bytes();
        let mut top = FragmentList::with_capacity(self.len() + other.len(), key_bytes);
        let mut hidden = FragmentList::default();

        let mut inputs = [self.iter(), other.iter()];
        let mut heads = [inputs[0].next(), inputs[1].next()];
        while let [Some(first), Some(second)] = heads {
            // The next piece ends where either fragment begins or ends.
            let start = first.start.min(second.start);
            let edge = |head: Fragment<'_>| head.start > start;
            let mut end = first.end.min(second.end);
            if edge(first) || edge(second) {
                end = end.min(FragmentEnd::Before(first.start.max(second.start)));
            }

            let piece = |head: Fragment| Fragment { start, end, sequence: head.sequence };
            if edge(first) {
                top.push_or_join(piece(second));
            } else if edge(second) {
                top.push_or_join(piece(first));
            } else {
                let is_first_newer = first.sequence >= second.sequence;
                top.push_or_join(piece(if is_first_newer { first } else { second }));
                hidden.push_or_join(piece(if is_first_newer { second } else { first }));
            }

            for (head, input) in heads.iter_mut().zip(&mut inputs) {
                *head = head.and_then(|head| rest_from(head, end)).or_else(|| input.next());
            }
        }
        for (head, input) in heads.into_iter().zip(inputs) {
            head.into_iter().chain(input).for_each(|fragment| top.push_or_join(fragment));
        }
        Overlaid { top: Self::new(top), hidden: Self::new(hidden) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.fragments.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, index: usize) -> Fragment<'_> {
        self.fragments.get(index)
    }

    pub fn iter(&self) -> impl Iterator<Item = Fragment<'_>> {
        self.fragments.iter()
    }

    /// From the start of the first fragment to the end of the last.
    pub fn span(&self) -> Option<Span> {
        let last = self.fragments.last()?;
        Some(Fragment { start: self.get(0).start, ..last }.span())
    }

    /// How many fragments begin at or before `key`.
    #[inline]
    pub fn rank(&self, key: &[u8]) -> usize {
        if self.is_empty() {
            return 0;
        }
        let shared = &self.get(0).start[..self.shared_bytes];
        let Some(rest) = key.strip_prefix(shared) else {
            return if key < shared { 0 } else { self.len() };
        };
        let wanted = u32::from_be_bytes(abbreviate(rest));
        partition_point(0, self.len(), |index| {
            let found = self.fragments.slots[index].abbreviation;
            found < wanted || found == wanted && self.get(index).start <= key
        })
    }

    /// The fragment that contains `key`.
    #[inline]
    pub fn covering(&self, key: &[u8]) -> Option<Fragment<'_>> {
        let fragment = self.get(self.rank(key).checked_sub(1)?);
        fragment.end.is_after(key).then_some(fragment)
    }

    /// The parts that lie inside `span`.
    pub fn inside<'a>(&'a self, span: &'a Span) -> impl Iterator<Item = Fragment<'a>> {
        let first = self.rank(&span.start).saturating_sub(1);
        let candidates = (first..self.len()).map(|index| self.get(index));
        let started = candidates.take_while(|fragment| span.end.is_after(fragment.start));
        started.map(|fragment| fragment.clip(span)).filter(|fragment| !fragment.is_empty())
    }

    /// A bound after `key`, such that the fragments in between have about `key_bytes` of keys.
    pub fn bound_after(&self, key: &[u8], key_bytes: usize) -> KeyBound {
        let next = self.rank(key);
        let later = &self.fragments.slots[next..];
        let count = later.partition_point(|slot| slot.offset - later[0].offset < key_bytes);
        if count < later.len() {
            KeyBound::before(self.get(next + count).start)
        } else {
            KeyBound::End
        }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.fragments.memory_bytes()
    }

    fn decode(input: &mut Decoder) -> Parsed<Self> {
        let mut fragments = FragmentList::default();
        for _ in 0..input.size(input.rest().len())? {
            let fragment = Fragment::decode(input)?;
            let overlaps = fragments.last().is_some_and(|last| last.end.is_after(fragment.start));
            ensure(!overlaps, OUT_OF_ORDER)?;
            fragments.push(fragment);
        }
        Ok(Self::new(fragments))
    }
}

/// What is left of `fragment` from `bound` on.
#[inline]
fn rest_from<'a>(fragment: Fragment<'a>, bound: FragmentEnd<'a>) -> Option<Fragment<'a>> {
    let start = fragment.start.max(bound.key()?);
    fragment.end.is_after(start).then_some(Fragment { start, ..fragment })
}

/// The newest tombstone over `key` that a reader at `sequence` sees.
#[inline]
pub(crate) fn covering<'a>(
    layers: &'a [TombstoneLayer],
    key: &[u8],
    sequence: Sequence,
) -> Option<Fragment<'a>> {
    layers.iter().filter_map(|layer| layer.covering(key)).find(|found| found.sequence <= sequence)
}

/// The fragments of all layers.
pub(crate) fn fragments(layers: &[TombstoneLayer]) -> impl Iterator<Item = Fragment<'_>> {
    layers.iter().flat_map(TombstoneLayer::iter)
}

/// The parts of `pages` that lie inside `span`, as one list of layers of which none is empty. The
/// pages must ascend, and must not overlap.
pub(crate) fn join_pages<'a>(
    pages: impl IntoIterator<Item = &'a [TombstoneLayer]>,
    span: &Span,
) -> Vec<TombstoneLayer> {
    let mut lists: Vec<FragmentList> = Vec::new();
    for page in pages {
        lists.resize_with(lists.len().max(page.len()), FragmentList::default);
        for (layer, list) in page.iter().zip(&mut lists) {
            layer.inside(span).for_each(|fragment| list.push_or_join(fragment));
        }
    }
    lists.into_iter().map(TombstoneLayer::new).filter(|layer| !layer.is_empty()).collect()
}

pub(crate) fn encode_layers(layers: &[TombstoneLayer], out: &mut impl Sink) {
    out.put_varint(layers.len() as u64);
    for layer in layers {
        out.put_varint(layer.len() as u64);
        layer.iter().for_each(|fragment| fragment.encode(out));
    }
}

pub(crate) fn decode_layers(input: &mut Decoder) -> Parsed<Vec<TombstoneLayer>> {
    input.list(TombstoneLayer::decode)
}

/// Like [`covering`], for layers that are still encoded. It allocates nothing, and checks the order
/// of the fragments as far as it reads them.
pub(crate) fn covering_in_encoded<'a>(
    encoded: &'a [u8],
    key: &[u8],
    sequence: Sequence,
) -> Parsed<Option<Fragment<'a>>> {
    let mut input = Decoder::new(encoded);
    for layers_left in (0..input.size(encoded.len())?).rev() {
        let mut previous_end = FragmentEnd::Before(b"");
        for _ in 0..input.size(encoded.len())? {
            let fragment = Fragment::decode(&mut input)?;
            ensure(!previous_end.is_after(fragment.start), OUT_OF_ORDER)?;
            previous_end = fragment.end;

            if !fragment.end.is_after(key) {
                continue;
            }
            if fragment.start <= key && fragment.sequence <= sequence {
                return Ok(Some(fragment));
            }
            if layers_left == 0 {
                break;
            }
        }
    }
    Ok(None)
}

/// Chooses the keys at which a stream of layers is cut into parts of about one size.
pub(crate) struct LayerCutter {
    part_bytes: usize,
    bytes_since_cut: usize,
}

impl LayerCutter {
    /// Roughly what the two lengths and the sequence of an encoded fragment take.
    const FRAGMENT_BYTES: usize = 6;

    pub fn new(part_bytes: usize) -> Self {
        Self { part_bytes, bytes_since_cut: 0 }
    }

    /// The ascending keys before which a part should end. `layers` must follow those of the last call.
    pub fn cuts<'a>(&mut self, layers: &'a [TombstoneLayer]) -> Vec<&'a [u8]> {
        let mut all: Vec<_> = fragments(layers).collect();
        all.sort_by_key(|fragment| fragment.start);

        // A cut may split a fragment in every layer, which must stay a small part of the whole.
        let part_bytes = self.part_bytes.max(16 * Self::FRAGMENT_BYTES * layers.len());
        let mut cuts = Vec::new();
        for same_start in all.chunk_by(|a, b| a.start == b.start) {
            if self.bytes_since_cut >= part_bytes {
                cuts.push(same_start[0].start);
                self.bytes_since_cut = 0;
            }
            for fragment in same_start {
                self.bytes_since_cut += fragment.key_bytes() + Self::FRAGMENT_BYTES;
            }
        }
        cuts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::range_tombstone::RangeTombstone;

    fn random_tombstone(rng: &mut fastrand::Rng) -> RangeTombstone {
        let start = rng.u8(..20);
        let end = start + rng.u8(1..10);
        let end = if end > 24 { KeyBound::End } else { KeyBound::before(&[end]) };
        let span = Span { start: vec![start].into(), end };
        RangeTombstone { span, sequence: Sequence(rng.u64(1..6)) }
    }

    fn random_layer(rng: &mut fastrand::Rng) -> (Vec<RangeTombstone>, TombstoneLayer) {
        let tombstones: Vec<_> = (0..rng.u64(..8)).map(|_| random_tombstone(rng)).collect();
        let singles: Vec<_> =
            tombstones.iter().map(|t| TombstoneLayer::from_sorted([t.as_fragment()])).collect();
        (tombstones, TombstoneLayer::flatten(&singles))
    }

    fn sequence_at(layer: &TombstoneLayer, key: &[u8]) -> Option<Sequence> {
        layer.covering(key).map(|fragment| fragment.sequence)
    }

    #[test]
    fn flattening_keeps_the_newest_tombstone_over_each_key() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let (tombstones, layer) = random_layer(&mut rng);
            let window = Span { start: vec![5].into(), end: KeyBound::before(&[15]) };
            let clipped = TombstoneLayer::from_sorted(layer.inside(&window));
            for key in (0..30).map(|byte| [byte]) {
                let over = tombstones.iter().filter(|t| t.span.contains(&key));
                let newest = over.map(|t| t.sequence).max();
                assert_eq!(sequence_at(&layer, &key), newest);
                assert_eq!(sequence_at(&clipped, &key), newest.filter(|_| window.contains(&key)));
            }
        }
    }

    #[test]
    fn an_overlay_loses_nothing_and_reads_the_same_when_encoded() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let (_, first) = random_layer(&mut rng);
            let (_, second) = random_layer(&mut rng);
            let Overlaid { top, hidden } = first.overlay(&second);
            let layers = [top, hidden];
            let mut encoded = Vec::new();
            encode_layers(&layers, &mut encoded);
            let decoded = decode_layers(&mut Decoder::new(&encoded)).unwrap();

            for key in (0..30).map(|byte| [byte]) {
                for visible in (0..6).map(Sequence) {
                    let both = [sequence_at(&first, &key), sequence_at(&second, &key)];
                    let expected = both.into_iter().flatten().filter(|s| *s <= visible).max();
                    assert_eq!(covering(&decoded, &key, visible).map(|f| f.sequence), expected);
                    let in_place = covering_in_encoded(&encoded, &key, visible).unwrap();
                    assert_eq!(in_place.map(|f| f.sequence), expected);
                }
            }
        }
    }
}
