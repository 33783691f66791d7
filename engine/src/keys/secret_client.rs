//! Makes, fetches and destroys the secrets of erasable keyspaces in a [`SecretSource`].

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_crypto::SecretKey;
use sealstone_platform::{Error, ErrorKind, Result, SecretSource, StoreId};

use super::data_key_client::DataKeyClient;
use super::external_key::ExternalKey;
use super::keyspace_secret::{KeyspaceSecret, SecretState};

#[derive(Clone)]
pub(crate) struct SecretClient(pub Arc<dyn SecretSource>);

impl SecretClient {
    /// Makes a new secret. `sibling` is another of the store's from this source, whose probe it then shares.
    pub fn create(
        &self,
        store: StoreId,
        sibling: Option<&KeyspaceSecret>,
    ) -> Result<KeyspaceSecret> {
        let (store, probe) = match sibling {
            Some(sibling) => (sibling.store, sibling.probe),
            None => (store, self.issue(store)?.0),
        };
        let (reference, key) = self.issue(store)?;
        Ok(KeyspaceSecret { store, reference, probe, state: SecretState::Fetched(key) })
    }

    /// Asks the source for each of `secrets`, and sets its state to what that shows.
    pub fn fetch<'a>(&self, secrets: impl Iterator<Item = &'a mut KeyspaceSecret>) -> Result<()> {
        let mut by_probe = BTreeMap::<_, Vec<_>>::new();
        for secret in secrets {
            by_probe.entry(secret.probe.id).or_default().push(secret);
        }
        for group in by_probe.into_values() {
            let mut wanted = vec![group[0].probe];
            wanted.extend(group.iter().map(|secret| secret.reference));
            let client = DataKeyClient::new(self.0.clone(), group[0].store);
            let mut keys = client.fetch_unchecked(&wanted)?.into_iter();

            let has_probe = keys.next().flatten().is_some_and(|key| wanted[0].matches(&key));
            for (secret, key) in group.into_iter().zip(keys) {
                secret.state = match key {
                    Some(key) if secret.reference.matches(&key) => SecretState::Fetched(key),
                    None if has_probe => SecretState::Destroyed,
                    // A wrong value may yet be mended, so it must not pass for an erasure.
                    Some(_) | None => SecretState::WrongSource,
                };
            }
        }
        Ok(())
    }

    /// Destroys a secret, and then checks that it is gone. That also shows that the source is the right one.
    pub fn destroy(&self, secret: &KeyspaceSecret) -> Result<()> {
        self.0.retire(secret.store, &[secret.reference.id])?;

        let mut checked = secret.clone();
        self.fetch(std::iter::once(&mut checked))?;
        if checked.is_gone() {
            return Ok(());
        }
        checked.require_key()?;
        Err(self.source_error("still has the secret after destroying it"))
    }

    fn issue(&self, store: StoreId) -> Result<(ExternalKey, SecretKey)> {
        let issued = self.0.issue(store, 1)?.pop();
        let (id, key) = issued.ok_or_else(|| self.source_error("issued no key"))?;
        Ok((ExternalKey::of(id, &key), key))
    }

    fn source_error(&self, finding: &str) -> Error {
        let message = format!("{} {finding}; mend that source of secrets", self.0.location());
        Error::new(ErrorKind::Unavailable, message)
    }
}
