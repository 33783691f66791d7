//! Whether a read opens the values that it finds. It is a type, so that a plain read does not test for it.

pub(crate) trait Fetch: Copy + 'static {
    const OPENS_VALUE: bool;
}

#[derive(Clone, Copy)]
pub(crate) struct WithValue;

/// Every value comes back empty. None is decrypted, and no value file is read.
#[derive(Clone, Copy)]
pub(crate) struct KeyOnly;

impl Fetch for WithValue {
    const OPENS_VALUE: bool = true;
}

impl Fetch for KeyOnly {
    const OPENS_VALUE: bool = false;
}
