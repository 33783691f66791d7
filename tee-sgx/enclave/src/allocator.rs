//! Keeps small blocks that a thread has freed for that thread's next allocations.
//!
//! The standard library's allocator has one spin lock for the whole enclave, and holds it while it zeroes or
//! copies a block. With this in front, threads take that lock rarely, and only for a moment.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

#[cfg(target_env = "sgx")]
#[global_allocator]
static ALLOCATOR: Caching<std::alloc::System> = Caching::new(std::alloc::System, || {
    // A thread-local variable would allocate. Each thread has a stack of its own, at a fixed distance from the last.
    let marker = 0u8;
    (&raw const marker).addr() / STACK_BYTES
});

/// That of the images that `cargo xtask enclave` makes. With any other, threads only share caches more often.
#[cfg(target_env = "sgx")]
const STACK_BYTES: usize = 256 << 10;

/// More than an image has threads.
const CACHE_COUNT: usize = 32;
const MAX_CACHED_BYTES: usize = 128 << 10;
const ALIGNMENT: usize = 16;
const LARGEST_BLOCK_BYTES: usize = 32 << 10;
const CLASS_COUNT: usize = class_of(LARGEST_BLOCK_BYTES).index + 1;

pub struct Caching<A> {
    backing: A,
    /// A small number that seldom changes for one thread, and differs between threads.
    thread_number: fn() -> usize,
    caches: [Slot; CACHE_COUNT],
}

#[repr(align(128))]
struct Slot {
    is_taken: AtomicBool,
    cache: UnsafeCell<Cache>,
}

struct Cache {
    /// For each class, a list of free blocks. Each block begins with the address of the next.
    lists: [*mut u8; CLASS_COUNT],
    bytes: usize,
}

/// The blocks of one size. There are four sizes between one power of two and the next.
#[derive(Clone, Copy, PartialEq)]
struct Class {
    index: usize,
    bytes: usize,
}

// SAFETY: only the thread that has set `is_taken` uses the cache, and a free block belongs to no thread.
unsafe impl Sync for Slot {}

const fn class_of(size: usize) -> Class {
    let last = size - 1;
    let shift = (last | 64).ilog2() as usize - 2;
    let steps = last >> shift;
    Class { index: 4 * (shift - 4) + steps, bytes: (steps + 1) << shift }
}

impl Class {
    /// `None` for a block that is not cached.
    #[inline]
    fn of(layout: Layout) -> Option<Self> {
        let is_cached = layout.size() <= LARGEST_BLOCK_BYTES && layout.align() <= ALIGNMENT;
        is_cached.then(|| class_of(layout.size()))
    }

    fn with_index(index: usize) -> Self {
        let doublings = (index / 4).saturating_sub(1);
        Self { index, bytes: ((index - 4 * doublings + 1) * ALIGNMENT) << doublings }
    }

    fn layout(self) -> Layout {
        Layout::from_size_align(self.bytes, ALIGNMENT).expect("the size is small")
    }
}

impl<A: GlobalAlloc> Caching<A> {
    pub const fn new(backing: A, thread_number: fn() -> usize) -> Self {
        let caches = [const {
            let cache = Cache { lists: [ptr::null_mut(); CLASS_COUNT], bytes: 0 };
            Slot { is_taken: AtomicBool::new(false), cache: UnsafeCell::new(cache) }
        }; CACHE_COUNT];
        Self { backing, thread_number, caches }
    }

    /// `None` if another thread is using this one's cache. It never waits.
    #[inline]
    fn with_cache<T>(&self, work: impl FnOnce(&mut Cache) -> T) -> Option<T> {
        let slot = &self.caches[(self.thread_number)() % CACHE_COUNT];
        if slot.is_taken.swap(true, Acquire) {
            return None;
        }
        // SAFETY: this thread has set `is_taken`.
        let result = work(unsafe { &mut *slot.cache.get() });
        slot.is_taken.store(false, Release);
        Some(result)
    }

    /// Gives back up to half of a full cache, the largest blocks first. So it follows what the thread needs now.
    #[cold]
    fn trim(&self, cache: &mut Cache) {
        for class in (0..CLASS_COUNT).rev().map(Class::with_index) {
            while cache.bytes > MAX_CACHED_BYTES / 2
                && let Some(block) = cache.pop(class)
            {
                // SAFETY: the block is free, and came from the backing allocator with this layout.
                unsafe { self.backing.dealloc(block, class.layout()) };
            }
        }
    }
}

impl Cache {
    #[inline]
    fn pop(&mut self, class: Class) -> Option<*mut u8> {
        let block = self.lists[class.index];
        if block.is_null() {
            return None;
        }
        // SAFETY: `push` has written the address there, and nobody has used the block since.
        self.lists[class.index] = unsafe { block.cast::<*mut u8>().read() };
        self.bytes -= class.bytes;
        Some(block)
    }

    /// # Safety
    /// `block` must be free, and of `class`.
    #[inline]
    unsafe fn push(&mut self, class: Class, block: *mut u8) {
        // SAFETY: every class has the size and the alignment for an address.
        unsafe { block.cast::<*mut u8>().write(self.lists[class.index]) };
        self.lists[class.index] = block;
        self.bytes += class.bytes;
    }
}

