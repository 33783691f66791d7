//! A passphrase that the user types at the terminal, without echo.

use sealstone::platform::SecretKey;
use sealstone::{Error, ErrorKind, KeyProvider, KeySlot, Passphrase, Result};
use zeroize::Zeroizing;

/// Before this wraps a key, the user must type it a second time, so that a typo locks nobody out.
pub struct TypedPassphrase(Zeroizing<String>);

impl TypedPassphrase {
    pub fn ask() -> Result<Self> {
        Self::prompt("Passphrase: ")
    }

    pub fn ask_new() -> Result<Self> {
        Self::prompt("New passphrase: ")
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn confirm(&self) -> Result<()> {
        if !self.0.is_empty() && Self::prompt("Once more: ")?.0 != self.0 {
            return Err(Error::new(ErrorKind::InvalidInput, "the passphrases differ; try again"));
        }
        Ok(())
    }

    fn prompt(prompt: &str) -> Result<Self> {
        let text = rpassword::prompt_password(prompt).map_err(|cause| {
            let message = format!(
                "cannot ask for a passphrase: {cause}; without a terminal, put it in a file"
            );
            Error::new(ErrorKind::InvalidInput, message)
        })?;
        Ok(Self(Zeroizing::new(text)))
    }
}

impl KeyProvider for TypedPassphrase {
    fn wrap(&self, store_key: &SecretKey, context: &[u8]) -> Result<KeySlot> {
        self.confirm()?;
        Passphrase::new(&*self.0).wrap(store_key, context)
    }

    fn unwrap(&self, slot: &KeySlot, context: &[u8]) -> Result<Option<SecretKey>> {
        Passphrase::new(&*self.0).unwrap(slot, context)
    }
}
