//! Buffers that a thread reuses, so that a read allocates nothing but its results.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use super::key_block::KeyBlock;

const MAX_KEPT: usize = 8;
const MAX_KEPT_BYTES: usize = 64 << 10;

thread_local! {
    #[allow(clippy::vec_box, reason = "lending a box moves one word")]
    static KEPT: RefCell<Vec<Box<Buffers>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Buffers {
    pub bytes: Vec<u8>,
    pub keys: KeyBlock,
    /// For a value that was compressed on its own.
    pub unpacked: Vec<u8>,
}

/// Holds whatever its last user left, and goes to the thread that drops it.
pub(super) struct Scratch(Option<Box<Buffers>>);

impl Scratch {
    #[inline]
    pub fn take() -> Self {
        // Nothing is kept in a thread's destructors.
        let kept = KEPT.try_with(|kept| kept.borrow_mut().pop());
        Self(Some(kept.ok().flatten().unwrap_or_default()))
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        let sizes = [self.bytes.len(), self.keys.memory_bytes(), self.unpacked.len()];
        let is_small = sizes.iter().all(|bytes| *bytes <= MAX_KEPT_BYTES);
        let _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            if is_small && kept.len() < MAX_KEPT {
                kept.extend(self.0.take());
            }
        });
    }
}

impl Deref for Scratch {
    type Target = Buffers;

    #[inline]
    fn deref(&self) -> &Buffers {
        self.0.as_ref().expect("only a drop empties it")
    }
}

impl DerefMut for Scratch {
    #[inline]
    fn deref_mut(&mut self) -> &mut Buffers {
        self.0.as_mut().expect("only a drop empties it")
    }
}

/// The first `bytes` bytes of `buffer`, which only ever grows, so that it is zeroed only once.
#[inline]
pub(super) fn sized(buffer: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    if buffer.len() < bytes {
        *buffer = vec![0; bytes];
    }
    &mut buffer[..bytes]
}
