//! The options that send a store's compactions to `sealstone compactor`.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use sealstone::{Builder, ConnectionOptions, RemoteCompactor};

use super::options::StoreOptions;
use super::urls;
use crate::failure::Failure;
use crate::input::read_file;

#[derive(Args)]
#[command(next_help_heading = "Offloading compaction")]
pub struct Offloading {
    /// Send merges to `sealstone compactor` at HOST:PORT
    #[arg(long, value_name = "ADDRESS", requires_all = ["courier", "compactor_ca", "compactor_cert", "compactor_key"])]
    compactor: Option<String>,
    /// The transit key under which it gets its data keys, and never the store's: vault://MOUNT/NAME
    #[arg(long, value_name = "URL", requires = "compactor")]
    courier: Option<String>,
    /// The authority of its certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "compactor")]
    compactor_ca: Option<PathBuf>,
    /// The certificate to show it, in PEM
    #[arg(long, value_name = "FILE", requires = "compactor")]
    compactor_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "compactor")]
    compactor_key: Option<PathBuf>,
    /// Merge here after all if it makes no progress for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration)]
    compactor_timeout: Duration,
}

impl Offloading {
    pub fn is_on(&self) -> bool {
        self.compactor.is_some()
    }

    /// Adds the remote compactor to `builder`, if one is named.
    pub fn apply(&self, store: &StoreOptions, builder: Builder) -> Result<Builder, Failure> {
        let Self {
            compactor: Some(address),
            courier: Some(courier),
            compactor_ca: Some(authority),
            compactor_cert: Some(chain),
            compactor_key: Some(key),
            ..
        } = self
        else {
            return Ok(builder);
        };

        let store_key_url = store.key_url.clone().or(env::var("SEALSTONE_KEY_URL").ok());
        if store_key_url.as_ref() == Some(courier) {
            return Err(Failure::bad_input(
                "with the store's own key a worker could open it; give --courier another",
            ));
        }

        let connection = ConnectionOptions::new()
            .trust(read_file(authority)?)?
            .identity(read_file(chain)?, read_file(key)?)?
            .timeout(self.compactor_timeout);
        let compactor = RemoteCompactor::new(address, &connection)?;
        Ok(builder.compactor(compactor, urls::courier(courier)?))
    }
}
