//! `cargo xtask check-api`: checks the public API against the last release.
//!
//! `cargo-semver-checks` works on one crate at a time, and much of the API of `sealstone` is
//! re-exported from other crates. So there are two checks of our own:
//!
//! - [`names`] finds every public name and trait implementation that has gone.
//! - [`released_code`] finds changed signatures, wherever the release's own code uses them.

mod names;
mod release;
mod released_code;

use anyhow::Result;

pub use self::release::{RELEASE, extract as extract_release, require_release};

pub fn check() -> Result<()> {
    names::check()?;
    released_code::check()
}
