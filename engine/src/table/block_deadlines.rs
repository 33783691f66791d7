//! The deadlines of a key block's entries, from format 2 on.
//!
//! A block in which any entry has a deadline begins with the byte 1 and a string of varints. No other
//! block does, since its first entry shares 0 bytes with a previous key. The varints stand for the
//! entries in order, up to the last that has a deadline. Each is 0 for none. Otherwise it is 1 more than
//! the difference from the previous deadline, in zigzag encoding.

use crate::types::codec::{Decoder, Parsed, Sink};
use crate::types::timestamp::Timestamp;

const MARKER: u8 = 1;
/// Roughly what a deadline takes.
pub(super) const DEADLINE_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct DeadlinesBuilder {
    encoded: Vec<u8>,
    /// How many entries without a deadline have come since the last with one.
    skipped: usize,
    previous: Timestamp,
}

impl DeadlinesBuilder {
    #[inline]
    pub fn add(&mut self, deadline: Timestamp) {
        if deadline.is_never() {
            self.skipped += 1;
            return;
        }
        self.encoded.resize(self.encoded.len() + std::mem::take(&mut self.skipped), 0);
        let difference = deadline.0.wrapping_sub(self.previous.0) as i64;
        let zigzag = (difference << 1) ^ (difference >> 63);
        self.encoded.put_varint(zigzag as u64 + 1);
        self.previous = deadline;
    }

    /// Puts the deadlines, if there are any, before the `entries`. It then starts the next block.
    pub fn end_block(&mut self, entries: &mut Vec<u8>) {
        let Self { encoded, .. } = std::mem::take(self);
        if !encoded.is_empty() {
            let mut section = vec![MARKER];
            section.put_string(&encoded);
            entries.splice(..0, section);
        }
    }
}

/// Reads the deadlines at the front of `input`, if it has any, into the empty `deadlines`.
pub(super) fn decode(input: &mut Decoder, deadlines: &mut Vec<Timestamp>) -> Parsed<()> {
    if input.rest().first() != Some(&MARKER) {
        return Ok(());
    }
    input.byte()?;
    let mut section = Decoder::new(input.string(input.rest().len())?);
    let mut previous = 0_u64;
    while !section.is_empty() {
        let Some(zigzag) = section.varint()?.checked_sub(1) else {
            deadlines.push(Timestamp::NEVER);
            continue;
        };
        previous = previous.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        deadlines.push(Timestamp::checked(previous)?);
    }
    Ok(())
}
