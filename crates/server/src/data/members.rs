//! The members of a hash, a set or a sorted set, by name.
//!
//! They are stored in the order of their names' hashes. So a hash can be the cursor of a scan, and a seek
//! to a random hash finds a random member. Each also has the number of its insertion, since Redis lists a
//! small collection in that order, and programs have come to rely on it.

use std::borrow::Cow;
use std::collections::HashSet;

use bytes::{BufMut, Bytes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::collection::Collection;
use super::dataset::Dataset;
use super::decoder::{Decoder, put_with_length, undecodable};
use super::record::Kind;
use crate::abort::Outcome;
use crate::resp::number::parse_integer;
use crate::store::{Direction, Fetch, Span};

const TAG: u8 = b'm';
/// Some clients keep a cursor in a double, which holds 53 bits.
const HASH_BYTES: usize = 6;
const HASH_LIMIT: u64 = 1 << (8 * HASH_BYTES);
/// Of a longer name, a key holds this much and a hash. The value then holds all of it.
const MAX_INLINE_NAME_BYTES: usize = 2048;
/// Redis keeps up to this many members in order.
const SMALL_LEN: usize = 128;
/// A random member is one of this many after a random hash, which evens out the gaps between hashes.
const SAMPLE_WINDOW: usize = 16;

#[derive(Clone)]
pub(crate) struct Member {
    pub name: Bytes,
    pub value: Bytes,
    insertion: u32,
}

/// The place of one name, and the member that is there.
pub(crate) struct Slot<'a> {
    name: &'a [u8],
    suffix: Vec<u8>,
    pub member: Option<Member>,
}

pub(crate) struct MemberPage {
    pub members: Vec<Member>,
    /// Zero if the scan is complete.
    pub next_cursor: u64,
}

/// What stands for `name` in a key. It sorts as the name does, except among long names that begin alike.
pub(super) fn name_in_key(name: &[u8]) -> Cow<'_, [u8]> {
    if !is_long(name) {
        return name.into();
    }
    [&name[..MAX_INLINE_NAME_BYTES], &sealstone_crypto::hash(name)].concat().into()
}

/// For a name, or for what stands for it.
pub(super) fn is_long(name: &[u8]) -> bool {
    name.len() > MAX_INLINE_NAME_BYTES
}

fn start_of_hash(hash: u64) -> Vec<u8> {
    [&[TAG], &hash.to_be_bytes()[8 - HASH_BYTES..]].concat()
}

impl Member {
    fn decode(name_in_key: Bytes, value: Bytes) -> Outcome<Self> {
        let mut input = Decoder(value);
        let insertion = input.u32()?;
        let name = if is_long(&name_in_key) { input.bytes_with_length()? } else { name_in_key };
        Ok(Self { name, value: input.0, insertion })
    }

    fn of_entry((mut suffix, value): (Bytes, Bytes)) -> Outcome<Self> {
        if suffix.len() <= HASH_BYTES {
            return Err(undecodable());
        }
        Self::decode(suffix.split_off(1 + HASH_BYTES), value)
    }
}

