//! A cache without a map. Whoever needs an object owns the slot for it, so a hit takes no lock and
//! no hashing. A shared [`CacheBudget`] empties the slots that are used least, by the CLOCK algorithm.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use arc_swap::{ArcSwapOption, Guard};
use sealstone_platform::Result;

use super::cache_only;
use crate::sync::Lock;

/// A limit on the total cost of what some [`Slots`] hold.
pub(crate) struct CacheBudget {
    capacity: usize,
    used: AtomicUsize,
    /// This lock also guards filling and emptying the slots. An evicted object is dropped under it.
    clock: Lock<Clock>,
}

#[derive(Default)]
struct Clock {
    /// The filled slots. The front is the next candidate for eviction.
    filled: VecDeque<FilledSlot>,
    /// When `filled` reaches this length, the entries of dropped [`Slots`] are removed from it.
    sweep_at: usize,
    loads: u64,
}

struct FilledSlot {
    group: Weak<dyn Evict>,
    index: usize,
}

/// Lets a budget empty slots, whatever type of object they hold.
trait Evict: Send + Sync {
    /// Whether the slot was used since the last call.
    fn take_used(&self, index: usize) -> bool;

    fn evict(&self, index: usize);
}

impl CacheBudget {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, used: AtomicUsize::new(0), clock: Lock::default() })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// How often a slot was found empty. Hits are not counted, since that would slow them.
    pub fn loads(&self) -> u64 {
        self.clock.lock().loads
    }

    pub fn clear(&self) {
        self.shrink(&mut self.clock.lock(), 0);
    }

    /// Empties slots until their total cost is at most `target`.
    fn shrink(&self, clock: &mut Clock, target: usize) {
        // Used slots are spared for one round at most, since readers may mark them again as fast as
        // this clears the marks.
        let mut second_chances = clock.filled.len();
        while self.used.load(Relaxed) > target {
            let Some(slot) = clock.filled.pop_front() else { break };
            let Some(group) = slot.group.upgrade() else { continue };
            if group.take_used(slot.index) && second_chances > 0 {
                second_chances -= 1;
                clock.filled.push_back(slot);
            } else {
                group.evict(slot.index);
            }
        }

        if clock.filled.len() >= clock.sweep_at {
            clock.filled.retain(|slot| slot.group.strong_count() > 0);
            clock.sweep_at = 2 * clock.filled.len() + 64;
        }
    }
}

/// A fixed number of slots for objects that are loaded on demand, and may be evicted at any time.
pub(crate) struct Slots<T>(Arc<Group<T>>);

struct Group<T> {
    slots: Box<[Slot<T>]>,
    budget: Arc<CacheBudget>,
}

struct Slot<T> {
    value: ArcSwapOption<T>,
    cost: AtomicUsize,
    was_used: AtomicBool,
}

/// A slot's object, borrowed for one operation. Taking it changes no shared reference count.
pub(crate) struct Cached<T>(Guard<Option<Arc<T>>>);

impl<T> Cached<T> {
    #[inline]
    fn arc(&self) -> &Arc<T> {
        self.0.as_ref().expect("only a filled slot is lent")
    }

    /// Keeps the object for longer than one operation.
    pub fn pin(&self) -> Arc<T> {
        self.arc().clone()
    }
}

impl<T> Deref for Cached<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.arc()
    }
}

impl<T: Send + Sync + 'static> Slots<T> {
    pub fn new(count: usize, budget: &Arc<CacheBudget>) -> Self {
        let empty = || Slot {
            value: ArcSwapOption::empty(),
            cost: AtomicUsize::new(0),
            was_used: AtomicBool::new(false),
        };
        let slots = std::iter::repeat_with(empty).take(count).collect();
        Self(Arc::new(Group { slots, budget: budget.clone() }))
    }

    /// The object in slot `index`. If it is empty, `load` gives the object and its cost.
    #[inline]
    pub fn get(
        &self,
        index: usize,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Cached<T>> {
        let slot = &self.0.slots[index];
        let value = slot.value.load();
        if value.is_none() {
            return self.fill(index, load);
        }
        // Writing only on a change keeps the cache line shared between readers.
        if !slot.was_used.load(Relaxed) {
            slot.was_used.store(true, Relaxed);
        }
        Ok(Cached(value))
    }

    #[cold]
    fn fill(&self, index: usize, load: impl FnOnce() -> Result<(T, usize)>) -> Result<Cached<T>> {
        cache_only::check_may_block()?;
        let (value, cost) = load()?;
        let value = Some(Arc::new(value));
        let slot = &self.0.slots[index];
        let budget = &self.0.budget;

        let mut clock = budget.clock.lock();
        clock.loads += 1;
        // Loading holds no lock, so another thread may have filled the slot meanwhile.
        if slot.value.load().is_none() {
            budget.shrink(&mut clock, budget.capacity.saturating_sub(cost));
            budget.used.fetch_add(cost, Relaxed);
            slot.cost.store(cost, Relaxed);
            slot.value.store(value.clone());
            let group = Arc::downgrade(&self.0) as Weak<dyn Evict>;
            clock.filled.push_back(FilledSlot { group, index });
        }
        Ok(Cached(Guard::from_inner(value)))
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Group<T>>() + size_of_val(&*self.0.slots)
    }
}

impl<T: Send + Sync> Evict for Group<T> {
    fn take_used(&self, index: usize) -> bool {
        self.slots[index].was_used.swap(false, Relaxed)
    }

    fn evict(&self, index: usize) {
        let slot = &self.slots[index];
        slot.value.store(None);
        self.budget.used.fetch_sub(slot.cost.swap(0, Relaxed), Relaxed);
    }
}

impl<T> Drop for Group<T> {
    fn drop(&mut self) {
        let cost = self.slots.iter().map(|slot| slot.cost.load(Relaxed)).sum();
        self.budget.used.fetch_sub(cost, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_holds_and_a_hot_slot_stays() {
        let budget = CacheBudget::new(100);
        let slots = Slots::new(1000, &budget);
        slots.get(0, || Ok((0, 10))).unwrap();
        for index in 1..1000 {
            assert_eq!(*slots.get(0, || panic!("the hot slot was emptied")).unwrap(), 0);
            assert_eq!(*slots.get(index, || Ok((index, 10))).unwrap(), index);
            assert!(budget.used.load(Relaxed) <= 100);
        }
        drop(slots);
        assert_eq!(budget.used.load(Relaxed), 0);
    }

    #[test]
    fn dropped_slots_do_not_pile_up() {
        let budget = CacheBudget::new(usize::MAX);
        for _ in 0..10_000 {
            Slots::new(1, &budget).get(0, || Ok(((), 1))).unwrap();
        }
        assert!(budget.clock.lock().filled.len() <= 65);
    }
}
