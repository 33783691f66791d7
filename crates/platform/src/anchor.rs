use crate::Result;

/// A compare-and-swap register that the store's host cannot roll back. One serves one store.
///
/// Both calls must be linearizable, and end within a bounded time. The value is one short line of
/// ASCII and holds no secret.
pub trait Anchor: Send + Sync + 'static {
    /// Where the register is, for error messages.
    fn location(&self) -> String;

    /// The latest entry, or `None` if there has never been one.
    fn read(&self) -> Result<Option<AnchorEntry>>;

    /// Durably stores `value` if the register is still at the version `expected`, and returns the
    /// new version. `Ok(None)` means that it was not.
    ///
    /// After an error the swap may have happened, or may yet.
    fn swap(&self, expected: Option<u64>, value: &str) -> Result<Option<u64>>;
}

/// What an [`Anchor`] holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AnchorEntry {
    /// Differs after every swap, even one that stores the same value.
    pub version: u64,
    /// What the last swap stored. It is empty if that has been deleted.
    pub value: String,
}

impl AnchorEntry {
    /// `value`, as of `version`.
    pub fn new(version: u64, value: impl Into<String>) -> Self {
        Self { version, value: value.into() }
    }
}
