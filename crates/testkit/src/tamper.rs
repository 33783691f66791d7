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

/// A hostile host, with all that it has seen.
#[derive(Default)]
pub struct Attacker {
    /// The store's files at earlier times.
    pub old_copies: Vec<Image>,
    /// Other stores under the same key, and forks of this one, with similar file names.
    pub other_stores: Vec<Image>,
    /// Where the sealed units of the current files begin.
    pub unit_offsets: BTreeMap<String, Vec<usize>>,
}

impl Attacker {
    /// Applies `attack`. It may happen to change nothing.
    pub fn tamper(&self, attack: Attack, image: &mut Image, rng: &mut Rng) {
        let Some(name) = pick_file(image, rng) else { return };
        let old = rng.choice(&self.old_copies).unwrap();
        let other = rng.choice(&self.other_stores).unwrap();
        let mut bytes = image[&name].clone();
        let at = rng.usize(..bytes.len().max(1));
        let units = self.units(&name, bytes.len());
        let unit = rng.choice(&units).cloned().unwrap_or_default();

        // An arm either changes `bytes`, which then replace the file, or changes `image` and returns.
        match attack {
            Attack::FlipBit => {
                if let Some(byte) = bytes.get_mut(at) {
                    *byte ^= 1 << rng.u8(..8);
                }
            }
            Attack::OverwriteBytes => {
                let filler = [Some(0), Some(0xff), None][rng.usize(..3)];
                let length = 1 << rng.u8(..10);
                for byte in bytes.iter_mut().skip(at).take(length) {
                    *byte = filler.unwrap_or_else(|| rng.u8(..));
                }
            }
            Attack::Truncate => bytes.truncate(at),
            Attack::TruncateAtUnit => bytes.truncate(unit.start),
            Attack::Extend if rng.bool() => bytes.extend_from_within(at..),
            Attack::Extend => bytes.resize(bytes.len() + (1 << rng.u8(..14)), rng.u8(..2) * 0xff),
            Attack::SwapUnits => {
                if let Some(partner) = pick_partner(&units, &unit, rng) {
                    bytes = with_ranges_swapped(&bytes, unit, partner);
                }
            }
            Attack::RepeatUnit => {
                let at = rng.choice(&units).map_or(0, |other| other.end);
                bytes = [&bytes[..at], &bytes[unit], &bytes[at..]].concat();
            }
            Attack::DropUnit => {
                bytes.drain(unit);
            }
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
                let place = if rng.bool() { name } else { stand_in.clone() };
                image.insert(place, source[&stand_in].clone());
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
        let is_log = matches!(kind(name), "wal" | "changes" | "manifest");
        let header_bytes = if is_log { FRAME_HEADER_BYTES } else { 0 };
        let starts =
            self.unit_offsets.get(name).into_iter().flatten().map(|offset| offset - header_bytes);
        let edges: Vec<_> = starts.filter(|start| *start < size).chain([size]).collect();
        edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }
}

/// Another unit than `unit`. One of the same size is preferred, because swapping those leaves
/// everything else in its place.
fn pick_partner(
    units: &[Range<usize>],
    unit: &Range<usize>,
    rng: &mut Rng,
) -> Option<Range<usize>> {
    let mut partners: Vec<_> = units.iter().filter(|other| *other != unit).cloned().collect();
    rng.shuffle(&mut partners);
    let same_size = partners.iter().find(|other| other.len() == unit.len());
    same_size.or(partners.first()).cloned()
}

/// The ranges must not overlap.
fn with_ranges_swapped(bytes: &[u8], a: Range<usize>, b: Range<usize>) -> Vec<u8> {
    if b.start < a.start {
        return with_ranges_swapped(bytes, b, a);
    }
    let parts = [0..a.start, b.clone(), a.end..b.start, a.clone(), b.end..bytes.len()];
    parts.map(|part| &bytes[part]).concat()
}

/// The kind of the file called `name`: `table`, `values`, `wal`, `changes` or `manifest`.
pub fn kind(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or_default()
}

/// Each kind of file is as likely as any other, however many tables there are.
fn pick_file(image: &Image, rng: &mut Rng) -> Option<String> {
    let mut kinds = vec!["table", "values", "wal", "manifest"];
    if image.keys().any(|name| kind(name) == "changes") {
        kinds.push("changes");
    }
    let wanted = kinds[rng.usize(..kinds.len())];
    (!image.is_empty()).then(|| pick_like(image, wanted, rng))
}

/// A file of the same kind as `name`, or any file if there is none of that kind.
fn pick_like(image: &Image, name: &str, rng: &mut Rng) -> String {
    let alike: Vec<_> = image.keys().filter(|other| kind(other) == kind(name)).collect();
    rng.choice(alike).or_else(|| rng.choice(image.keys())).unwrap().clone()
}
