use std::fmt;

use sealstone_crypto::SecretKey;

use crate::Result;

/// Keeps the data keys (DEKs) of tables and WALs, so that the manifest holds none.
///
/// The engine checks each fetched key against a hash in the manifest. A source that cannot be
/// reached returns `Unavailable` within a bounded time; the engine then tries again later.
pub trait DataKeySource: Send + Sync + 'static {
    /// Where the keys are, for error messages. A cache tells sources apart by it.
    fn location(&self) -> String;

    /// Makes `count` new keys, each with an id of its own. They are durable when this returns.
    fn issue(&self, store: StoreId, count: usize) -> Result<Vec<(DataKeyId, SecretKey)>>;

    /// The keys of `ids`, in their order, with `None` for each that is unknown or retired.
    fn fetch(&self, store: StoreId, ids: &[DataKeyId]) -> Result<Vec<Option<SecretKey>>>;

    /// Destroys keys for good. Some may have been retired already.
    fn retire(&self, store: StoreId, ids: &[DataKeyId]) -> Result<()>;
}

/// The random identity that a store gets when it is created. It is shown in hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StoreId(pub [u8; 16]);

/// Names a data key, in the plaintext header of its file. It is shown in hexadecimal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DataKeyId(pub [u8; 16]);

impl fmt::Display for StoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Display for DataKeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}
