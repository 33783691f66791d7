//! The arguments of `host`.

use std::path::PathBuf;

use clap::Args;
use sealstone::DirectoryStorage;
use sealstone_link::Services;

use super::clients::ClientOptions;
use super::nitro::NitroOptions;
use super::sgx::SgxOptions;
use crate::failure::Failure;

#[derive(Args)]
pub struct Options {
    /// Where the enclave's files go; it can reach no others
    dir: PathBuf,
    #[command(flatten)]
    clients: ClientOptions,
    #[command(flatten)]
    sgx: SgxOptions,
    #[command(flatten)]
    nitro: NitroOptions,
}

pub fn run(options: Options) -> Result<(), Failure> {
    let clients = options.clients.bind()?;
    let storage = DirectoryStorage::create(&options.dir)?.refusing_links();
    match &options.nitro.link {
        Some(link) => options.nitro.serve(link, storage, clients),
        None => {
            let host = options.sgx.start_host(Services::new(storage))?;
            options.sgx.run_enclave(&host, clients)
        }
    }
}
