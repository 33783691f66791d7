//! `sealstone compact`: merges the tables of the store, of one keyspace or of a range of keys.

use std::ffi::OsString;
use std::ops::Bound;

use clap::Args;

use crate::admin::tasks::{self, Bounds, Compaction};
use crate::admin::{Place, Request, Target};
use crate::failure::Failure;
use crate::open::{Mode, Offloading, StoreOptions, run_and_close};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    range: RangeArguments,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    offloading: Offloading,
}

#[derive(Args)]
struct RangeArguments {
    /// Only the tables with keys from this one on
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    start: Option<OsString>,
    /// Only the tables with keys before this one
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    end: Option<OsString>,
    /// Only the tables with keys that begin with this
    #[arg(long, value_name = "P", conflicts_with_all = ["start", "end"], allow_hyphen_values = true)]
    prefix: Option<OsString>,
}

pub fn run(store: &StoreOptions, options: Options) -> Result<(), Failure> {
    let range = options.range.into_bounds()?;
    let compaction = Compaction { keyspace: store.keyspace.clone(), range };
    let report = match options.target.find(store)? {
        Place::Files(dir) => {
            let builder = options.offloading.apply(store, store.builder(Mode::Write)?)?;
            run_and_close(store.open(builder, &dir)?, |db| tasks::compact(db, compaction))?
        }
        Place::Server(_) if options.offloading.is_on() => {
            return Err(Failure::bad_input(
                "a running server uses the compactor that it was started with; leave --compactor out",
            ));
        }
        Place::Server(server) => server.run(Request::Compact(compaction))?,
    };
    report.print()
}

impl RangeArguments {
    /// `None` if no range was given.
    fn into_bounds(self) -> Result<Option<Bounds>, Failure> {
        if let Some(prefix) = self.prefix {
            let prefix = prefix.into_encoded_bytes();
            let end = end_of_prefix(&prefix);
            return Ok(Some((Bound::Included(prefix), end)));
        }
        if self.start.is_none() && self.end.is_none() {
            return Ok(None);
        }

        let start = self.start.unwrap_or_default().into_encoded_bytes();
        let end = self.end.map(OsString::into_encoded_bytes);
        if end.as_ref().is_some_and(|end| *end <= start) {
            return Err(Failure::bad_input("the range is empty; --end must sort after --start"));
        }
        Ok(Some((Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded))))
    }
}

/// The bound just after all keys that begin with `prefix`.
fn end_of_prefix(prefix: &[u8]) -> Bound<Vec<u8>> {
    let Some(last) = prefix.iter().rposition(|byte| *byte < u8::MAX) else {
        return Bound::Unbounded;
    };
    let mut end = prefix[..=last].to_vec();
    end[last] += 1;
    Bound::Excluded(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_before_the_first_key_that_lacks_it() {
        assert_eq!(end_of_prefix(b"ab"), Bound::Excluded(b"ac".to_vec()));
        assert_eq!(end_of_prefix(b"a\xff\xff"), Bound::Excluded(b"b".to_vec()));
        assert_eq!(end_of_prefix(b"\xff"), Bound::Unbounded);
        assert_eq!(end_of_prefix(b""), Bound::Unbounded);
    }
}
