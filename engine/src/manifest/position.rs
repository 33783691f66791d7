//! Where a table is in the LSM tree: its keyspace, its level and its sorted run.

use crate::types::codec::{Decoder, Parsed, Sink};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;

/// Level 0 holds any number of sorted runs, which may overlap. Each other level is one sorted run.
pub(crate) const LEVELS: usize = 7;

/// Names the sorted run that a table is in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub keyspace: KeyspaceId,
    pub level: usize,
    /// Orders the runs of level 0: reads ask a run of a higher rank first. It is the run's last
    /// commit, or higher if another run has that rank already. In the other levels it is 0.
    pub rank: Sequence,
}

impl Position {
    pub fn new(keyspace: KeyspaceId, level: usize, rank: Sequence) -> Self {
        let rank = if level == 0 { rank } else { Sequence::ZERO };
        Self { keyspace, level, rank }
    }

    pub(super) fn encode(self, out: &mut impl Sink) {
        self.keyspace.encode(out);
        out.put_byte(self.level as u8);
        out.put_varint(self.rank.0);
    }

    pub(super) fn decode(input: &mut Decoder) -> Parsed<Self> {
        let keyspace = KeyspaceId::decode(input)?;
        let level = input.size(LEVELS - 1)?;
        let rank = Sequence::decode(input)?;
        Ok(Self::new(keyspace, level, rank))
    }
}
