//! Lists, counts and samples the keys of a database.

use bytes::Bytes;

use super::dataset::Dataset;
use super::key::{Key, StringArea};
use crate::abort::Outcome;
use crate::store::{Direction, Fetch, KeyspaceId, Span, merge};

/// A database with up to this many keys is counted exactly for `INFO`, and sampled evenly.
const SAMPLE_KEYS: usize = 256;

/// Exact for a small database, and else an estimate.
pub(crate) struct KeyCounts {
    pub keys: u64,
    pub expiring: u64,
}

impl Dataset {
    /// The keys of all types whose names are in `names`.
    pub fn scan_keys<'a>(
        &'a self,
        database: u8,
        names: &Span,
        direction: Direction,
    ) -> impl Iterator<Item = Outcome<Bytes>> + use<'a> {
        let strings = self.scan_strings(database, names, direction, Fetch::Keys);
        let records =
            self.view.scan(KeyspaceId::Records, names.under(&[database]), direction, Fetch::Keys);
        let records = records.map(|entry| entry.map(|(key, value)| (key.slice(1..), value)));
        merge(strings, records, direction).map(|entry| entry.map(|(name, _)| name))
    }

    pub fn key_counts(&self, database: u8) -> Outcome<KeyCounts> {
        let sample = self.first_keys(database, &Span::ALL)?;
        let sample_len = sample.len() as u64;
        let mut expiring = 0;
        for name in sample {
            expiring += u64::from(self.deadline(&Key { database, name })?.is_some());
        }
        if sample_len < SAMPLE_KEYS as u64 {
            return Ok(KeyCounts { keys: sample_len, expiring });
        }

        let area = StringArea::of(database);
        let strings = self.view.estimate(area.keyspace, &area.span(&Span::ALL))?;
        let records = self.view.estimate(KeyspaceId::Records, &Span::with_prefix(&[database]))?;
        let keys =
            sample_len.max(strings.iter().chain(&records).map(|estimate| estimate.keys).sum());
        Ok(KeyCounts { keys, expiring: keys * expiring / sample_len })
    }

    /// Any key can come up. In a large database, not all are equally likely.
    pub fn random_key(&self, database: u8) -> Outcome<Option<Bytes>> {
        let mut names = Span::ALL;
        loop {
            let first_keys = self.first_keys(database, &names)?;
            if first_keys.len() < SAMPLE_KEYS {
                return Ok(fastrand::choice(first_keys));
            }
            let mut from_end = self.scan_keys(database, &names, Direction::Backward);
            let last = from_end.next().expect("the snapshot still has those keys")?;
            names = random_part(&first_keys[0], &last);
        }
    }

    fn first_keys(&self, database: u8, names: &Span) -> Outcome<Vec<Bytes>> {
        self.scan_keys(database, names, Direction::Forward).take(SAMPLE_KEYS).collect()
    }
}

/// Cuts the keys from `first` to `last` in two at the first byte in which those differ, and chooses a part.
/// Each part holds one of the two. `first` must be before `last`.
fn random_part(first: &[u8], last: &[u8]) -> Span {
    let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
    let least_cut = first.get(shared).map_or(last[shared], |byte| byte + 1);
    let cut = [&last[..shared], &[least_cut.midpoint(last[shared])]].concat();
    if fastrand::bool() { Span::new(first.to_vec(), cut) } else { Span::inclusive(&cut, last) }
}
