//! A log is a series of objects `NAME/OFFSET`, one for each append.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use sealstone_platform::{LogFile, ReadFile, TableFile};

use super::Shared;
use super::bucket::start;
use crate::locked;

const READS_IN_FLIGHT: usize = 16;
/// An append is a log's frame or a piece of a copy, and so far smaller.
const MAX_SEGMENT_BYTES: u64 = 4 << 20;
const MAX_KEPT_BYTES: usize = 16 << 20;

/// Segments that have been read, by their offsets. Objects never change.
#[derive(Default)]
pub(super) struct Segments {
    pub log: String,
    kept: BTreeMap<u64, Bytes>,
    bytes: usize,
}

pub(super) struct LogWriter {
    shared: Arc<Shared>,
    name: String,
    size: Mutex<u64>,
}

/// The log as it was when it was opened.
pub(super) struct LogReader {
    shared: Arc<Shared>,
    name: String,
    /// Their offsets and sizes, in order.
    segments: Vec<(u64, u64)>,
    /// A manifest is read again after each of its edits, so it uses the storage's instead.
    own: Mutex<Segments>,
}

pub(super) fn segment_name(log: &str, offset: u64) -> String {
    format!("{log}/{offset:012}")
}

pub(super) fn parse_offset(text: &str) -> Option<u64> {
    text.parse().ok().filter(|offset| format!("{offset:012}") == text && text.len() == 12)
}

impl LogWriter {
    pub fn new(shared: &Arc<Shared>, name: &str) -> Self {
        Self { shared: shared.clone(), name: name.into(), size: Mutex::new(0) }
    }
}

impl LogFile for LogWriter {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut size = locked(&self.size);
        for segment in bytes.chunks(MAX_SEGMENT_BYTES as usize) {
            let creation = self
                .shared
                .bucket
                .clone()
                .create(segment_name(&self.name, *size), Bytes::copy_from_slice(segment));
            start(creation).wait().map_err(|cause| self.shared.explain(cause))?;
            *size += segment.len() as u64;
        }
        // Afterwards, so that a writer who comes later than this is sure to see the append.
        self.shared.check_fence()
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

impl TableFile for LogWriter {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        LogFile::append(self, bytes)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

impl LogReader {
    pub fn open(shared: &Arc<Shared>, name: &str) -> io::Result<Self> {
        let objects = start(shared.bucket.clone().list(name.into())).wait()?;
        let segment = |(offset, size): (String, u64)| {
            Some((parse_offset(&offset)?, size.min(MAX_SEGMENT_BYTES)))
        };
        let mut segments: Vec<_> = objects.into_iter().filter_map(segment).collect();
        if segments.is_empty() {
            return Err(shared.explain(io::ErrorKind::NotFound.into()));
        }
        segments.sort_unstable();
        Ok(Self { shared: shared.clone(), name: name.into(), segments, own: Mutex::default() })
    }

    fn fetch(&self, segments: Vec<(u64, u64)>) -> io::Result<Vec<(u64, Bytes)>> {
        let (bucket, name) = (self.shared.bucket.clone(), self.name.clone());
        let get = move |(offset, size): (u64, u64)| {
            let found = bucket.clone().get(segment_name(&name, offset), 0..size);
            async move { found.await.map(|(bytes, _)| (offset, bytes)) }
        };
        start(futures_util::stream::iter(segments).map(get).buffered(READS_IN_FLIGHT).try_collect())
            .wait()
    }
}

impl ReadFile for LogReader {
    fn size(&self) -> io::Result<u64> {
        Ok(self.segments.last().map_or(0, |(offset, size)| offset + size))
    }

    /// Segments are written in order, so a gap or an overlap is no crash's. It reads as the end of the file.
    fn read_exact_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        let first = self.segments.partition_point(|(start, _)| *start <= offset).saturating_sub(1);
        let count = self.segments[first..]
            .partition_point(|(start, _)| *start < offset + buffer.len() as u64);
        let needed = &self.segments[first..][..count];
        if !needed.is_sorted_by(|a, b| a.0 + a.1 == b.0)
            || needed.iter().any(|(_, size)| *size == 0)
        {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut segments = locked(if self.name.ends_with(".manifest") {
            &self.shared.manifest
        } else {
            &self.own
        });
        if segments.log != self.name || segments.bytes > MAX_KEPT_BYTES {
            *segments = Segments { log: self.name.clone(), ..Segments::default() };
        }
        for (start, bytes) in self.fetch(
            needed
                .iter()
                .copied()
                .filter(|(start, _)| !segments.kept.contains_key(start))
                .collect(),
        )? {
            segments.bytes += bytes.len();
            segments.kept.insert(start, bytes);
        }
        for (start, _) in needed {
            let within = offset.checked_sub(*start).ok_or(io::ErrorKind::UnexpectedEof)?;
            let count = io::Read::read(
                &mut segments.kept[start].get(within as usize..).unwrap_or_default(),
                buffer,
            )?;
            (buffer, offset) = (&mut buffer[count..], offset + count as u64);
        }
        if buffer.is_empty() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}
