//! Reads a WAL's commits back.

use sealstone_platform::{Error, ErrorKind, Result};

use super::record::{Logged, Record};
use crate::keys::{FileKey, HEADER_BYTES};
use crate::log::{LogPosition, LogReader, claims_durable};
use crate::storage::{FileName, Files, InputFile};
use crate::types::sequence::Sequence;

/// Why reading a WAL has stopped.
pub(crate) enum Stop {
    /// No whole record is left.
    End { torn_bytes: u64 },
    /// The next record does not follow the last commit.
    Gap,
}

/// Passes each operation of a WAL to `apply`. Their sequences must follow `last` without a gap, and
/// `last` is advanced with each. Returns the size of the torn tail.
///
/// `skip` moves a sequence on over the commits after it that were made in the manifest.
pub(crate) fn replay(
    files: &Files,
    key: &FileKey,
    last: &mut Sequence,
    skip: impl Fn(Sequence) -> Sequence,
    apply: impl FnMut(Logged) -> Result<()>,
) -> Result<u64> {
    let file = files.open(key.name())?;
    match follow(&file, file.size()?, key, &mut None, last, skip, apply)? {
        Stop::End { torn_bytes } => Ok(torn_bytes),
        Stop::Gap => Err(gap_error(&file)),
    }
}

/// Like [`replay`], for the first `size` bytes of a WAL that may still grow. `end` is where the
/// last call stopped, or `None` to start at the beginning. It is advanced with each record.
pub(crate) fn follow(
    file: &InputFile,
    size: u64,
    key: &FileKey,
    end: &mut Option<LogPosition>,
    last: &mut Sequence,
    skip: impl Fn(Sequence) -> Sequence,
    mut apply: impl FnMut(Logged) -> Result<()>,
) -> Result<Stop> {
    let mut log = open(file, key, size)?;
    log.resume(*end.get_or_insert(log.end()));

    *last = skip(*last);
    while let Some(record) = log.next_record()? {
        let record =
            Record::new(record, key.header.format).map_err(|fault| file.label.malformed(fault))?;
        if record.sequence != last.next() {
            return Ok(Stop::Gap);
        }
        apply_group(file, record, last, &mut apply)?;
        *last = skip(*last);
        *end = Some(log.end());
    }
    Ok(Stop::End { torn_bytes: log.torn_bytes() })
}

pub(crate) fn gap_error(file: &InputFile) -> Error {
    file.label.tampered("commits before it are missing")
}

/// Like [`replay`], for salvage: it passes over damage, gaps, and commits up to `last`. A file that
/// is missing or cut short ends there.
pub(crate) fn replay_surviving(
    files: &Files,
    key: &FileKey,
    last: &mut Sequence,
    mut apply: impl FnMut(Logged) -> Result<()>,
) -> Result<()> {
    match apply_surviving_groups(files, key, last, &mut apply) {
        Err(error) if error.kind() == ErrorKind::Tampered => Ok(()),
        outcome => outcome,
    }
}

fn apply_surviving_groups(
    files: &Files,
    key: &FileKey,
    last: &mut Sequence,
    apply: &mut impl FnMut(Logged) -> Result<()>,
) -> Result<()> {
    let file = files.open(key.name())?;
    // Unlike `open`, this does not check the file's header, which may be the damaged part.
    let opener = key.opener(&file.label)?;
    let mut log = LogReader::new(&file, file.size()?, &key.header.encode(), opener)?;

    while let Some(record) = log.next_surviving_record()? {
        // The upper limit leaves room for the sequences of later commits.
        if let Ok(record) = Record::new(record, key.header.format)
            && (last.next().0..Sequence::LATEST.0 / 2).contains(&record.sequence.0)
        {
            apply_group(&file, record, last, apply)?;
        }
    }
    Ok(())
}

fn apply_group(
    file: &InputFile,
    mut record: Record,
    last: &mut Sequence,
    apply: &mut impl FnMut(Logged) -> Result<()>,
) -> Result<()> {
    while let Some(logged) = record.next_operation().map_err(|fault| file.label.malformed(fault))? {
        *last = logged.sequence;
        apply(logged)?;
    }
    Ok(())
}

/// Authenticates all that this process has written to a WAL. Here a torn tail is tampering too.
pub(crate) fn verify(files: &Files, key: &FileKey, written_bytes: u64) -> Result<()> {
    let file = files.open(key.name())?;
    let mut log = open(&file, key, written_bytes)?;
    while log.next_record()?.is_some() {}

    let offset = log.end().offset;
    if offset != written_bytes {
        return Err(file
            .label
            .tampered(format_args!("the record at byte {offset} is not genuine")));
    }
    Ok(())
}

/// Whether anything, even a torn record, was ever appended to a WAL. This needs no key.
pub(crate) fn holds_record(files: &Files, name: FileName) -> Result<bool> {
    let file = files.open(name)?;
    claims_durable(&file, file.size()?, HEADER_BYTES as u64, 0)
}

pub(super) fn open<'a>(file: &'a InputFile, key: &FileKey, size: u64) -> Result<LogReader<'a>> {
    LogReader::new(file, size, &key.header.encode(), key.checked_opener(file)?)
}
