//! Validates the owner's request, and translates it into the state machine's `Request`.

use sealstone::{AnchorSettings, Heartbeat, Result};
use sealstone_crypto::SecretKey;
use sealstone_provisioning::{self as machine, Id};
use sealstone_server::provision::{Clock, OldAnchor, Provision, Settings};
use zeroize::Zeroizing;

use crate::certificate;
use crate::records::Record;
use crate::refusals::invalid;

/// The largest value that the annex takes, less room for the record's id.
const MAX_SETTINGS_BYTES: usize = 255 << 10;
const MAX_NAMES: usize = 1024;

pub type Request = machine::Request<AnchorSettings, Heartbeat>;

pub fn translate(request: &Provision) -> Result<Request> {
    if let Some(settings) = &request.settings {
        check(settings)?;
    }
    let has_clock = request.settings.as_ref().is_some_and(|settings| settings.clock.is_some());
    if request.reset_time && !has_clock {
        return Err(invalid("there is no clock to set the time by; give settings that name one"));
    }
    if request.new_recovery_key.is_some() && request.new_recovery_key == request.recovery_key {
        return Err(invalid("the new recovery key is the old one; make another with keygen"));
    }

    Ok(Request {
        store: request.store.map(Id::from_be_bytes),
        heartbeat: request.heartbeat.as_deref().map(str::parse).transpose()?,
        settings: request
            .settings
            .as_ref()
            .map(|settings| machine::Settings { anchor: settings.anchor.clone() }),
        create: request.create,
        has_recovery_key: request.recovery_key.is_some(),
        has_new_recovery_key: request.new_recovery_key.is_some(),
        drop_recovery: request.drop_recovery,
        accept_rollback: request.accept_rollback,
        reencrypt: request.reencrypt,
        old_anchor: match &request.old_anchor {
            None => machine::OldAnchor::Unmentioned,
            Some(OldAnchor::Keep) => machine::OldAnchor::Keep,
            Some(OldAnchor::Retire(anchor)) => machine::OldAnchor::Retire(anchor.clone()),
        },
    })
}

/// Without a clock, a store that has deadlines fails even to list its keys.
pub fn check_keeps_clock(request: &Provision, current: Option<&Record>) -> Result<()> {
    let has_clock = current.is_some_and(|record| record.settings.clock.is_some());
    if has_clock && request.settings.as_ref().is_some_and(|settings| settings.clock.is_none()) {
        return Err(invalid(
            "the store has a clock, and these settings would leave it without one; add \
             --trusted-clock or --accept-host-clock",
        ));
    }
    Ok(())
}

fn check(settings: &Settings) -> Result<()> {
    let json =
        Zeroizing::new(serde_json::to_vec(settings).expect("its maps have strings for keys"));
    if json.len() > MAX_SETTINGS_BYTES || settings.names.len() > MAX_NAMES {
        return Err(invalid(
            "the settings are over 255 KiB or 1,024 names; give only the certificates and names \
             that are needed",
        ));
    }

    // A trial certificate shows that the names and the client authority are usable.
    certificate::for_settings(&SecretKey::generate()?, settings)?;

    if let Some(Clock::Trusted { service, .. }) = &settings.clock {
        service.clock()?;
    }

    let admits_nobody = match &settings.password {
        Some(password) => password.is_empty(),
        None => settings.client_authority.is_none(),
    };
    if admits_nobody {
        return Err(invalid(
            "no client could connect; give their authority, or a password that is not empty",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_the_annex_or_the_heap_could_not_take_are_refused() {
        let settings = |names: usize, password_bytes: usize| Settings {
            names: vec!["a".into(); names],
            password: Some("p".repeat(password_bytes).into()),
            ..Settings::default()
        };
        check(&settings(MAX_NAMES, 200 << 10)).unwrap();
        for too_large in [settings(MAX_NAMES + 1, 1), settings(1, MAX_SETTINGS_BYTES)] {
            assert!(check(&too_large).unwrap_err().to_string().contains("are over"));
        }
    }
}
