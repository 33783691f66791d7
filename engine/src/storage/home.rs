use std::sync::Arc;

use sealstone_crypto::Recipient;
use sealstone_platform::{Result, Storage};

/// Where a store lives.
#[derive(Clone)]
pub(crate) struct Home {
    pub storage: Arc<dyn Storage>,
    /// What `storage` is in. Its keys follow the store's, and it closes with the store.
    #[cfg(feature = "volume")]
    pub volume: Option<sealstone_volume::Volume>,
}

impl Home {
    pub fn new(storage: impl Storage) -> Self {
        Self {
            storage: Arc::new(storage),
            #[cfg(feature = "volume")]
            volume: None,
        }
    }

    pub fn storage(&self) -> Box<dyn Storage> {
        Box::new(self.storage.clone())
    }

    /// Readies it for the writes of a store that has been accepted. A volume changes nothing by itself before,
    /// and must open with each of the store's recovery keys.
    #[cfg_attr(not(feature = "volume"), allow(unused_variables))]
    pub fn move_in<'a>(&self, recovery: impl IntoIterator<Item = &'a Recipient>) -> Result<()> {
        #[cfg(feature = "volume")]
        if let Some(volume) = &self.volume {
            recovery.into_iter().try_for_each(|holder| volume.add_recipient(holder))?;
            volume.set_splaying(true)?;
        }
        Ok(())
    }
}
