use sealstone_platform::{Anchor, AnchorEntry, Result};

use super::{Place, Vault};

/// An [`Anchor`] in Vault, from [`Vault::anchor`]. Its token needs `create`, `read` and `update` on
/// `MOUNT/data/PATH`.
#[derive(Clone, Debug)]
pub struct VaultAnchor {
    pub(super) vault: Vault,
    pub(super) place: Place,
}

impl Anchor for VaultAnchor {
    fn location(&self) -> String {
        self.vault.location(&self.place)
    }

    fn read(&self) -> Result<Option<AnchorEntry>> {
        let found = self.vault.get(&self.place)?;
        Ok(found.map(|(version, value)| AnchorEntry::new(version, value.to_string())))
    }

    fn swap(&self, expected: Option<u64>, value: &str) -> Result<Option<u64>> {
        self.vault.put(&self.place, expected.unwrap_or(0), value)
    }
}
