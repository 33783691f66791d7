//! Reads keys, passphrases and passwords from files.

use std::path::Path;

use sealstone::{Passphrase, RootKey};
use sealstone_trust::keys::key_file::read_secret_line;
use zeroize::Zeroizing;

use crate::failure::Failure;
use crate::output::note;

pub fn read_key(path: &Path) -> Result<RootKey, Failure> {
    RootKey::from_file(path).map_err(Failure::bad_file)
}

pub fn read_passphrase(path: &Path) -> Result<Passphrase, Failure> {
    Ok(Passphrase::new(&*read_passphrase_text(path)?))
}

pub fn read_passphrase_text(path: &Path) -> Result<Zeroizing<String>, Failure> {
    let text = read_secret_line("passphrase", path).map_err(Failure::bad_file)?;
    if Passphrase::new(&*text).has_outer_space() {
        note(&format!("the passphrase in {path:?} begins or ends with white space, which counts"));
    }
    Ok(text)
}

/// Clients send a password as it was typed, so unlike a passphrase it is not normalised.
pub fn read_password(path: &Path) -> Result<Zeroizing<String>, Failure> {
    read_secret_line("password", path).map_err(Failure::bad_file)
}
