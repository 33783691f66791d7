//! The keys and values. Both follow from an entry's number, so every read can be checked.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub type Key = [u8; 16];

const STAMP_BYTES: usize = 16;
const NOISE_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shape {
    pub entries: u64,
    pub value_bytes: usize,
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(entries, bytes): (&str, &str)| {
            Some(Self { entries: entries.parse().ok()?, value_bytes: bytes.parse().ok()? })
        };
        let shape = text.split_once('x').and_then(parse);
        shape
            .filter(|shape| shape.entries >= 1000 && shape.value_bytes >= STAMP_BYTES)
            .ok_or_else(|| "write ENTRIESxVALUE_BYTES, at least 1000x16".into())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.entries {
            entries if entries.is_multiple_of(1_000_000) => write!(f, "{} M", entries / 1_000_000)?,
            entries => write!(f, "{entries}")?,
        }
        write!(f, " × {} B", self.value_bytes)
    }
}

/// SplitMix64's output function. It is a bijection, so different numbers give different keys.
pub fn scatter(number: u64) -> u64 {
    let mut x = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

pub fn key(number: u64) -> Key {
    let high = scatter(number);
    (u128::from(high) << 64 | u128::from(scatter(high))).to_be_bytes()
}

/// A value is its entry's number, a version, and random bytes that those two select.
pub struct Values {
    noise: Vec<u8>,
    value_bytes: usize,
}

impl Values {
    pub fn new(value_bytes: usize) -> Self {
        let mut noise = vec![0; NOISE_BYTES + value_bytes];
        fastrand::Rng::with_seed(0).fill(&mut noise);
        Self { noise, value_bytes }
    }

    pub fn write(&self, number: u64, version: u64, value: &mut Vec<u8>) {
        value.clear();
        value.extend_from_slice(&number.to_le_bytes());
        value.extend_from_slice(&version.to_le_bytes());
        value.extend_from_slice(self.body(number, version));
    }

    /// Whether `value` is, to the byte, one that is written for `key`.
    pub fn belongs_to(&self, found_key: &[u8], value: &[u8]) -> bool {
        value.split_first_chunk::<STAMP_BYTES>().is_some_and(|(stamp, body)| {
            let stamp = u128::from_le_bytes(*stamp);
            let number = stamp as u64;
            let version = (stamp >> 64) as u64;
            key(number) == found_key && body == self.body(number, version)
        })
    }

    /// Whether `value` is, to the byte, this version of this entry.
    pub fn is_version(&self, number: u64, version: u64, value: &[u8]) -> bool {
        let stamp = u128::from(version) << 64 | u128::from(number);
        value.strip_prefix(&stamp.to_le_bytes()) == Some(self.body(number, version))
    }

    fn body(&self, number: u64, version: u64) -> &[u8] {
        let start = scatter(number ^ version << 40) as usize % NOISE_BYTES;
        &self.noise[start..][..self.value_bytes - STAMP_BYTES]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_value_is_noticed() {
        let values = Values::new(100);
        let mut value = Vec::new();
        values.write(7, 3, &mut value);
        assert!(values.belongs_to(&key(7), &value));
        assert!(!values.belongs_to(&key(8), &value));
        assert!(!values.belongs_to(&key(7), &value[..99]));
        assert!(values.is_version(7, 3, &value));
        assert!(!values.is_version(7, 2, &value));
        value[50] ^= 1;
        assert!(!values.is_version(7, 3, &value));
        assert!(!values.belongs_to(&key(7), &value));
    }
}
