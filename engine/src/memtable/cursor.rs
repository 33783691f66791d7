//! Iteration over a memtable's entries.

use std::sync::Arc;

use sealstone_platform::Result;

use super::arena::ArenaOffset;
use super::btree::NewerThan;
use super::btree_node::{LeafCopy, SearchKey};
use super::reader::Memtable;
use crate::types::cursor::{Cursor, Direction, Entry, Traversal};
use crate::types::sequence::Sequence;
use crate::types::span::KeyBound;

/// After skipping this many entries in a row, a search is quicker than stepping on.
const STEPS_BEFORE_SEARCH: usize = 8;

pub(crate) struct MemtableCursor {
    memtable: Arc<Memtable>,
    traversal: Traversal,
    /// The entries that follow `current`. Leaves link only forwards, so a backward traversal does
    /// not use this, and searches the tree for every step.
    ahead: LeafCopy,
    current: Option<ArenaOffset>,
    /// The current value, if it came from host memory.
    value_buffer: Vec<u8>,
}

impl MemtableCursor {
    pub fn new(memtable: Arc<Memtable>, traversal: Traversal) -> Self {
        Self {
            memtable,
            traversal,
            ahead: LeafCopy::default(),
            current: None,
            value_buffer: Vec::new(),
        }
    }

    /// The next key after `key` that has a version newer than `sequence`, visible or not.
    fn next_key_newer_than(&self, key: &[u8], sequence: Sequence) -> Option<&[u8]> {
        let memtable = &*self.memtable;
        // Versions are ordered newest first, so these two lie outside all versions of the key.
        let (direction, outside) = match self.traversal {
            Traversal::Backward(_) => (Direction::Backward, Sequence::LATEST),
            Traversal::Forward(_) | Traversal::Everything => (Direction::Forward, Sequence::ZERO),
        };
        let sequence_of = |offset| memtable.entry(offset).sequence;
        let wanted = NewerThan { sequence, direction, sequence_of };
        let offset = memtable.tree.next_newer(&memtable.search_key(key, outside), &wanted)?;
        Some(memtable.entry(offset).key)
    }

    /// The next entry of a forward traversal, whose last entry was `previous`.
    fn step_forward(&mut self, previous: Option<ArenaOffset>) -> Option<ArenaOffset> {
        let memtable = &*self.memtable;
        let Traversal::Forward(visible) = self.traversal else {
            return memtable.tree.step(&mut self.ahead);
        };

        let previous_key = previous.map(|offset| memtable.entry(offset).key);
        let mut skipped = 0;
        loop {
            let offset = memtable.tree.step(&mut self.ahead)?;
            let entry = memtable.entry(offset);
            let is_older_version = Some(entry.key) == previous_key;
            if !is_older_version && entry.sequence <= visible {
                return Some(offset);
            }

            skipped += 1;
            if skipped % STEPS_BEFORE_SEARCH == 0 {
                let sequence = if is_older_version { Sequence::ZERO } else { visible };
                self.ahead = memtable.tree.seek(&memtable.search_key(entry.key, sequence));
            }
        }
    }
}

/// The visible version of the last key before `limit` that has one. `None` sets no limit.
fn step_backward<'a>(
    memtable: &'a Memtable,
    mut limit: Option<&'a [u8]>,
    visible: Sequence,
) -> Option<ArenaOffset> {
    loop {
        let offset = match limit {
            Some(key) => memtable.tree.last_before(&memtable.search_key(key, Sequence::LATEST))?,
            None => memtable.tree.last_before(&SearchKey::new(&[0xff; 16], |_| true))?,
        };
        // A key's last entry is its oldest. If that is too new, so are the others.
        let oldest = memtable.entry(offset);
        if oldest.sequence <= visible {
            return memtable.find(oldest.key, visible);
        }
        limit = Some(oldest.key);
    }
}

impl Cursor for MemtableCursor {
    fn seek(&mut self, bound: &KeyBound) -> Result<()> {
        self.current = match (self.traversal, bound.key()) {
            (Traversal::Backward(visible), limit) => step_backward(&self.memtable, limit, visible),
            (_, Some(key)) => {
                self.ahead =
                    self.memtable.tree.seek(&self.memtable.search_key(key, Sequence::LATEST));
                self.step_forward(None)
            }
            (_, None) => None,
        };
        Ok(())
    }

    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        self.current.map(|offset| self.memtable.entry(offset))
    }

    #[inline]
    fn open(&mut self) -> Result<(&[u8], &[u8])> {
        let record = self.memtable.record(self.current.expect("the cursor is on an entry"));
        let value = self.memtable.value(&record, &mut self.value_buffer)?;
        Ok((record.entry.key, value))
    }

    fn advance(&mut self) -> Result<()> {
        self.current = if let Traversal::Backward(visible) = self.traversal {
            let limit = self.entry().map(|entry| entry.key);
            step_backward(&self.memtable, limit, visible)
        } else {
            self.step_forward(self.current)
        };
        Ok(())
    }

    fn skip_older(&mut self, bound: &KeyBound, sequence: Sequence) -> Result<u64> {
        let traversal = self.traversal;
        let may_see_newer = sequence < traversal.visible();
        let mut steps = 0;
        while let Some(entry) = self.entry()
            && traversal.is_older(entry, bound, sequence)
        {
            let newer_key =
                if may_see_newer { self.next_key_newer_than(entry.key, sequence) } else { None };
            match newer_key.filter(|key| traversal.reaches_before(key, bound)) {
                Some(key) => self.seek(&traversal.bound_at(key))?,
                None => self.seek(bound)?,
            }
            steps += 1;
        }
        Ok(steps)
    }
}
