//! The keyspaces of a version, kept so that copying it to change one of them takes little time.

use std::sync::Arc;

use super::keyspace_version::KeyspaceVersion;
use crate::types::keyspace::KeyspaceId;

/// The square root of the most keyspaces that a store can have.
const KEYSPACES_PER_CHUNK: usize = 64;

/// Keyspaces in the order of their ids. Copies share the chunks that neither has changed.
#[derive(Clone, Default)]
pub(super) struct KeyspaceMap {
    /// Each chunk with the lowest id that it has ever held. No chunk is empty.
    chunks: Vec<(KeyspaceId, Arc<Chunk>)>,
}

type Chunk = Vec<(KeyspaceId, Arc<KeyspaceVersion>)>;

impl KeyspaceMap {
    #[inline]
    pub fn get(&self, id: KeyspaceId) -> Option<&Arc<KeyspaceVersion>> {
        let (chunk, index) = self.locate(id)?;
        Some(&self.chunks[chunk].1[index].1)
    }

    pub fn get_mut(&mut self, id: KeyspaceId) -> Option<&mut KeyspaceVersion> {
        let (chunk, index) = self.locate(id)?;
        let (_, keyspace) = &mut Arc::make_mut(&mut self.chunks[chunk].1)[index];
        Some(Arc::make_mut(keyspace))
    }

    pub fn len(&self) -> usize {
        self.chunks.iter().map(|(_, chunk)| chunk.len()).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<KeyspaceVersion>> {
        self.chunks.iter().flat_map(|(_, chunk)| chunk.iter()).map(|(_, keyspace)| keyspace)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut KeyspaceVersion> {
        let entries = self.chunks.iter_mut().flat_map(|(_, chunk)| Arc::make_mut(chunk));
        entries.map(|(_, keyspace)| Arc::make_mut(keyspace))
    }

    /// The keyspace's id must be higher than all that the map has held.
    pub fn push(&mut self, keyspace: KeyspaceVersion) {
        let id = keyspace.meta.id;
        let entry = (id, Arc::new(keyspace));
        match self.chunks.last_mut() {
            Some((_, chunk)) if chunk.len() < KEYSPACES_PER_CHUNK => {
                Arc::make_mut(chunk).push(entry)
            }
            _ => self.chunks.push((id, Arc::new(vec![entry]))),
        }
    }

    pub fn remove(&mut self, id: KeyspaceId) -> Option<Arc<KeyspaceVersion>> {
        let (chunk, index) = self.locate(id)?;
        let entries = Arc::make_mut(&mut self.chunks[chunk].1);
        let (_, removed) = entries.remove(index);
        if entries.is_empty() {
            self.chunks.remove(chunk);
        }
        Some(removed)
    }

    /// The keyspace's chunk, and its index there.
    #[inline]
    fn locate(&self, id: KeyspaceId) -> Option<(usize, usize)> {
        let chunk = self.chunks.partition_point(|(lowest, _)| *lowest <= id).checked_sub(1)?;
        let index = self.chunks[chunk].1.binary_search_by_key(&id, |(id, _)| *id).ok()?;
        Some((chunk, index))
    }
}
