use sealstone_crypto::{MAX_SEALED_BYTES, Opener};
use sealstone_platform::Result;
use zeroize::Zeroizing;

use super::frame::{FRAME_HEADER_BYTES, FrameHeader, Link, MAX_PAYLOAD_BYTES};
use crate::storage::InputFile;

const READ_AHEAD_BYTES: usize = 256 << 10;

/// Reads a log's records in order, up to its end or to a torn write.
pub(crate) struct LogReader<'a> {
    window: Window<'a>,
    opener: Opener,
    link: Link,
    /// The end of the last verified frame.
    offset: u64,
    /// The end of the last whole record.
    records_end: u64,
    record: Zeroizing<Vec<u8>>,
}

impl<'a> LogReader<'a> {
    /// Reads the first `size` bytes of `file`, which begins with `header`.
    pub fn new(file: &'a InputFile, size: u64, header: &[u8], opener: Opener) -> Result<Self> {
        let offset = header.len() as u64;
        Ok(Self {
            window: Window::new(file, size)?,
            opener,
            link: Link::first(header),
            offset,
            records_end: offset,
            record: Zeroizing::default(),
        })
    }

    /// Goes on from where [`LogReader::end`] was after a whole record.
    pub fn resume(&mut self, (offset, link): (u64, Link)) {
        (self.offset, self.records_end, self.link) = (offset, offset, link);
    }

    /// The next verified record. `None` ends the log: what follows is absent or may be torn.
    ///
    /// # Errors
    /// `Tampered` if a later frame shows that the damaged bytes had been synced.
    pub fn next_record(&mut self) -> Result<Option<&[u8]>> {
        self.record.clear();
        while let Some(ends_record) = self.read_frame()? {
            if ends_record {
                self.records_end = self.offset;
                return Ok(Some(&self.record));
            }
        }
        let Window { file, size, .. } = self.window;
        if claims_durable(file, size, self.offset + 1, self.offset + 1)? {
            let finding = format_args!("the synced record at byte {} is not genuine", self.offset);
            return Err(file.label.tampered(finding));
        }
        Ok(None)
    }

    /// The next record that verifies whole, passing over any damage. This is only for salvage.
    pub fn next_surviving_record(&mut self) -> Result<Option<&[u8]>> {
        self.record.clear();
        let (mut gap_start, mut lacks_start) = (None, false);
        loop {
            let frame_start = self.offset;
            let Some(ends_record) = self.read_frame()? else {
                gap_start.get_or_insert(frame_start);
                self.record.clear();
                if self.pass_damage()? { continue } else { return Ok(None) }
            };
            // Only a full frame is continued, so a shorter gap has ended its record. Read from its
            // middle, a record would turn users' values into operations.
            if let Some(gap_start) = gap_start.take() {
                lacks_start = frame_start - gap_start >= MAX_PAYLOAD_BYTES as u64;
            }
            if ends_record && !std::mem::take(&mut lacks_start) {
                return Ok(Some(&self.record));
            } else if ends_record {
                self.record.clear();
            }
        }
    }

    /// Moves from a frame that failed to the next frame header, and takes its link from the file.
    fn pass_damage(&mut self) -> Result<bool> {
        let (file, trailer_bytes) = (self.window.file, self.opener.suite().trailer_bytes() as u64);
        let failed = self.offset;
        while let Some(raw) = self.window.frame_header(self.offset)? {
            self.offset += match FrameHeader::decode(&raw, file.label.name.id, self.offset) {
                Some(header) if self.offset == failed => {
                    (FRAME_HEADER_BYTES + header.payload_bytes) as u64 + trailer_bytes
                }
                Some(_) => {
                    file.read(self.offset.saturating_sub(trailer_bytes), &mut self.link.0)?;
                    return Ok(true);
                }
                None => 1,
            };
        }
        Ok(false)
    }

    /// Where the chain ends, once `next_record` has returned `None`.
    pub fn end(&self) -> (u64, Link) {
        (self.offset, self.link)
    }

    /// How many bytes follow the last whole record.
    pub fn torn_bytes(&self) -> u64 {
        self.window.size.saturating_sub(self.records_end)
    }

