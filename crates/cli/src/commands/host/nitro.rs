//! Serves a Nitro enclave, which `nitro-cli` starts and which connects to this process.

use clap::Args;
use sealstone::{Aws, DirectoryStorage};
use sealstone_link::{Host, Listener, LocalAddress, Services};

use super::clients::Clients;
use super::relay::HANDSHAKE_TIMEOUT;
use crate::daemon::signals::ShutdownSignals;
use crate::daemon::sockets::{self, SocketFile};
use crate::failure::Failure;
use crate::output::note;

#[derive(Args)]
#[command(next_help_heading = "For a Nitro enclave")]
pub struct NitroOptions {
    /// Where the enclave connects: vsock:PORT, vsock:CID:PORT for just one enclave, or unix:PATH
    #[arg(long, value_name = "ADDRESS")]
    pub link: Option<LocalAddress>,
    /// A service that the enclave may reach, as HOST:PORT; it can be repeated
    #[arg(long, value_name = "ADDRESS", conflicts_with = "runner", value_parser = parse_destination)]
    allow: Vec<Destination>,
    /// Give the enclave the credentials that the AWS_* variables lead to here
    #[arg(long, conflicts_with = "runner")]
    share_aws_credentials: bool,
}

#[derive(Clone)]
struct Destination {
    host: String,
    port: u16,
}

impl NitroOptions {
    /// Serves one enclave after another, until a signal ends it.
    pub fn serve(
        &self,
        link: &LocalAddress,
        storage: DirectoryStorage,
        clients: Clients,
    ) -> Result<(), Failure> {
        let (listener, _socket_file) = bind(link)?;
        let host = Host::listen(listener, self.services(storage)?)
            .map_err(|cause| Failure::io("open the enclave's link", &cause))?;

        let mut signals = ShutdownSignals::catch()?;
        note(&format!("serving enclaves on {link}, listening on {}", clients.address));
        sockets::spawn(move || clients.relay_all(move || host.connect_client(HANDSHAKE_TIMEOUT)))?;
        signals.wait();
        Ok(())
    }

    fn services(&self, storage: DirectoryStorage) -> Result<Services, Failure> {
        let mut services = Services::new(storage);
        for Destination { host, port } in &self.allow {
            services = services.allow(host, *port);
        }
        if self.share_aws_credentials {
            let aws = Aws::from_env()?;
            // An enclave's own messages are not shown, so a mistake should come out here.
            aws.credentials()?;
            services = services.aws_credentials(move || Ok(aws.credentials()?.to_json()));
        }
        Ok(services)
    }
}

fn bind(link: &LocalAddress) -> Result<(Listener, Option<SocketFile>), Failure> {
    match link {
        LocalAddress::Vsock { peer, port } => {
            let listener = Listener::vsock(*peer, *port).map_err(|cause| {
                Failure::bad_input(format!(
                    "cannot listen on {link}: {cause}; check that the port is free, and that this \
                     instance has Nitro Enclaves enabled"
                ))
            })?;
            Ok((listener, None))
        }
        LocalAddress::Unix(path) => {
            let (listener, file) = sockets::bind_unix(path, sockets::PRIVATE)?;
            Ok((Listener::unix(listener), Some(file)))
        }
    }
}

fn parse_destination(text: &str) -> Result<Destination, &'static str> {
    let advice = "write it as HOST:PORT, such as kms.eu-west-1.amazonaws.com:443";
    let (host, port) = text.trim().rsplit_once(':').ok_or(advice)?;
    let host = host.trim_matches(['[', ']']);
    if host.is_empty() || host.contains(['/', '*']) {
        return Err(advice);
    }
    Ok(Destination { host: host.into(), port: port.parse().map_err(|_| advice)? })
}
