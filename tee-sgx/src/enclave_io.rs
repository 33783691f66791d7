//! What the link needs of an enclave: the memory of a ring, and a socket whose calls each take one exit.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fortanix_sgx::io::AsRawFd;
use std::os::fortanix_sgx::mem::is_user_range;
use std::os::fortanix_sgx::usercalls::alloc::{User, UserRef};
use std::os::fortanix_sgx::usercalls::{FromSgxResult, raw};
use std::sync::atomic::AtomicU64;

use sealstone_link::{EnclaveIo, Pipe, SharedMemory};

const BUFFER_BYTES: usize = 256 << 10;

pub(crate) struct Io;

/// The standard library's socket allocates and frees host memory for each call, which takes two more exits.
struct BufferedSocket {
    socket: TcpStream,
    buffer: User<[u8]>,
}

struct HostWords(&'static [AtomicU64]);

impl EnclaveIo for Io {
    fn pipe(&self, socket: TcpStream) -> Box<dyn Pipe> {
        Box::new(BufferedSocket { socket, buffer: User::<[u8]>::uninitialized(BUFFER_BYTES) })
    }

    fn shared_memory(&self, address: u64, words: usize) -> Option<Box<dyn SharedMemory>> {
        let start = std::ptr::with_exposed_provenance::<AtomicU64>(address as usize);
        let bytes = words.checked_mul(size_of::<AtomicU64>())?;
        if start.is_null() || !start.is_aligned() || !is_user_range(start.cast(), bytes) {
            return None;
        }
        // SAFETY: the range is aligned, does not wrap, and lies outside the enclave, so it overlaps no value of
        // ours. Atomics allow the host to change it at any time. If the host unmaps it, the enclave stops.
        Some(Box::new(HostWords(unsafe { std::slice::from_raw_parts(start, words) })))
    }
}

/// The standard library's copies take one fence in all, where a build that is hardened against LVI has one for
/// each load.
impl SharedMemory for HostWords {
    #[inline]
    fn words(&self) -> &[AtomicU64] {
        self.0
    }

    fn read(&self, index: usize, buffer: &mut [u8]) {
        let words = &self.0[index..][..buffer.len().div_ceil(size_of::<AtomicU64>())];
        // SAFETY: the words are the host's, and have room for the buffer's length.
        let source =
            unsafe { UserRef::<[u8]>::from_raw_parts(words.as_ptr().cast(), buffer.len()) };
        source.copy_to_enclave(buffer);
    }

    fn write(&self, index: usize, bytes: &[u8]) {
        let words = &self.0[index..][..bytes.len().div_ceil(size_of::<AtomicU64>())];
        let start = words.as_ptr().cast_mut().cast();
        // SAFETY: as for `read`. Atomics may be written through a shared reference.
        let target = unsafe { UserRef::<[u8]>::from_raw_parts_mut(start, bytes.len()) };
        target.copy_from_enclave(bytes);
    }
}

impl Pipe for BufferedSocket {}

impl Read for BufferedSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(BUFFER_BYTES);
        // SAFETY: the host writes only to its own memory.
        let outcome =
            unsafe { raw::read(self.socket.as_raw_fd(), self.buffer.as_mut_ptr(), length) };
        let count = checked(outcome.from_sgx_result()?, length)?;
        // The copy panics on an empty slice whose dangling address lies outside the enclave.
        if count > 0 {
            self.buffer[..count].copy_to_enclave(&mut buffer[..count]);
        }
        Ok(count)
    }
}

impl Write for BufferedSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[io::IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice]) -> io::Result<usize> {
        let mut length = 0;
        for part in parts {
            let part = &part[..part.len().min(BUFFER_BYTES - length)];
            if !part.is_empty() {
                self.buffer[length..length + part.len()].copy_from_enclave(part);
                length += part.len();
            }
        }
        // SAFETY: the host reads only its own memory.
        let outcome = unsafe { raw::write(self.socket.as_raw_fd(), self.buffer.as_ptr(), length) };
        checked(outcome.from_sgx_result()?, length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn checked(count: usize, length: usize) -> io::Result<usize> {
    if count > length {
        return Err(io::Error::other("the host claims more bytes than there were"));
    }
    Ok(count)
}
