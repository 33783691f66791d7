//! The `compactor` command, and the options that send a store's merges to it.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use sealstone::{Builder, CompactionWorker, CompactorServer, ConnectionOptions, RemoteCompactor};

use crate::arguments::Access;
use crate::failure::{Code, Failure};
use crate::input::read_file;
use crate::{note, sockets, urls};

#[derive(Args)]
pub struct Options {
    /// Where the store's files are
    dir: PathBuf,
    /// Listen on HOST:PORT
    #[arg(long, value_name = "ADDRESS")]
    listen: String,
    /// The worker's certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    tls_cert: PathBuf,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: PathBuf,
    /// Take jobs only from stores with a certificate from this authority
    #[arg(long, value_name = "FILE")]
    client_ca: PathBuf,
    /// The transit key under which jobs' data keys come: vault://MOUNT/NAME
    #[arg(long, value_name = "URL")]
    courier: String,
}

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

pub fn run(access: &Access, options: &Options) -> Result<(), Failure> {
    let server = CompactorServer::new(
        &read_file(&options.tls_cert)?,
        &read_file(&options.tls_key)?,
        &read_file(&options.client_ca)?,
    )?;
    let worker = CompactionWorker::new(
        access.places.storage(&options.dir, false)?,
        urls::courier(&options.courier)?,
    );
    let (listener, address) = sockets::bind(&options.listen)?;
    note(&format!("listening on {address}"));
    server.serve(&listener, &|job, progress| {
        worker.run(job, progress).inspect_err(|error| note(&error.to_string()))
    });
    Ok(())
}

impl Offloading {
    pub fn apply(&self, access: &Access, builder: Builder) -> Result<Builder, Failure> {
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
        if access.key_url.clone().or(std::env::var("SEALSTONE_KEY_URL").ok()).as_ref()
            == Some(courier)
        {
            return Err(Failure::new(
                Code::BadInput,
                "with the store's own key a worker could open it; give --courier another",
            ));
        }
        let connection = ConnectionOptions::new()
            .trust(read_file(authority)?)?
            .identity(read_file(chain)?, read_file(key)?)?;
        Ok(builder.compactor(
            RemoteCompactor::new(address, &connection.timeout(self.compactor_timeout))?,
            urls::courier(courier)?,
        ))
    }
}