impl Collection {
    pub fn slot<'a>(&self, data: &Dataset, name: &'a Bytes) -> Outcome<Slot<'a>> {
        let suffix = self.suffix_of(name);
        let member = self.get(data, &suffix)?.map(|value| Member::decode(name.clone(), value));
        Ok(Slot { name, suffix, member: member.transpose()? })
    }

    pub fn member_value(&self, data: &Dataset, name: &Bytes) -> Outcome<Option<Bytes>> {
        Ok(self.slot(data, name)?.member.map(|member| member.value))
    }

    pub fn has_member(&self, data: &Dataset, name: &Bytes) -> Outcome<bool> {
        Ok(self.member_value(data, name)?.is_some())
    }

    /// Returns whether the member is new.
    pub fn fill(&mut self, data: &mut Dataset, slot: Slot, value: &[u8]) -> Outcome<bool> {
        let insertion = match &slot.member {
            Some(member) => member.insertion,
            None => {
                self.record.len += 1;
                self.next_revision() as u32
            }
        };
        let mut encoded = Vec::with_capacity(4 + value.len());
        encoded.put_u32(insertion);
        if is_long(slot.name) {
            put_with_length(&mut encoded, slot.name);
        }
        encoded.put_slice(value);
        self.put(data, &slot.suffix, encoded)?;
        Ok(slot.member.is_none())
    }

    /// Adds a member without a value, unless it is there. Returns whether it is new.
    pub fn add_member(&mut self, data: &mut Dataset, name: &Bytes) -> Outcome<bool> {
        let slot = self.slot(data, name)?;
        Ok(slot.member.is_none() && self.fill(data, slot, &[])?)
    }

    /// Returns whether it was there.
    pub fn remove_member(&mut self, data: &mut Dataset, name: &Bytes) -> Outcome<bool> {
        let is_member = self.has_member(data, name)?;
        if is_member {
            self.remove_known_member(data, name)?;
        }
        Ok(is_member)
    }

    /// The member must be there.
    pub fn remove_known_member(&mut self, data: &mut Dataset, name: &[u8]) -> Outcome {
        self.record.len = self.record.len.saturating_sub(1);
        self.delete(data, &self.suffix_of(name))
    }

    /// Whether it is listed in order, and whole by the first page of a scan.
    pub fn is_small(&self) -> bool {
        self.len() <= SMALL_LEN
    }

    /// All members. `hold` is told the size of each that must be held in memory to be sorted.
    pub fn members<'a>(
        &self,
        data: &'a Dataset,
        mut hold: impl FnMut(usize) -> Outcome,
    ) -> Outcome<Box<dyn Iterator<Item = Outcome<Member>> + 'a>> {
        if !self.is_small() {
            return Ok(Box::new(self.members_from(data, 0)));
        }

        let mut members = Vec::with_capacity(self.len());
        for member in self.members_from(data, 0).take(self.len()) {
            let member = member?;
            hold(member.name.len() + member.value.len())?;
            members.push(member);
        }
        let is_integer = |member: &Member| parse_integer(&member.name).is_some();
        if self.record.kind == Kind::Set && members.iter().all(is_integer) {
            members.sort_by_cached_key(|member| parse_integer(&member.name));
        } else {
            members.sort_by_key(|member| member.insertion);
        }
        Ok(Box::new(members.into_iter().map(Ok)))
    }

    /// About `count` members from `cursor` on.
    pub fn page(
        &self,
        data: &Dataset,
        cursor: u64,
        count: usize,
        mut hold: impl FnMut(usize) -> Outcome,
    ) -> Outcome<MemberPage> {
        if self.is_small() && cursor == 0 {
            return Ok(MemberPage {
                members: self.members(data, hold)?.collect::<Outcome<_>>()?,
                next_cursor: 0,
            });
        }

        let mut members: Vec<Member> = Vec::new();
        for member in self.members_from(data, cursor.min(HASH_LIMIT - 1)) {
            let member = member?;
            // A cursor cannot point between two members that have one hash.
            if let Some(last) = members.last().filter(|_| members.len() >= count) {
                let next_cursor = self.hash_of(&member.name);
                if next_cursor != self.hash_of(&last.name) {
                    return Ok(MemberPage { members, next_cursor });
                }
            }
            hold(member.name.len() + member.value.len())?;
            members.push(member);
        }
        Ok(MemberPage { members, next_cursor: 0 })
    }

    /// It must have a member. In a small collection, all are equally likely.
    pub fn random_member(&self, data: &Dataset) -> Outcome<Member> {
        self.member_in_window(data, SAMPLE_WINDOW)
    }

    /// Like [`Collection::random_member`], but faster. The random seed gives each member the same chance in one
    /// draw. Only repeated draws from the same members would show the gaps between their hashes.
    pub fn member_to_pop(&self, data: &Dataset) -> Outcome<Member> {
        self.member_in_window(data, 1)
    }

    fn member_in_window(&self, data: &Dataset, window: usize) -> Outcome<Member> {
        let (hash, window) = match self.is_small() {
            true => (0, self.len()),
            false => (fastrand::u64(..HASH_LIMIT), window),
        };
        let wrapped = std::iter::once_with(|| self.members_from(data, 0)).flatten();
        let mut members = self.members_from(data, hash).chain(wrapped);
        for skipped in members.by_ref().take(fastrand::usize(..window.max(1))) {
            skipped?;
        }
        members.next().ok_or_else(undecodable)?
    }

    /// Up to `count` different members.
    pub fn random_members(
        &self,
        data: &Dataset,
        count: usize,
        mut hold: impl FnMut(usize) -> Outcome,
    ) -> Outcome<Vec<Member>> {
        if count >= self.len() {
            let mut members = Vec::new();
            for member in self.members(data, |_| Ok(()))? {
                let member = member?;
                hold(member.name.len() + member.value.len())?;
                members.push(member);
            }
            return Ok(members);
        }

        let mut chosen = Vec::new();
        if self.is_small() || count > self.len() / (4 * SAMPLE_WINDOW) {
            // One pass, which takes each member with the chance that is left for it.
            for (index, member) in self.members_from(data, 0).take(self.len()).enumerate() {
                let member = member?;
                if fastrand::usize(..self.len() - index) < count - chosen.len() {
                    hold(member.name.len() + member.value.len())?;
                    chosen.push(member);
                }
            }
            fastrand::shuffle(&mut chosen);
            return Ok(chosen);
        }

        let mut names = HashSet::new();
        let mut repeat_count = 0;
        while chosen.len() < count && repeat_count <= count + SMALL_LEN {
            let member = self.random_member(data)?;
            if !names.insert(member.name.clone()) {
                repeat_count += 1;
                continue;
            }
            hold(member.name.len() + member.value.len())?;
            chosen.push(member);
        }
        // If the hashes lie close together, the seeks keep finding the same few.
        let others = self.members_from(data, 0);
        let others =
            others.filter(|other| !other.as_ref().is_ok_and(|other| names.contains(&other.name)));
        for member in others.take(count - chosen.len()) {
            let member = member?;
            hold(member.name.len() + member.value.len())?;
            chosen.push(member);
        }
        Ok(chosen)
    }

    fn hash_of(&self, name: &[u8]) -> u64 {
        xxh3_64_with_seed(name, self.record.seed) % HASH_LIMIT
    }

    fn suffix_of(&self, name: &[u8]) -> Vec<u8> {
        [&start_of_hash(self.hash_of(name))[..], &name_in_key(name)].concat()
    }

    fn members_from<'a>(
        &self,
        data: &'a Dataset,
        hash: u64,
    ) -> impl Iterator<Item = Outcome<Member>> + use<'a> {
        let span = Span::new(start_of_hash(hash), vec![TAG + 1]);
        self.scan(data, &span, Direction::Forward, Fetch::Values)
            .map(|entry| Member::of_entry(entry?))
    }
}
