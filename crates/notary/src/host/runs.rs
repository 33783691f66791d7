//! The notary's sorted runs, kept as the entries of an ordinary keyspace.
//!
//! | Key | Value |
//! |---|---|
//! | `d`, the hash of a run's roots | Its id |
//! | `r`, id, tree, `l`, a leaf's key | A [`Stored`] |
//! | `r`, id, tree, `n`, level, index | A node |

use sealstone::{Iter, Keyspace};
use sealstone_crypto::{hash, random};
use sealstone_platform::{Error, ErrorKind, Result};
use sealstone_proof::format::{Reader, Roots, Salt, Subtree};
use sealstone_prover::{Accumulator, Tree, Witness, reveal_ladder};
use serde::{Deserialize, Serialize};

use crate::trusted::messages::{Item, decode, encode};

type Id = [u8; 16];

#[derive(Clone)]
pub(super) struct Runs(pub Keyspace);

/// It begins each stored leaf.
const ROW_VERSION: &[u8] = &[1];

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    index: u64,
    pub item: Item,
    pub opening: Option<(Salt, Vec<u8>)>,
}

pub(super) struct RunWriter<'a> {
    keyspace: &'a Keyspace,
    id: Id,
    trees: [Accumulator; 2],
}

pub(super) struct StoredTree<'a> {
    keyspace: &'a Keyspace,
    prefix: Vec<u8>,
    count: u64,
    /// The key from which a proof's leaves are read.
    first: Vec<u8>,
}

impl Runs {
    pub fn create(&self) -> Result<RunWriter<'_>> {
        Ok(RunWriter { keyspace: &self.0, id: random()?, trees: Default::default() })
    }

    /// Its range tombstones and its entries.
    pub fn trees(&self, roots: &Roots) -> Result<[StoredTree<'_>; 2]> {
        let id = self.0.get(listing(roots))?.ok_or_else(missing)?;
        let tree = |number, root: Subtree| StoredTree {
            keyspace: &self.0,
            prefix: prefix(&id, number),
            count: root.count,
            first: Vec::new(),
        };
        Ok([tree(0, roots.range_tombstones), tree(1, roots.entries)])
    }

    /// Deletes what is listed under other roots than `live`.
    pub fn keep_only(&self, live: &[Roots]) -> Result<()> {
        let live: Vec<_> = live.iter().map(listing).collect();
        for entry in self.0.prefix("d") {
            let (key, id) = entry?;
            if !live.iter().any(|live| *live == key) {
                self.0.delete(key).and_then(|()| self.delete(&id))?;
            }
        }
        Ok(())
    }

    pub fn remove(&self, roots: &Roots) -> Result<()> {
        let id = self.0.get(listing(roots))?.ok_or_else(missing)?;
        self.0.delete(listing(roots)).and_then(|()| self.delete(&id))
    }

    /// Deletes what a crash has left unlisted.
    pub fn sweep(&self) -> Result<()> {
        let mut ids = self.0.prefix("d").map(|entry| Ok(entry?.1)).collect::<Result<Vec<_>>>()?;
        ids.sort();
        let mut start = b"r".to_vec();
        for id in ids {
            self.0.delete_range(start..prefix(&id, 0))?;
            start = prefix(&id, 2);
        }
        self.0.delete_range(start..)
    }

    fn delete(&self, id: &[u8]) -> Result<()> {
        self.0.delete_range(prefix(id, 0)..prefix(id, 2))
    }
}

