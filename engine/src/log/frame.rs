use sealstone_crypto::{MAX_SEALED_BYTES, TAG_BYTES, hash};

use crate::storage::FileId;

pub(super) const FRAME_HEADER_BYTES: usize = 16;
/// Bounds what a reader must allocate before it can verify anything.
pub(super) const MAX_PAYLOAD_BYTES: usize = 256 << 10;
const IS_LAST: u32 = 1 << 31;

/// The previous frame's GCM tag, or for the first frame a hash of the file's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link(pub(super) [u8; TAG_BYTES]);

impl Link {
    pub fn first(file_header: &[u8]) -> Self {
        Self::at_start_of(&hash(file_header))
    }

    #[inline]
    pub(super) fn at_start_of(trailer: &[u8]) -> Self {
        Self(*trailer.first_chunk().expect("a trailer begins with a tag"))
    }

    #[inline]
    pub(super) fn associated_data(self, frame_header: &[u8; FRAME_HEADER_BYTES]) -> [u8; 32] {
        let mut data = [0; 32];
        data[..FRAME_HEADER_BYTES].copy_from_slice(frame_header);
        data[FRAME_HEADER_BYTES..].copy_from_slice(&self.0);
        data
    }
}

/// The plaintext that precedes a sealed payload. Its checksum covers the frame's place, so that
/// frames can be found beyond damage, and without a key.
#[derive(Clone, Copy)]
pub(super) struct FrameHeader {
    pub payload_bytes: usize,
    pub ends_record: bool,
    pub durable_bytes: u64,
}

impl FrameHeader {
    #[inline]
    pub fn encode(self, file: FileId, offset: u64) -> [u8; FRAME_HEADER_BYTES] {
        let size = self.payload_bytes as u32 | if self.ends_record { IS_LAST } else { 0 };
        let fields = u128::from(size) | u128::from(self.durable_bytes) << 32;
        let mut place = [0; 40];
        place[..16].copy_from_slice(&fields.to_le_bytes());
        place[16..24].copy_from_slice(&file.generation.to_le_bytes());
        place[24..32].copy_from_slice(&file.number.to_le_bytes());
        place[32..].copy_from_slice(&offset.to_le_bytes());
        // 4 bytes of size, 5 of durable length, 7 of checksum.
        (fields | u128::from(xxhash_rust::xxh3::xxh3_64(&place)) << 72).to_le_bytes()
    }

    #[inline]
    pub fn decode(bytes: &[u8; FRAME_HEADER_BYTES], file: FileId, offset: u64) -> Option<Self> {
        let fields = u128::from_le_bytes(*bytes);
        let header = Self {
            payload_bytes: (fields as u32 & !IS_LAST) as usize,
            ends_record: fields as u32 & IS_LAST != 0,
            durable_bytes: (fields >> 32) as u64 & ((1 << 40) - 1),
        };
        let is_plausible = header.durable_bytes <= offset.min(MAX_SEALED_BYTES)
            && match header.ends_record {
                true => header.payload_bytes <= MAX_PAYLOAD_BYTES,
                false => header.payload_bytes == MAX_PAYLOAD_BYTES,
            };
        (is_plausible && header.encode(file, offset) == *bytes).then_some(header)
    }
}
