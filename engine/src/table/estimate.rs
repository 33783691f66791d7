//! Estimates what a table holds in a span of keys, from its index alone.

use sealstone_platform::Result;

use super::buffer::length;
use super::index_block::IndexBlock;
use super::meta::Counts;
use super::reader::Table;
use crate::types::span::Span;
use crate::types::tally::Tally;

/// The part of a table, a partition or a block that lies in a span. Both fields are from 0 to 1.
#[derive(Clone, Copy, Default)]
struct Share {
    keys: f64,
    bytes: f64,
}

impl Share {
    const WHOLE: Self = Self { keys: 1.0, bytes: 1.0 };
    const HALF: Self = Self { keys: 0.5, bytes: 0.5 };
}

impl Table {
    /// It reads nothing if `span` holds the whole table, and otherwise the root and up to two index
    /// partitions.
    pub fn estimate(&self, span: &Span) -> Result<Tally> {
        let share = self.share_in(span)?;
        let Counts { entries, deletes, old_versions, .. } = self.meta.counts;
        let puts = entries.saturating_sub(deletes).saturating_sub(old_versions);
        Ok(Tally {
            puts: share.keys * puts as f64,
            deletes: share.keys * deletes as f64,
            bytes: share.bytes * self.meta.data_bytes() as f64,
        })
    }

    fn share_in(&self, span: &Span) -> Result<Share> {
        if self.meta.span.intersect(span) == self.meta.span {
            return Ok(Share::WHOLE);
        }
        let index = self.index()?;
        share_of_children(&index.root.partitions, span, |number| {
            let partition = self.partition(&index, number)?;
            share_of_children(&partition.blocks, span, |_| Ok(Share::HALF))
        })
    }
}

/// `share_of_cut` is asked about each child that lies partly in `span`.
fn share_of_children(
    children: &IndexBlock,
    span: &Span,
    share_of_cut: impl Fn(usize) -> Result<Share>,
) -> Result<Share> {
    let mut inside = Share::default();
    let mut total = Share::default();
    for child in 0..children.child_count() {
        let keys = children.bounds(child);
        let is_outside = *keys.end <= *span.start || !span.end.is_after(keys.start);
        let is_inside =
            *span.start <= *keys.start && span.end.key().is_none_or(|end| keys.end <= end);
        let share = match (is_outside, is_inside) {
            (true, _) => Share::default(),
            (_, true) => Share::WHOLE,
            _ => share_of_cut(child)?,
        };

        // The index counts no keys. A key block, or a partition's filter, grows with their number.
        let key_weight = length(&children.extent(child).unit) as f64;
        let byte_weight = children.data_bytes(child) as f64;
        inside.keys += share.keys * key_weight;
        inside.bytes += share.bytes * byte_weight;
        total.keys += key_weight;
        total.bytes += byte_weight;
    }
    Ok(Share {
        keys: inside.keys / total.keys.max(1.0),
        bytes: inside.bytes / total.bytes.max(1.0),
    })
}