impl RunWriter<'_> {
    pub fn push(&mut self, item: Item, opening: Option<(Salt, Vec<u8>)>) -> Result<()> {
        let (number, mut nodes) = (u8::from(item.is_entry()), Vec::new());
        let (tree, prefix) = (&mut self.trees[usize::from(number)], prefix(&self.id, number));
        let index = tree.len();
        tree.push_noting(item.leaf().subtree(), |level, index, node| {
            nodes.push((level, index, node))
        });
        self.keyspace.put(
            leaf_key(&prefix, &item.key),
            encode(ROW_VERSION, &Stored { index, item, opening }),
        )?;
        self.put_nodes(&prefix, nodes)
    }

    /// Lists the run under its roots. Returns false too if one with those was there already.
    pub fn finish(mut self) -> Result<(Roots, bool)> {
        let mut root_of = |number: u8| {
            let mut nodes = Vec::new();
            let root = self.trees[usize::from(number)]
                .finish_noting(|level, index, node| nodes.push((level, index, node)));
            self.put_nodes(&prefix(&self.id, number), nodes).map(|()| root)
        };
        let roots = Roots { range_tombstones: root_of(0)?, entries: root_of(1)? };
        let is_new = !self.keyspace.contains_key(listing(&roots))?;
        if is_new {
            self.keyspace.put(listing(&roots), std::mem::take(&mut self.id))?;
        }
        Ok((roots, is_new))
    }

    fn put_nodes(&self, prefix: &[u8], nodes: Vec<(u32, u64, Subtree)>) -> Result<()> {
        nodes.into_iter().try_for_each(|(level, index, node)| {
            let mut bytes = Vec::new();
            node.encode(&mut bytes);
            self.keyspace.put(node_key(prefix, level, index), bytes)
        })
    }
}

impl Drop for RunWriter<'_> {
    /// Unless it has been listed. If this fails, the next sweep does it.
    fn drop(&mut self) {
        if self.id != Id::default() {
            let _ = Runs(self.keyspace.clone()).delete(&self.id);
        }
    }
}

impl StoredTree<'_> {
    pub fn leaves(&self) -> impl Iterator<Item = Result<Stored>> + use<> {
        parsed(
            self.keyspace
                .range(leaf_key(&self.prefix, &self.first)..[&self.prefix[..], b"m"].concat()),
        )
    }
}

impl Tree for StoredTree<'_> {
    fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn rank(&mut self, key: &[u8]) -> Result<u64> {
        let before = self.keyspace.range(leaf_key(&self.prefix, b"")..=leaf_key(&self.prefix, key));
        let last = parsed(before).next_back().transpose()?;
        let rank = last.as_ref().map_or(0, |stored| stored.index + 1);
        self.first = last.map(|stored| stored.item.key).unwrap_or_default();
        Ok(rank)
    }

    fn reveal(&mut self, witness: &mut Witness) -> Result<()> {
        let node = |level, index| {
            let bytes =
                self.keyspace.get(node_key(&self.prefix, level, index))?.ok_or_else(missing)?;
            Ok(Subtree::decode(&mut Reader(&bytes))?)
        };
        let mut leaves = self.leaves();
        reveal_ladder(self.count, &node, witness, &mut |_, witness| {
            let Stored { item, opening, .. } = leaves.next().ok_or_else(missing)??;
            witness.leaf(&item.leaf(), opening.as_ref().map(|(salt, value)| (*salt, &value[..])));
            Ok(())
        })
    }
}

fn parsed(entries: Iter) -> impl DoubleEndedIterator<Item = Result<Stored>> {
    entries.map(|entry| decode(ROW_VERSION, &entry?.1))
}

fn listing(roots: &Roots) -> Vec<u8> {
    let mut encoded = Vec::new();
    roots.encode(&mut encoded);
    [&b"d"[..], &hash(&encoded)].concat()
}

fn prefix(id: &[u8], tree: u8) -> Vec<u8> {
    [b"r", id, &[tree]].concat()
}

fn leaf_key(prefix: &[u8], key: &[u8]) -> Vec<u8> {
    [prefix, b"l", key].concat()
}

fn node_key(prefix: &[u8], level: u32, index: u64) -> Vec<u8> {
    [prefix, b"n", &[level as u8], &index.to_be_bytes()].concat()
}

fn missing() -> Error {
    Error::new(
        ErrorKind::Rollback,
        "the store lacks a run that its notary has signed; submit its order again, or put the latest copy back",
    )
}