    /// Appends the next frame's payload to the record, if the frame is whole and genuine.
    fn read_frame(&mut self) -> Result<Option<bool>> {
        let label = &self.window.file.label;
        let file = label.name.id;
        let Some(raw) = self.window.frame_header(self.offset)? else { return Ok(None) };
        let Some(header) = FrameHeader::decode(&raw, file, self.offset) else { return Ok(None) };
        let unit_offset = self.offset + FRAME_HEADER_BYTES as u64;
        let unit_bytes = header.payload_bytes + self.opener.suite().trailer_bytes();
        let Some(unit) = self.window.get(unit_offset, unit_bytes)? else { return Ok(None) };
        let link = Link::at_start_of(&unit[header.payload_bytes..]);
        let Ok(payload) = self.opener.open(unit_offset, &self.link.associated_data(&raw), unit)
        else {
            return Ok(None);
        };
        // A manifest's state is held whole anyway, and no limit keeps a store from writing a large one.
        if label.name.kind != crate::storage::FileKind::Manifest {
            label.check_fits(self.record.len() + payload.len())?;
        }
        reserve_wiping(&mut self.record, payload.len());
        self.record.extend_from_slice(&payload);
        (self.link, self.offset) = (link, unit_offset + unit_bytes as u64);
        Ok(Some(header.ends_record))
    }
}

/// Whether a frame at or after `from` says that at least `durable_bytes` had been synced.
///
/// This needs no key. A forged claim only makes an open fail, which the host can do anyway, and a
/// torn frame's claim is as true as a whole one's.
pub(crate) fn claims_durable(
    file: &InputFile,
    size: u64,
    from: u64,
    durable_bytes: u64,
) -> Result<bool> {
    let mut window = Window::new(file, size)?;
    let mut offset = from;
    while let Some(raw) = window.frame_header(offset)? {
        match FrameHeader::decode(&raw, file.label.name.id, offset) {
            Some(header) if header.durable_bytes >= durable_bytes => return Ok(true),
            // A frame header's first four bytes are never all zero.
            _ if raw == [0; FRAME_HEADER_BYTES] => offset += FRAME_HEADER_BYTES as u64 - 3,
            _ => offset += 1,
        }
    }
    Ok(false)
}

/// Manifest records hold keys, which a plain reallocation would leave behind in freed memory.
fn reserve_wiping(buffer: &mut Zeroizing<Vec<u8>>, more_bytes: usize) {
    let needed = buffer.len() + more_bytes;
    if needed > buffer.capacity() {
        let mut larger = Vec::with_capacity(needed.max(2 * buffer.capacity()));
        larger.extend_from_slice(buffer);
        *buffer = larger.into();
    }
}

/// A copy in trusted memory of the part of a file that is being read.
struct Window<'a> {
    file: &'a InputFile,
    size: u64,
    start: u64,
    bytes: Zeroizing<Vec<u8>>,
}

impl<'a> Window<'a> {
    fn new(file: &'a InputFile, size: u64) -> Result<Self> {
        if size > MAX_SEALED_BYTES {
            return Err(file.label.tampered("it is longer than any log can be"));
        }
        Ok(Self { file, size, start: 0, bytes: Zeroizing::default() })
    }

    #[inline]
    fn frame_header(&mut self, offset: u64) -> Result<Option<[u8; FRAME_HEADER_BYTES]>> {
        Ok(self.get(offset, FRAME_HEADER_BYTES)?.and_then(|bytes| bytes.first_chunk().copied()))
    }

    /// `None` if the file ends first.
    #[inline]
    fn get(&mut self, offset: u64, count: usize) -> Result<Option<&mut [u8]>> {
        let end = offset + count as u64;
        if end > self.size {
            return Ok(None);
        }
        if offset < self.start || end > self.start + self.bytes.len() as u64 {
            let wanted = (self.size - offset).min(count.max(READ_AHEAD_BYTES) as u64) as usize;
            self.bytes.clear();
            reserve_wiping(&mut self.bytes, wanted);
            self.bytes.resize(wanted, 0);
            self.start = offset;
            self.file.read(offset, &mut self.bytes)?;
        }
        Ok(Some(&mut self.bytes[(offset - self.start) as usize..][..count]))
    }
}
