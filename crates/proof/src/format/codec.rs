//! Writes and reads varints and byte strings.

use alloc::vec::Vec;

use crate::error::Error;

/// The format version, which follows the magic of a proof or a digest.
pub const VERSION: u8 = 1;

const MAX_VARINT_BYTES: usize = 10;

/// Something that encoded fields can be appended to. All of Sealstone's formats are written with it.
pub trait Sink {
    fn put(&mut self, bytes: &[u8]);

    #[inline]
    fn put_byte(&mut self, byte: u8) {
        self.put(&[byte]);
    }

    /// LEB128, in its shortest form.
    #[inline]
    fn put_varint(&mut self, value: u64) {
        encode_varint(value, |byte| self.put_byte(byte));
    }

    /// A varint length, then the bytes.
    #[inline]
    fn put_string(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.put(bytes);
    }

    /// The byte 0, or the byte 1 and a string.
    fn put_option(&mut self, bytes: Option<&[u8]>) {
        self.put_byte(bytes.is_some().into());
        if let Some(bytes) = bytes {
            self.put_string(bytes);
        }
    }
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn put_byte(&mut self, byte: u8) {
        self.push(byte);
    }
}

impl Sink for blake3::Hasher {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.update(bytes);
    }

    /// Each update has a fixed cost, so the bytes are gathered first.
    #[inline]
    fn put_varint(&mut self, value: u64) {
        let mut bytes = [0; MAX_VARINT_BYTES];
        let mut length = 0;
        encode_varint(value, |byte| {
            bytes[length] = byte;
            length += 1;
        });
        self.update(&bytes[..length]);
    }
}

#[inline(always)]
fn encode_varint(mut value: u64, mut put_byte: impl FnMut(u8)) {
    while value >= 0x80 {
        put_byte(value as u8 | 0x80);
        value >>= 7;
    }
    put_byte(value as u8);
}

/// Reads fields from the front of a byte string. It borrows, so no length can make it allocate.
#[derive(Clone)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Reads `magic`, and returns the format version after it, which is at most `latest`.
    pub fn magic(&mut self, magic: &[u8; 7], latest: u8) -> Result<u8, Error> {
        let [found @ .., version] = self.array::<8>()?;
        if found != *magic {
            return Err(Error::Malformed);
        }
        if !(VERSION..=latest).contains(&version) {
            return Err(Error::UnsupportedVersion);
        }
        Ok(version)
    }

    pub fn take(&mut self, count: u64) -> Result<&'a [u8], Error> {
        let count = usize::try_from(count).map_err(|_| Error::Malformed)?;
        let (taken, rest) = self.0.split_at_checked(count).ok_or(Error::Malformed)?;
        self.0 = rest;
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        self.take(N as u64)?.try_into().map_err(|_| Error::Malformed)
    }

    /// It accepts only the shortest form, so that a number has one encoding.
    pub fn varint(&mut self) -> Result<u64, Error> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            if (shift == 63 && byte > 1) || (shift > 0 && byte == 0) {
                break;
            }
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::Malformed)
    }

    pub fn string(&mut self) -> Result<&'a [u8], Error> {
        let count = self.varint()?;
        self.take(count)
    }

    pub fn option(&mut self) -> Result<Option<&'a [u8]>, Error> {
        match self.array()? {
            [0] => Ok(None),
            [1] => self.string().map(Some),
            _ => Err(Error::Malformed),
        }
    }

    /// Fails unless all of the input has been read.
    pub fn finish(self) -> Result<(), Error> {
        if self.0.is_empty() { Ok(()) } else { Err(Error::Malformed) }
    }
}
