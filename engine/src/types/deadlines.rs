//! A summary of when the entries of a table or a write buffer expire.

use std::time::Duration;

use super::codec::{Decoder, Parsed, Sink};
use super::timestamp::Timestamp;

/// A file is rewritten once this part of its bytes has expired.
const EXPIRED_DIVISOR: u64 = 3;
/// It is rewritten this long after its first deadline at the latest, however little has expired.
const MAX_EXPIRED_AGE: Duration = Duration::from_secs(24 * 3600);
/// There are between half as many and this many, once there are enough bytes.
const MAX_SAMPLES: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    pub earliest: Timestamp,
    /// About when a third of all bytes has expired, if that many ever do.
    pub third_expired: Timestamp,
}

/// Samples the deadlines at even distances among the bytes that have one.
#[derive(Default)]
pub(crate) struct DeadlineSampler {
    /// An earlier deadline counts as this one. Otherwise one that passed long ago would be due at once.
    pub written_at: Timestamp,
    total_bytes: u64,
    expiring_bytes: u64,
    earliest: Option<Timestamp>,
    samples: Vec<Timestamp>,
    /// Two neighbouring samples are 2 to this power bytes apart.
    stride_bits: u32,
}

impl Deadlines {
    /// When the expired entries are worth a rewrite.
    pub fn purge_time(self) -> Timestamp {
        self.third_expired.min(self.latest_purge_time())
    }

    /// When they must go, even if they are few.
    fn latest_purge_time(self) -> Timestamp {
        self.earliest.saturating_add(MAX_EXPIRED_AGE)
    }

    pub fn encode(deadlines: Option<Self>, out: &mut impl Sink) {
        let Some(Self { earliest, third_expired }) = deadlines else { return out.put_varint(0) };
        earliest.encode(out);
        out.put_varint(if third_expired.is_never() { 0 } else { third_expired.0 });
    }

    pub fn decode(input: &mut Decoder) -> Parsed<Option<Self>> {
        let Some(earliest) = Timestamp::decode_optional(input)? else { return Ok(None) };
        let third_expired = Timestamp::decode_optional(input)?.unwrap_or(Timestamp::NEVER);
        Ok(Some(Self { earliest, third_expired }))
    }
}

impl DeadlineSampler {
    /// Counts an entry of about `bytes`.
    #[inline]
    pub fn add(&mut self, bytes: usize, deadline: Timestamp) {
        self.total_bytes += bytes as u64;
        if !deadline.is_never() {
            self.add_expiring(bytes as u64, deadline.max(self.written_at));
        }
    }

    /// See [`Deadlines::purge_time`]. Fewer than `min_bytes` with a deadline count as few.
    pub fn purge_time(&self, min_bytes: u64) -> Timestamp {
        match self.summary() {
            Some(deadlines) if self.expiring_bytes >= min_bytes => deadlines.purge_time(),
            Some(deadlines) => deadlines.latest_purge_time(),
            None => Timestamp::NEVER,
        }
    }

    /// `None` if no entry has a deadline.
    pub fn summary(&self) -> Option<Deadlines> {
        let earliest = self.earliest?;
        let mut sorted = self.samples.clone();
        sorted.sort();
        let index = (self.total_bytes / EXPIRED_DIVISOR) >> self.stride_bits;
        let third_expired = sorted.get(index as usize).copied().unwrap_or(Timestamp::NEVER);
        Some(Deadlines { earliest, third_expired })
    }

    fn add_expiring(&mut self, bytes: u64, deadline: Timestamp) {
        self.earliest = Some(self.earliest.map_or(deadline, |earliest| earliest.min(deadline)));
        self.expiring_bytes += bytes;
        while (self.samples.len() as u64) << self.stride_bits < self.expiring_bytes {
            self.samples.push(deadline);
            if self.samples.len() == MAX_SAMPLES {
                self.samples = self.samples.iter().copied().step_by(2).collect();
                self.stride_bits += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn third_expired(entries: impl IntoIterator<Item = (usize, Timestamp)>) -> Timestamp {
        let mut sampler = DeadlineSampler::default();
        for (bytes, deadline) in entries {
            sampler.add(bytes, deadline);
        }
        sampler.summary().unwrap().third_expired
    }

    #[test]
    fn even_deadlines_give_the_first_tercile() {
        let found = third_expired((1..=90_000).map(|millis| (100, Timestamp(millis))));
        assert!((28_000..32_000).contains(&found.0), "{found:?}");
    }

    #[test]
    fn entries_count_by_their_size() {
        let small = (0..1000).map(|_| (10, Timestamp(5)));
        assert_eq!(third_expired(small.chain([(1 << 20, Timestamp(9))])), Timestamp(9));
    }

    #[test]
    fn a_deadline_that_passed_long_ago_waits_a_day_from_its_write() {
        let written_at = Timestamp(1 << 40);
        let mut sampler = DeadlineSampler { written_at, ..DeadlineSampler::default() };
        sampler.add(10, Timestamp(1));
        assert_eq!(sampler.purge_time(1000), written_at.saturating_add(MAX_EXPIRED_AGE));
    }

    #[test]
    fn a_few_deadlines_never_make_a_third() {
        let entries = [(300, Timestamp(5)), (700, Timestamp::NEVER)];
        assert_eq!(third_expired(entries), Timestamp::NEVER);
    }
}
