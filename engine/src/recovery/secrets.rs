//! Fetches the secrets of erasable keyspaces, and decides what becomes of those that stay locked.

use std::collections::{BTreeMap, BTreeSet};

use sealstone_platform::Result;

use super::trust_options::TrustOptions;
use crate::keys::SecretState;
use crate::manifest::{LoadedManifest, ManifestState};
use crate::storage::Files;
use crate::types::keyspace::KeyspaceId;

/// Unseals the files of each keyspace whose secret the source has. The others stay locked, which is no
/// error. A secret that `earlier` has fetched is not asked for again.
pub(crate) fn unlock_keyspaces(
    files: &Files,
    manifest: &mut LoadedManifest,
    trust: &TrustOptions,
    earlier: Option<&ManifestState>,
) -> Result<()> {
    let Some(client) = &trust.secrets else { return Ok(()) };
    let LoadedManifest { state, fingerprint, .. } = manifest;

    let earlier_keyspaces = earlier.iter().flat_map(|state| state.keyspaces.values());
    let earlier_secrets = earlier_keyspaces.filter_map(|meta| meta.secret.as_ref());
    let known: BTreeMap<_, _> =
        earlier_secrets.filter_map(|secret| Some((secret.reference.id, secret.key()?))).collect();
    let mut wanted = Vec::new();
    for secret in state.secrets_mut().filter(|secret| !secret.has_no_data()) {
        match known.get(&secret.reference.id) {
            Some(key) => secret.state = SecretState::Fetched((*key).clone()),
            None => wanted.push(secret),
        }
    }
    client.fetch(wanted.into_iter())?;

    let unsealed = state.unseal_files(fingerprint.header.format);
    unsealed.map_err(|fault| files.label(fingerprint.name()).malformed(fault))
}

/// For a writable open, which drops the WALs. `unreadable` are the locked keyspaces that those write to.
///
/// If such a keyspace's secret came back, it would lack these commits. So it is given up for good if the
/// secret has been destroyed, and otherwise the open fails.
pub(super) fn give_up_unreadable(
    state: &mut ManifestState,
    unreadable: &BTreeSet<KeyspaceId>,
) -> Result<()> {
    for id in unreadable {
        let meta = &state.keyspaces[id];
        if let Err(cause) = meta.check_unlocked()
            && !meta.secret.as_ref().is_some_and(|secret| secret.is_gone())
        {
            let message = format!(
                "the store was not closed, and its last commits cannot be recovered without a \
                 keyspace's secret: {cause}. If that source is lost, open the store read-only or \
                 salvage it"
            );
            return Err(cause.leading_to(cause.kind(), message));
        }
        state.give_up_keyspace(*id);
    }
    Ok(())
}
