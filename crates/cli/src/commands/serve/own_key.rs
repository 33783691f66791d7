//! The key with which the server opens the store. A rotation may replace it.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::open::Key;

/// Clones share it. The lock is held throughout a rotation.
#[derive(Clone)]
pub struct OwnKey(Arc<Mutex<Key>>);

impl OwnKey {
    pub fn new(key: Key) -> Self {
        Self(Arc::new(Mutex::new(key)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Key> {
        self.0.lock().expect("nothing panics under this lock")
    }
}