// SAFETY: a block comes from the backing allocator with a layout that covers the caller's. It is in a cache only
// while it is free. The default `alloc_zeroed` is kept, since it zeroes outside the backing allocator's lock.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Caching<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let class = Class::of(layout);
        let cached = class.and_then(|class| self.with_cache(|cache| cache.pop(class))?);
        // SAFETY: neither size is zero.
        cached.unwrap_or_else(|| unsafe { self.backing.alloc(class.map_or(layout, Class::layout)) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let class = Class::of(layout);
        let keep = |class| {
            self.with_cache(|cache| {
                // SAFETY: the caller frees the block, which `alloc` has given the same class.
                unsafe { cache.push(class, block) };
                if cache.bytes > MAX_CACHED_BYTES {
                    self.trim(cache);
                }
            })
        };
        if class.and_then(keep).is_none() {
            // SAFETY: this is the layout that `alloc` has asked for.
            unsafe { self.backing.dealloc(block, class.map_or(layout, Class::layout)) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller promises that this is valid.
        let new_layout = unsafe { Layout::from_size_align_unchecked(new_size, layout.align()) };
        match (Class::of(layout), Class::of(new_layout)) {
            (Some(old), Some(new)) if old == new => block,
            // A large block can often grow in place, which a small heap needs.
            // SAFETY: the block came from the backing allocator with this layout.
            (None, None) => unsafe { self.backing.realloc(block, layout, new_size) },
            // SAFETY: both blocks have room for the smaller size, and the caller gives the old one up.
            _ => unsafe {
                let new_block = self.alloc(new_layout);
                if !new_block.is_null() {
                    ptr::copy_nonoverlapping(block, new_block, layout.size().min(new_size));
                    self.dealloc(block, layout);
                }
                new_block
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::alloc::System;
    use std::collections::HashMap;
    use std::sync::Mutex;
    use std::thread;

    use super::*;

    /// Checks that each block is freed with the layout that it was allocated with.
    #[derive(Default)]
    struct Checked(Mutex<(HashMap<usize, Layout>, usize)>);

    // SAFETY: it passes each call on.
    unsafe impl GlobalAlloc for Checked {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            // SAFETY: as the caller promises.
            let block = unsafe { System.alloc(layout) };
            let (live, calls) = &mut *self.0.lock().unwrap();
            live.insert(block.addr(), layout);
            *calls += 1;
            block
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            assert_eq!(self.0.lock().unwrap().0.remove(&block.addr()), Some(layout));
            // SAFETY: as the caller promises.
            unsafe { System.dealloc(block, layout) }
        }
    }

    #[test]
    fn each_size_has_a_class_that_wastes_at_most_a_quarter() {
        let mut last = class_of(1);
        for size in 1..=LARGEST_BLOCK_BYTES {
            let class = class_of(size);
            assert!((size..=size + (size / 4).max(15)).contains(&class.bytes), "{size}");
            assert!(class == last || class.index == last.index + 1, "{size}");
            assert!(Class::with_index(class.index) == class, "{size}");
            last = class;
        }
    }

    #[test]
    fn threads_that_share_caches_get_blocks_of_their_own_and_little_is_kept() {
        let allocator = Caching::new(Checked::default(), || fastrand::usize(..2));
        let work = |seed: u8| {
            let mut rng = fastrand::Rng::with_seed(seed.into());
            let mut blocks = Vec::<(*mut u8, Layout)>::new();
            for step in 0..20_000 {
                let most_bytes = 1 << rng.usize(..17);
                let layout =
                    Layout::from_size_align(rng.usize(1..=most_bytes), 1 << rng.usize(..6));
                let layout = layout.unwrap();
                // SAFETY: each block is used within its size, and is given back with its layout.
                unsafe {
                    let block = allocator.alloc(layout);
                    assert!(block.addr().is_multiple_of(layout.align()));
                    block.write_bytes(seed, layout.size());
                    blocks.push((block, layout));

                    while blocks.len() > if step == 19_999 { 0 } else { 50 } {
                        let (block, layout) = blocks.swap_remove(rng.usize(..blocks.len()));
                        let size = rng.usize(1..=2 * layout.size());
                        let block = allocator.realloc(block, layout, size);
                        let kept = std::slice::from_raw_parts(block, size.min(layout.size()));
                        assert!(kept.iter().all(|byte| *byte == seed));
                        allocator
                            .dealloc(block, Layout::from_size_align(size, layout.align()).unwrap());
                    }
                }
            }
        };
        thread::scope(|scope| {
            for seed in 1..4 {
                scope.spawn(move || work(seed));
            }
        });
        let kept_bytes: usize =
            allocator.backing.0.lock().unwrap().0.values().map(Layout::size).sum();
        assert!(kept_bytes <= 2 * MAX_CACHED_BYTES, "{kept_bytes}");
    }

    #[test]
    fn a_thread_that_frees_what_it_allocates_stops_taking_the_lock() {
        let allocator = Caching::new(Checked::default(), || 0);
        let layouts = [24, 100, 1040, 4096, 17_000].map(|size| Layout::array::<u8>(size).unwrap());
        for _ in 0..1000 {
            // SAFETY: each block is given back with its layout.
            unsafe {
                for (block, layout) in layouts.map(|layout| (allocator.alloc(layout), layout)) {
                    allocator.dealloc(block, layout);
                }
            }
        }
        assert_eq!(allocator.backing.0.lock().unwrap().1, layouts.len());
    }
}
