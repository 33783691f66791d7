//! The options that go with a server's URL: its password, its TLS settings and the timeout.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use rustls::{ClientConfig, RootCertStore};
use sealstone_cloud::tls::{authorities, certificates, private_key, provider};
use zeroize::Zeroizing;

use super::url::{Endpoint, ServerUrl};
use crate::failure::Failure;
use crate::input::{parse_ttl, read_file, read_password};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Options for a server's URL")]
pub struct ConnectOptions {
    /// The file that holds the password for the server, which keeps it out of the URL
    #[arg(long, value_name = "FILE")]
    server_password_file: Option<PathBuf>,
    /// The authority that vouches for the server's certificate, in PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    server_ca: Option<PathBuf>,
    /// The certificate to show to the server, in PEM
    #[arg(long, value_name = "FILE", requires = "client_key")]
    client_cert: Option<PathBuf>,
    /// The private key of that certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,
    /// How long the server may stay silent [default: 60s for import, otherwise a year]
    #[arg(long, value_name = "TIME", value_parser = parse_ttl)]
    server_timeout: Option<Duration>,
}

impl ConnectOptions {
    /// For a command that was given no URL, and must not ignore these options.
    pub fn refuse_any(&self) -> Result<(), Failure> {
        if *self == Self::default() {
            return Ok(());
        }
        Err(Failure::bad_input(
            "--server-password-file, --server-ca, --client-cert, --client-key and --server-timeout \
             are for a server's URL; leave them out",
        ))
    }

    /// For a request that keeps the server silent until its work is done, which can take days.
    pub fn patient_by_default(self) -> Self {
        Self { server_timeout: self.server_timeout.or(Some(YEAR)), ..self }
    }

    pub(super) fn check_against(&self, url: &ServerUrl) -> Result<(), Failure> {
        let has_tls_files = self.server_ca.is_some() || self.client_cert.is_some();
        if has_tls_files && !matches!(url.endpoint, Endpoint::Tls(_)) {
            return Err(Failure::bad_input(
                "--server-ca and --client-cert are for TLS; begin the URL with rediss://",
            ));
        }
        Ok(())
    }

    pub(super) fn timeout(&self) -> Duration {
        self.server_timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(super) fn password(&self, url: &ServerUrl) -> Result<Option<Zeroizing<Vec<u8>>>, Failure> {
        match (&self.server_password_file, &url.password) {
            (Some(_), Some(_)) => Err(Failure::bad_input(
                "both the URL and --server-password-file give a password; leave one out",
            )),
            (Some(path), None) => Ok(Some(Zeroizing::new(read_password(path)?.as_bytes().into()))),
            (None, None) if url.user.is_some() => Err(Failure::bad_input(
                "the URL has a user but no password; pass --server-password-file, or write \
                 USER:PASSWORD@ or :PASSWORD@ before the host",
            )),
            (None, password) => Ok(password.clone()),
        }
    }

    pub(super) fn tls_config(&self) -> Result<ClientConfig, Failure> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has suites for TLS 1.2 and 1.3")
            .with_root_certificates(self.roots()?);

        let (Some(chain), Some(key)) = (&self.client_cert, &self.client_key) else {
            return Ok(builder.with_no_client_auth());
        };
        let chain = certificates("--client-cert", &read_file(chain)?)?;
        let key = private_key("--client-key", &read_file(key)?)?;
        builder.with_client_auth_cert(chain, key).map_err(|cause| {
            Failure::bad_input(format!("--client-cert or --client-key is unusable: {cause}"))
        })
    }

    fn roots(&self) -> Result<RootCertStore, Failure> {
        if let Some(path) = &self.server_ca {
            return Ok(authorities("--server-ca", &read_file(path)?)?);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Ok(roots)
    }
}
