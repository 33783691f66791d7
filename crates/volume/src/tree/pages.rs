//! The tree on the device. A page holds a node and as many of those below it as fit, so it has one parent
//! and is freed when that node changes.

use std::ops::Range;

use sealstone_platform::Result;
use sealstone_trust::codec::{Decoder, Malformed, Parsed, Sink};

use super::node::{EMPTY, LEAF, Leaf, Link, NODE, Node, State};
use super::{Backing, Tree};
use crate::medium::{NUMBER_BYTES, PAYLOAD_BYTES, Role, STAMP_BYTES, Stamp, take_number};

const SPLIT_BYTES: usize = size_of::<u64>();

impl Tree {
    /// Hashes what has changed, and writes it to free pages.
    pub fn store(&mut self) -> Result<()> {
        match &mut self.root {
            Link::Node(root) if root.page == 0 => {
                self.backing.pack(root, &(0..self.blocks))?;
                self.backing.write(root)
            }
            _ => Ok(()),
        }
    }
}

impl Backing {
    pub(super) fn load(&mut self, node: &mut Node) -> Result<()> {
        let (arity, cached_bytes) = (self.arity, &mut self.cached_bytes);
        self.medium.read_sealed(Role::Nodes, node.page, |input, _| {
            decode_body(input, node, arity, cached_bytes)
        })
    }

    /// Gives the largest parts below `node` pages of their own until the rest fits one, and returns its size.
    fn pack(&mut self, node: &mut Node, range: &Range<u64>) -> Result<usize> {
        let (mut bytes, mut inside) = (SPLIT_BYTES, Vec::new());
        for index in 0..node.children.len() {
            // Only a changed node needs its range, and only a verified one can give it.
            let range =
                if node.state == State::Changed { node.range_of(range, index) } else { 0..0 };
            bytes += match &mut node.children[index] {
                Link::Empty(_) => 2,
                Link::Leaf(leaf) => {
                    leaf.is_new = false;
                    1 + NUMBER_BYTES + STAMP_BYTES
                }
                Link::Node(child) => {
                    let body_bytes = if child.page == 0 { self.pack(child, &range)? } else { 0 };
                    inside.push((body_bytes, index));
                    2 + child.hash.len() + NUMBER_BYTES + body_bytes
                }
            };
        }
        if bytes > PAYLOAD_BYTES {
            inside.sort_unstable();
        }
        while bytes > PAYLOAD_BYTES {
            let (body_bytes, index) = inside.pop().expect("a node alone fits a page");
            if let Link::Node(child) = &mut node.children[index] {
                self.write(child)?;
            }
            bytes -= body_bytes;
        }
        if node.state == State::Changed {
            (node.hash, node.state) = (self.hash(node, range), State::Verified);
        }
        Ok(bytes)
    }

    fn write(&mut self, node: &mut Node) -> Result<()> {
        let (page, mut payload) =
            (self.space.take(&mut self.medium)?, Vec::with_capacity(PAYLOAD_BYTES));
        encode_body(node, &mut payload);
        self.medium.write_sealed(Role::Nodes, page, payload).map(|_| node.page = page)
    }
}

pub fn encode_link(link: &Link, out: &mut Vec<u8>) {
    link.summarise(out);
    if let Link::Node(node) = link
        && node.page == 0
    {
        encode_body(node, out);
    }
}

fn encode_body(node: &Node, out: &mut Vec<u8>) {
    out.put(&node.split.to_le_bytes());
    node.children.iter().for_each(|child| encode_link(child, out));
}

/// Each level takes over 40 bytes of a page, which bounds the recursion.
pub fn decode_link(input: &mut Decoder, arity: u64, cached_bytes: &mut usize) -> Parsed<Link> {
    Ok(match input.byte()? {
        EMPTY => Link::Empty(input.byte()?),
        LEAF => Link::Leaf(Box::new(Leaf {
            page: take_number(input)?,
            stamp: Stamp::decode(input)?,
            is_new: false,
            hotness: 0,
        })),
        NODE => {
            let (height, hash, page) = (input.byte()?, *input.array()?, take_number(input)?);
            let (state, children) = (State::Unverified, Box::default());
            let mut node =
                Box::new(Node { hash, height, state, is_used: false, page, split: 0, children });
            match page {
                0 => decode_body(input, &mut node, arity, cached_bytes)?,
                _ => *cached_bytes += node.memory_bytes(),
            }
            Link::Node(node)
        }
        _ => return Err(Malformed("a node is of no known kind")),
    })
}

fn decode_body(
    input: &mut Decoder,
    node: &mut Node,
    arity: u64,
    cached_bytes: &mut usize,
) -> Parsed<()> {
    node.split = input.u64()?;
    let mut children = Vec::with_capacity(arity as usize);
    for _ in 0..arity {
        children.push(decode_link(input, arity, cached_bytes)?);
    }
    node.children = children.into();
    *cached_bytes += node.memory_bytes();
    Ok(())
}
