use sealstone::platform::SecretKey;
use sealstone::{Error, ErrorKind, KeyProvider, KeySlot, Passphrase, Result};
use zeroize::Zeroizing;

/// A passphrase that was typed unseen. It is asked for again before it guards anything.
pub struct Typed(Zeroizing<String>);

impl Typed {
    pub fn ask(prompt: &str) -> Result<Self> {
        rpassword::prompt_password(prompt).map(|text| Self(text.into())).map_err(|cause| {
            let message = format!(
                "cannot ask for a passphrase: {cause}; without a terminal, put it in a file"
            );
            Error::new(ErrorKind::InvalidInput, message)
        })
    }
}

impl KeyProvider for Typed {
    fn wrap(&self, store_key: &SecretKey, context: &[u8]) -> Result<KeySlot> {
        if !self.0.is_empty() && Self::ask("Once more: ")?.0 != self.0 {
            return Err(Error::new(ErrorKind::InvalidInput, "the passphrases differ; try again"));
        }
        Passphrase::new(&*self.0).wrap(store_key, context)
    }

    fn unwrap(&self, slot: &KeySlot, context: &[u8]) -> Result<Option<SecretKey>> {
        Passphrase::new(&*self.0).unwrap(slot, context)
    }
}
