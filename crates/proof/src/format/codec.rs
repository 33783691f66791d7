use alloc::vec::Vec;

use super::VERSION;
use crate::Error;

pub trait Sink {
    fn put(&mut self, bytes: &[u8]);

    #[inline]
    fn put_varint(&mut self, mut value: u64) {
        let (mut bytes, mut last) = ([0; 10], 0);
        while value >= 0x80 {
            (bytes[last], value, last) = (value as u8 | 0x80, value >> 7, last + 1);
        }
        bytes[last] = value as u8;
        self.put(&bytes[..=last]);
    }

    #[inline]
    fn put_string(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.put(bytes);
    }

    fn put_option(&mut self, bytes: Option<&[u8]>) {
        self.put(&[bytes.is_some().into()]);
        bytes.into_iter().for_each(|bytes| self.put_string(bytes));
    }
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl Sink for blake3::Hasher {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.update(bytes);
    }
}

/// It borrows, so no length can make it allocate.
#[derive(Clone)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn magic(&mut self, magic: &[u8; 7]) -> Result<(), Error> {
        match self.array::<8>()?.split_at(7) {
            (found, _) if found != magic => Err(Error::Malformed),
            (_, [VERSION]) => Ok(()),
            _ => Err(Error::UnsupportedVersion),
        }
    }

    pub fn take(&mut self, count: u64) -> Result<&'a [u8], Error> {
        let parts = usize::try_from(count).ok().and_then(|count| self.0.split_at_checked(count));
        let (taken, rest) = parts.ok_or(Error::Malformed)?;
        self.0 = rest;
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        self.take(N as u64)?.try_into().map_err(|_| Error::Malformed)
    }

    /// Only in its shortest form.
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
        self.varint().and_then(|count| self.take(count))
    }

    pub fn option(&mut self) -> Result<Option<&'a [u8]>, Error> {
        match self.array()? {
            [0] => Ok(None),
            [1] => self.string().map(Some),
            _ => Err(Error::Malformed),
        }
    }

    pub fn finish(self) -> Result<(), Error> {
        if self.0.is_empty() { Ok(()) } else { Err(Error::Malformed) }
    }
}
