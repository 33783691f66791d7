//! What a hostile host can do to a store's files.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;

use crate::disk::Image;

/// The size of a log frame's plaintext header, which precedes its sealed unit.
const FRAME_HEADER_BYTES: usize = 16;

/// A kind of tampering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say what is done")]
pub enum Attack {
    FlipBit,
    OverwriteBytes,
    Truncate,
    TruncateAtUnit,
    Extend,
    DeleteFile,
    DeleteAllOfOneKind,
    SwapFiles,
    CopyUnderNewName,
    /// A unit is a value, a key block, a part of an index or a log record.
    SwapUnits,
    RepeatUnit,
    DropUnit,
    OldFile,
    OldStore,
    MixOldAndNew,
    FileOfOtherStore,
    OtherStore,
}

impl Attack {
    /// Every kind.
    pub const ALL: [Self; 17] = {
        use Attack::*;
        [
            FlipBit,
            OverwriteBytes,
            Truncate,
            TruncateAtUnit,
            Extend,
            DeleteFile,
            DeleteAllOfOneKind,
            SwapFiles,
            CopyUnderNewName,
            SwapUnits,
            RepeatUnit,
            DropUnit,
            OldFile,
            OldStore,
            MixOldAndNew,
            FileOfOtherStore,
            OtherStore,
        ]
    };
}

/// All that the host has seen.
#[derive(Default)]
pub struct Loot {
    /// The store's files at earlier times.
    pub old: Vec<Image>,
    /// Other stores under the same key, and forks of this one, with like file names.
    pub others: Vec<Image>,
    /// Where the sealed units of the current files begin.
    pub unit_offsets: BTreeMap<String, Vec<usize>>,
}

impl Loot {
    /// Applies `attack`. It may happen to change nothing.
    pub fn tamper(&self, attack: Attack, image: &mut Image, rng: &mut Rng) {
        let Some(name) = pick_file(image, rng) else { return };
        let (old, other) = (rng.choice(&self.old).unwrap(), rng.choice(&self.others).unwrap());
        let mut bytes = image[&name].clone();
        let at = rng.usize(..bytes.len().max(1));
        let units = self.units(&name, bytes.len());
        let unit = rng.choice(&units).cloned().unwrap_or_default();
        match attack {
            Attack::FlipBit => {
                bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8))
            }
            Attack::OverwriteBytes => {
                let filler = [Some(0), Some(0xff), None][rng.usize(..3)];
                let stretch = bytes.iter_mut().skip(at).take(1 << rng.u8(..10));
                stretch.for_each(|byte| *byte = filler.unwrap_or_else(|| rng.u8(..)));
            }
            Attack::Truncate => bytes.truncate(at),
            Attack::TruncateAtUnit => bytes.truncate(unit.start),
            Attack::Extend if rng.bool() => bytes.extend_from_within(at..),
            Attack::Extend => bytes.resize(bytes.len() + (1 << rng.u8(..14)), rng.u8(..2) * 0xff),
            Attack::SwapUnits => {
                // Units of one size leave everything else in its place, so prefer those.
                let mut partners: Vec<_> = units.iter().filter(|other| **other != unit).collect();
                rng.shuffle(&mut partners);
                let same_size = partners.iter().find(|other| other.len() == unit.len());
                if let Some(partner) = same_size.or(partners.first()) {
                    let (a, b) = if unit.start < partner.start {
                        (&unit, *partner)
                    } else {
                        (*partner, &unit)
                    };
                    let parts =
                        [0..a.start, b.clone(), a.end..b.start, a.clone(), b.end..bytes.len()];
                    bytes = parts.map(|part| &bytes[part]).concat();
                }
            }
            Attack::RepeatUnit => {
                let at = rng.choice(&units).map_or(0, |other| other.end);
                bytes = [&bytes[..at], &bytes[unit], &bytes[at..]].concat();
            }
            Attack::DropUnit => drop(bytes.drain(unit)),
            Attack::SwapFiles => {
                let partner = pick_like(image, &name, rng);
                bytes = image.insert(partner, bytes).unwrap();
            }
            Attack::OldFile | Attack::FileOfOtherStore => {
                let source = if attack == Attack::OldFile { old } else { other };
                let stand_in = if source.contains_key(&name) {
                    name.clone()
                } else {
                    pick_like(source, &name, rng)
                };
                // Either in a live file's place, or beside it under its own name.
                image.insert(
                    if rng.bool() { name } else { stand_in.clone() },
                    source[&stand_in].clone(),
                );
                return;
            }
            Attack::CopyUnderNewName => {
                image.insert(format!("000000-{:012}.{}", rng.u64(..2000), kind(&name)), bytes);
                return;
            }
            Attack::DeleteFile => return image.retain(|other, _| *other != name),
            Attack::DeleteAllOfOneKind => {
                return image.retain(|other, _| kind(other) != kind(&name));
            }
            Attack::OldStore => return image.clone_from(old),
            Attack::OtherStore => return image.clone_from(other),
            Attack::MixOldAndNew => {
                image.retain(|other, _| kind(other) != kind(&name));
                return image.extend(old.clone().into_iter().filter(|_| rng.u8(..8) > 0));
            }
        }
        image.insert(name, bytes);
    }

    /// The units that lie within the first `size` bytes, with their frame headers.
    fn units(&self, name: &str, size: usize) -> Vec<Range<usize>> {
        let header_bytes = if kind(name) == "table" { 0 } else { FRAME_HEADER_BYTES };
        let starts =
            self.unit_offsets.get(name).into_iter().flatten().map(|offset| offset - header_bytes);
        let edges: Vec<_> = starts.filter(|start| *start < size).chain([size]).collect();
        edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }
}

/// `table`, `wal` or `manifest`.
pub fn kind(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or_default()
}

/// Each kind of file is as likely as any other, however many tables there are.
fn pick_file(image: &Image, rng: &mut Rng) -> Option<String> {
    let wanted = ["table", "wal", "manifest"][rng.usize(..3)];
    (!image.is_empty()).then(|| pick_like(image, wanted, rng))
}

/// A file of the same kind as `name`, if there is one.
fn pick_like(image: &Image, name: &str, rng: &mut Rng) -> String {
    let alike: Vec<_> = image.keys().filter(|other| kind(other) == kind(name)).collect();
    rng.choice(alike).or_else(|| rng.choice(image.keys())).unwrap().clone()
}
