//! Reads the fields of what the server has stored.
//!
//! The engine has authenticated those bytes. But a program can write anything into the server's
//! keyspaces through the library, so bytes that make no sense are an error and never a panic.

use bytes::{Buf, Bytes};
use sealstone::{Error, ErrorKind};

use crate::abort::{Abort, Outcome};

/// Numbers are big-endian, so that they sort.
pub(super) struct Decoder(pub Bytes);

#[cold]
pub(super) fn undecodable() -> Abort {
    let message = "the server's own keyspaces hold an entry that it did not write; delete the key, \
                   or restore a backup";
    Error::new(ErrorKind::Undecodable, message).into()
}

impl Decoder {
    #[inline]
    pub fn u8(&mut self) -> Outcome<u8> {
        self.0.try_get_u8().map_err(|_| undecodable())
    }

    #[inline]
    pub fn u32(&mut self) -> Outcome<u32> {
        self.0.try_get_u32().map_err(|_| undecodable())
    }

    #[inline]
    pub fn u64(&mut self) -> Outcome<u64> {
        self.0.try_get_u64().map_err(|_| undecodable())
    }

    pub fn u128(&mut self) -> Outcome<u128> {
        self.0.try_get_u128().map_err(|_| undecodable())
    }

    /// Reads what [`put_with_length`] has written.
    pub fn bytes_with_length(&mut self) -> Outcome<Bytes> {
        let length = self.u32()? as usize;
        if length > self.0.len() {
            return Err(undecodable());
        }
        Ok(self.0.split_to(length))
    }
}

/// The limit on a request keeps `bytes` under 4 GiB.
pub(super) fn put_with_length(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}
