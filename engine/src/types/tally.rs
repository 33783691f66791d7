//! What one memtable or table is estimated to hold in a span of keys.

use std::ops::{AddAssign, Mul};

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// The keys whose newest entry is a put.
    pub puts: f64,
    /// The keys whose newest entry is a delete.
    pub deletes: f64,
    pub bytes: f64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.puts += other.puts;
        self.deletes += other.deletes;
        self.bytes += other.bytes;
    }
}

impl Mul<f64> for Tally {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self {
            puts: self.puts * factor,
            deletes: self.deletes * factor,
            bytes: self.bytes * factor,
        }
    }
}
