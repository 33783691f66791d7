//! What a transaction has read and written so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::{Error, ErrorKind, Result};

use super::snapshot::Hold;
use crate::base::cursor::Probe;
use crate::base::keyspace::KeyspaceId;
use crate::base::limits::Limits;
use crate::base::lock::Lock;
use crate::base::operation::Mutation;
use crate::base::sequence::Sequence;
use crate::base::span::{Edge, Span};
use crate::memtable::MemtableWriter;
use crate::read::Reading;
use crate::write::Request;

/// `None` once the transaction has ended.
pub(super) struct Pending(Lock<Option<State>>);

struct State {
    hold: Hold,
    request: Request,
    /// The same writes, for the transaction's own reads. Their sequences follow the snapshot's.
    overlay: MemtableWriter,
    keys_read: BTreeMap<KeyspaceId, Vec<Span>>,
    trails: Vec<Arc<Trail>>,
}

/// How far a scan has come from each end. Only that part of its span was read.
pub(super) struct Trail {
    keyspace: KeyspaceId,
    span: Span,
    progress: Lock<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The last key from the front, and from the back.
    reached: [Option<Bytes>; 2],
    has_ended: bool,
}

impl Pending {
    pub fn new(hold: Hold, limits: Limits) -> Self {
        let (request, (keys_read, trails)) = (Request::new(limits), Default::default());
        let overlay = MemtableWriter::new(0, []);
        Self(Lock::new(Some(State { hold, request, overlay, keys_read, trails })))
    }

    pub fn get(&self, keyspace: KeyspaceId, key: &[u8]) -> Result<Option<Bytes>> {
        let Reading { space, sequence, overlay } = self.reading(keyspace)?;
        if let Some((memtable, last)) = overlay
            && let Some(own) = memtable.get(Probe::new(key, last))?
        {
            return Ok(own.into_value());
        }
        self.with_state(|state| {
            state.keys_read.entry(keyspace).or_default().push(Span::of_key(key));
            Ok(())
        })?;
        space.get(key, sequence)
    }

    pub fn reading(&self, keyspace: KeyspaceId) -> Result<Reading> {
        self.with_state(|state| {
            let overlay = state.overlay.memtables().get(&keyspace);
            Ok(Reading {
                space: state.hold.tree.space(keyspace)?,
                sequence: state.hold.sequence,
                overlay: overlay.map(|memtable| (memtable.clone(), state.last_own_sequence())),
            })
        })
    }

    pub fn begin_trail(&self, keyspace: KeyspaceId, span: &Span) -> Arc<Trail> {
        let trail = Arc::new(Trail { keyspace, span: span.clone(), progress: Lock::default() });
        self.0.lock().iter_mut().for_each(|state| state.trails.push(trail.clone()));
        trail
    }

    pub fn write(&self, mutation: Mutation) -> Result<()> {
        self.with_state(|state| {
            state.hold.tree.space(mutation.keyspace)?;
            state.request.push(&mutation)?;
            state.overlay.add_keyspace(mutation.keyspace);
            state.overlay.apply(state.last_own_sequence(), mutation);
            Ok(())
        })
    }

    /// Ends the transaction. The hold must outlive the commit of the request.
    pub fn finish(&self) -> Result<(Request, Hold)> {
        let State { hold, mut request, keys_read: mut reads, trails, .. } =
            self.0.lock().take().ok_or_else(ended)?;
        for trail in trails {
            reads.entry(trail.keyspace).or_default().extend(trail.spans());
        }
        request.require_unchanged(reads, hold.sequence);
        Ok((request, hold))
    }

    pub fn abandon(&self) {
        self.0.lock().take();
    }

    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        work(self.0.lock().as_mut().ok_or_else(ended)?)
    }
}

impl State {
    fn last_own_sequence(&self) -> Sequence {
        Sequence(self.hold.sequence.0 + self.request.mutation_count as u64)
    }
}

impl Trail {
    /// Notes a step that gave `key`, or with none the scan's end.
    pub fn note(&self, backward: bool, key: Option<&Bytes>) {
        let mut progress = self.progress.lock();
        match key {
            Some(key) => progress.reached[usize::from(backward)] = Some(key.clone()),
            None => progress.has_ended = true,
        }
    }

    fn spans(&self) -> Vec<Span> {
        let Progress { reached: [front, back], has_ended } = &*self.progress.lock();
        let front = front.as_ref().map(|key| Span { end: Edge::after(key), ..self.span.clone() });
        let back = back.clone().map(|start| Span { start, ..self.span.clone() });
        has_ended.then(|| self.span.clone()).into_iter().chain(front).chain(back).collect()
    }
}

fn ended() -> Error {
    Error::new(ErrorKind::InvalidInput, "the transaction has ended; begin a new one")
}
