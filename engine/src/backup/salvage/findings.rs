//! Collects what a salvage has lost, and turns that into its report.

use std::collections::BTreeMap;

use bytes::Bytes;
use sealstone_platform::{Error, ErrorKind, Result};

use super::report::{Doubt, SalvageReport};
use crate::manifest::Keyspaces;
use crate::table::TableDamage;
use crate::types::keyspace::KeyspaceId;
use crate::types::span::Span;

/// A [`SalvageReport`] in the making.
#[derive(Default)]
pub(super) struct Findings {
    pub may_lack_commits: bool,
    pub torn_bytes: u64,
    faults: Vec<Error>,
    /// The ranges in which tables have lost entries or range tombstones.
    lost_ranges: BTreeMap<KeyspaceId, Vec<Span>>,
}

impl Findings {
    /// Takes the outcome of reading or checking a log. If that shows tampering or a rollback, this
    /// notes that commits may be lost and returns `None`. Any other error ends the salvage.
    pub fn tolerate_damage<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(fault) if matches!(fault.kind(), ErrorKind::Tampered | ErrorKind::Rollback) => {
                self.note_lost_commits(fault);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub fn note_lost_commits(&mut self, fault: Error) {
        self.may_lack_commits = true;
        self.faults.push(fault);
    }

    /// Notes what could not be read of one table, which may be nothing.
    pub fn note_table_damage(&mut self, keyspace: KeyspaceId, damage: TableDamage) {
        self.lost_ranges.entry(keyspace).or_default().extend(damage.lost);
        self.faults.extend(damage.first_fault);
    }

    /// Notes a keyspace of which nothing could be read.
    pub fn note_lost_keyspace(&mut self, keyspace: KeyspaceId, cause: Error) {
        self.lost_ranges.insert(keyspace, vec![Span::ALL]);
        self.faults.push(cause);
    }

    pub fn first_fault(&self) -> Option<&Error> {
        self.faults.first()
    }

    pub fn into_report(self, keyspaces: &Keyspaces) -> SalvageReport {
        let Self { may_lack_commits, torn_bytes, faults, mut lost_ranges } = self;
        let mut doubts = Vec::new();
        for (id, meta) in keyspaces {
            let lost = lost_ranges.remove(id).unwrap_or_default();
            let ranges = if may_lack_commits { vec![Span::ALL] } else { Span::union(lost) };
            for Span { start, end } in ranges {
                let end = end.key().map(Bytes::copy_from_slice);
                doubts.push(Doubt { keyspace: meta.name.to_string(), start, end });
            }
        }
        SalvageReport { doubts, may_lack_commits, faults, torn_bytes }
    }
}
