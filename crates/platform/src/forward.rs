//! Implements each trait for a `Box` and an `Arc` of it, so that a backend can be chosen at run time.
//!
//! A new method of a trait must be added here too, even if it has a default.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sealstone_crypto::SecretKey;
use zeroize::Zeroizing;

use crate::anchor::{Anchor, AnchorEntry};
use crate::clock::Clock;
use crate::connector::{Connector, Socket};
use crate::data_keys::{DataKeySource, SecretSource};
use crate::error::Result;
use crate::host_memory::{HostBuffer, HostMemory};
use crate::ids::{DataKeyId, StoreId};
use crate::key_provider::{KeyProvider, KeySlot};
use crate::offload::{Compactor, KeyCourier};
use crate::storage::{FileInfo, LockMode, LogFile, ReadFile, Storage, StorageLock, TableFile};
use crate::tee::{Attester, Claims, Evidence, Policy, Recipient, Tee, Verifier};

macro_rules! forward {
    ($trait:ident for $($pointer:ty),+; $methods:tt) => {
        $(forward!(@one $trait, $pointer, $methods);)+
    };
    (@one $trait:ident, $pointer:ty, {
        $(fn $method:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)+
    }) => {
        impl<T: $trait + ?Sized> $trait for $pointer {$(
            fn $method(&self, $($argument: $type),*) $(-> $result)? {
                (**self).$method($($argument),*)
            }
        )+}
    };
}

forward!(Anchor for Box<T>, Arc<T>; {
    fn location() -> String;
    fn read() -> Result<Option<AnchorEntry>>;
    fn swap(expected: Option<u64>, value: &str) -> Result<Option<u64>>;
    fn swap_interval() -> Duration;
});

forward!(Attester for &T, Box<T>, Arc<T>; {
    fn attest(user_data: &[u8; 64]) -> Result<Evidence>;
});

forward!(Clock for Box<T>, Arc<T>; {
    fn now() -> Result<SystemTime>;
});
forward!(Compactor for Box<T>, Arc<T>; {
    fn run(job: &[u8], checkpoint: &(dyn Fn() -> Result<()> + Sync)) -> Result<Vec<u8>>;
});

forward!(Connector for Box<T>, Arc<T>; {
    fn connect(host: &str, port: u16, timeout: Duration) -> io::Result<Box<dyn Socket>>;
});

forward!(DataKeySource for Box<T>, Arc<T>; {
    fn location() -> String;
    fn issue(store: StoreId, count: usize) -> Result<Vec<(DataKeyId, SecretKey)>>;
    fn fetch(store: StoreId, ids: &[DataKeyId]) -> Result<Vec<Option<SecretKey>>>;
    fn retire(store: StoreId, ids: &[DataKeyId]) -> Result<()>;
});

forward!(HostMemory for Box<T>, Arc<T>; {
    fn allocate(bytes: usize) -> Result<Box<dyn HostBuffer>>;
});

forward!(KeyCourier for Box<T>, Arc<T>; {
    fn dispatch(keys: &[(DataKeyId, SecretKey)]) -> Result<Vec<u8>>;
    fn collect(ticket: &[u8]) -> Result<Vec<(DataKeyId, SecretKey)>>;
    fn exposes(slot: &KeySlot) -> bool;
});

forward!(KeyProvider for &T, Box<T>, Arc<T>; {
    fn wrap(store_key: &SecretKey, context: &[u8]) -> Result<KeySlot>;
    fn unwrap(slot: &KeySlot, context: &[u8]) -> Result<Option<SecretKey>>;
});

forward!(Recipient for Box<T>, Arc<T>; {
    fn attestation_document() -> Result<Vec<u8>>;
    fn decrypt(envelope: &[u8]) -> Result<Zeroizing<Vec<u8>>>;
});

forward!(Storage for Box<T>, Arc<T>; {
    fn location() -> String;
    fn create_table(name: &str) -> io::Result<Box<dyn TableFile>>;
    fn create_log(name: &str) -> io::Result<Box<dyn LogFile>>;
    fn open(name: &str) -> io::Result<Box<dyn ReadFile>>;
    fn list() -> io::Result<Vec<FileInfo>>;
    fn delete(name: &str) -> io::Result<()>;
    fn lock(mode: LockMode) -> io::Result<StorageLock>;
    fn is_shared() -> bool;
    fn fence(above: u64) -> io::Result<u64>;
    fn prefetches() -> bool;
    fn forget(name: &str);
});

forward!(Tee for Box<T>, Arc<T>; {
    fn host_memory() -> Arc<dyn HostMemory>;
    fn is_outdated(slot: &KeySlot) -> bool;
});

forward!(Verifier for &T, Box<T>, Arc<T>; {
    fn claims(evidence: &Evidence) -> Result<Claims>;
    fn verify(evidence: &Evidence, policy: &Policy, user_data: &[u8; 64]) -> Result<Claims>;
});

impl<T: SecretSource + ?Sized> SecretSource for Box<T> {}
impl<T: SecretSource + ?Sized> SecretSource for Arc<T> {}
