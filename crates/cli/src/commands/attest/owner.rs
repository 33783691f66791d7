//! The options of an enclave's owner, and the provisioning request that they make.

use std::path::{Path, PathBuf};

use clap::Args;
use sealstone_server::provision::{Clock, OldAnchor, Provision, Settings};
use zeroize::Zeroizing;

use crate::failure::Failure;
use crate::input::{read_file, read_key, read_password};
use crate::open::{StoreOptions, anchors};

#[derive(Args)]
#[command(
    next_help_heading = "As an enclave's owner (also --anchor, --trusted-clock, and --expect with the latest heartbeat)"
)]
pub struct Owner {
    /// The certificate that the enclave was built with
    #[arg(long, value_name = "FILE", requires = "owner_key")]
    owner_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "owner_cert")]
    owner_key: Option<PathBuf>,
    /// The id of the store that is meant, unless --expect, --anchor or the file of --pin tells
    #[arg(long, value_name = "ID", value_parser = parse_store_id)]
    pub store: Option<[u8; 16]>,
    /// Create the store if the directory is empty; give the settings and --recovery-key-file too
    #[arg(long, requires_all = ["clients", "recovery_key_file"])]
    create: bool,
    /// Demand of clients a certificate from this authority; this or the next replaces all settings
    #[arg(long, value_name = "FILE", group = "clients")]
    client_ca: Option<PathBuf>,
    /// Demand of clients the password in this file
    #[arg(long, value_name = "FILE", group = "clients")]
    client_password_file: Option<PathBuf>,
    /// A name for the enclave's certificate, beside the host in ADDRESS; it can be repeated
    #[arg(long, value_name = "HOST", requires = "clients")]
    name: Vec<String>,
    /// Let the store give proofs; this is one of the settings
    #[arg(long, requires = "clients")]
    proofs: bool,
    /// Let keys expire by the host's clock, which the host can stop or set ahead; this is one of the settings
    #[arg(long, requires = "clients")]
    accept_host_clock: bool,
    /// Set the store's time back to that of its clock, after that was ahead; give the settings too
    #[arg(long, requires = "clients")]
    reset_time: bool,
    /// A key from keygen that opens the store natively, on another CPU, or in other code
    #[arg(long, value_name = "FILE")]
    recovery_key_file: Option<PathBuf>,
    /// Remove that key, and put this one in its place; give new settings too, and pin again
    #[arg(long, value_name = "FILE", requires_all = ["clients", "recovery_key_file"])]
    new_recovery_key_file: Option<PathBuf>,
    /// Remove all other recovery keys; give new settings too, and pin again
    #[arg(long, requires_all = ["clients", "recovery_key_file"])]
    drop_recovery: bool,
    /// Trust the files as they are, as after a restore; give the settings and the recovery key too
    #[arg(long)]
    accept_rollback: bool,
    /// Leave this anchor and retire it, so that no other copy restarts under it
    #[arg(long, value_name = "URL", requires = "clients")]
    retire_anchor: Option<String>,
    /// Leave the old anchor without asking or changing it, as when trying a backup beside the live store
    #[arg(long, requires = "clients", conflicts_with = "retire_anchor")]
    keep_old_anchor: bool,
    /// Give all data new keys; after a rise in the security version, this implies --drop-recovery
    #[arg(long)]
    reencrypt: bool,
}

/// The owner's certificate and its private key, in PEM.
pub struct Identity {
    pub certificate: Zeroizing<Vec<u8>>,
    pub key: Zeroizing<Vec<u8>>,
}

impl Owner {
    pub fn identity(&self) -> Result<Option<Identity>, Failure> {
        let (Some(certificate), Some(key)) = (&self.owner_cert, &self.owner_key) else {
            return Ok(None);
        };
        Ok(Some(Identity { certificate: read_file(certificate)?, key: read_file(key)? }))
    }

    pub fn asks_for_new_certificate(&self) -> bool {
        self.new_recovery_key_file.is_some()
            || self.drop_recovery
            || self.accept_rollback
            || self.keep_old_anchor
    }

    /// Returns `None` if no option asks for provisioning.
    pub fn request(
        &self,
        store: &StoreOptions,
        address: &str,
    ) -> Result<Option<Provision>, Failure> {
        let has_settings = self.client_ca.is_some() || self.client_password_file.is_some();
        if store.anchor.is_some() && !has_settings {
            return Err(Failure::bad_input(
                "--anchor is part of the settings; pass --client-ca or --client-password-file too",
            ));
        }

        let clock = self.clock(store)?;
        if clock.is_some() && !has_settings {
            return Err(Failure::bad_input(
                "--trusted-clock is part of the settings; pass --client-ca or --client-password-file too",
            ));
        }

        let asks_for_provisioning = has_settings
            || self.store.is_some()
            || store.expect.is_some()
            || self.recovery_key_file.is_some()
            || self.accept_rollback
            || self.reencrypt;

        let request = Provision {
            settings: has_settings.then(|| self.settings(store, address, clock)).transpose()?,
            create: self.create,
            heartbeat: store.expect.as_ref().map(ToString::to_string),
            recovery_key: self.recovery_key_file.as_deref().map(read_key_bytes).transpose()?,
            new_recovery_key: self
                .new_recovery_key_file
                .as_deref()
                .map(read_key_bytes)
                .transpose()?,
            drop_recovery: self.drop_recovery,
            accept_rollback: self.accept_rollback,
            reencrypt: self.reencrypt,
            store: self.store,
            old_anchor: match &self.retire_anchor {
                Some(url) => Some(OldAnchor::Retire(anchors::settings(url)?)),
                None => self.keep_old_anchor.then_some(OldAnchor::Keep),
            },
            round: None,
            reset_time: self.reset_time,
        };
        Ok(asks_for_provisioning.then_some(request))
    }

    fn clock(&self, store: &StoreOptions) -> Result<Option<Clock>, Failure> {
        match (store.clock.settings(store.anchor.as_deref())?, self.accept_host_clock) {
            (Some(_), true) => {
                Err(Failure::bad_input("pass either --trusted-clock or --accept-host-clock"))
            }
            (trusted, accepts_host) => Ok(trusted.or(accepts_host.then_some(Clock::Host))),
        }
    }

    fn settings(
        &self,
        store: &StoreOptions,
        address: &str,
        clock: Option<Clock>,
    ) -> Result<Settings, Failure> {
        let host = address.rsplit_once(':').map_or(address, |(host, _port)| host);
        let mut names = vec![host.trim_matches(['[', ']']).to_owned()];
        names.extend_from_slice(&self.name);

        let authority = self.client_ca.as_deref().map(read_file).transpose()?;
        Ok(Settings {
            names,
            client_authority: authority.map(|pem| String::from_utf8_lossy(&pem).into()),
            password: self.client_password_file.as_deref().map(read_password).transpose()?,
            anchor: store.anchor.as_deref().map(anchors::settings).transpose()?,
            proofs: self.proofs,
            clock,
        })
    }
}

fn read_key_bytes(path: &Path) -> Result<Zeroizing<[u8; 32]>, Failure> {
    Ok(Zeroizing::new(*read_key(path)?.expose()))
}

fn parse_store_id(text: &str) -> Result<[u8; 16], &'static str> {
    hex::FromHex::from_hex(text.trim())
        .map_err(|_| "write its 32 hexadecimal digits, which are a heartbeat's second field")
}
