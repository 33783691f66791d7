//! Starts an SGX enclave, in this process or under a runner, and serves it until it ends.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use clap::Args;
use sealstone::{DirectoryStorage, Storage};
use sealstone_link::{ClientRoute, Host, Services};
use sealstone_server::monitoring::Summary;
use sealstone_sgx::Aesm;

use super::clients::Clients;
use super::embedded_runner;
use super::relay::connect_to_port;
use crate::daemon::{monitoring, sockets};
use crate::failure::{Code, Failure};
use crate::output::note;

/// The enclave reports every second.
const MAX_REPORT_AGE: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(next_help_heading = "For an SGX enclave")]
pub struct SgxOptions {
    /// The socket of Intel's quoting service
    #[arg(long, value_name = "PATH", default_value = Aesm::SOCKET, conflicts_with = "link")]
    aesm_socket: PathBuf,
    /// Run this image in this process, which is much faster than a runner; its signature is beside it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["link", "runner", "allow", "share_aws_credentials"])]
    image: Option<PathBuf>,
    /// Where the backups go that its owner asks for, each into a directory of its own
    #[arg(long, value_name = "DIR", conflicts_with = "link")]
    backup_dir: Option<PathBuf>,
    /// Serve its /metrics, /health and /writer on HOST:PORT, in plain HTTP and to anyone
    #[arg(long, value_name = "ADDRESS", conflicts_with = "link")]
    metrics: Option<String>,
    /// The command that runs the enclave, such as: -- ftxsgx-runner sealstone.sgxs
    #[arg(
        last = true,
        value_name = "RUNNER",
        required_unless_present_any = ["link", "image"],
        conflicts_with = "link"
    )]
    runner: Vec<OsString>,
}

impl SgxOptions {
    pub fn start_host(&self, services: Services) -> Result<Host, Failure> {
        let mut services = services.quoter(Aesm::new(&self.aesm_socket)).allow_all();
        if self.image.is_some() {
            services = services.rings();
        }
        if let Some(parent) = self.backup_dir.clone() {
            std::fs::create_dir_all(&parent).map_err(|cause| {
                Failure::bad_input(format!("cannot use {parent:?} for backups: {cause}"))
            })?;
            services = services.backups(move |name| {
                let storage =
                    DirectoryStorage::create(parent.join(name)).map_err(io::Error::other)?;
                Ok(Box::new(storage.refusing_links()) as Box<dyn Storage>)
            });
        }
        let host = Host::start_with(services)
            .map_err(|cause| Failure::io("open the enclave's link", &cause))?;

        if let Some(address) = &self.metrics {
            let host = host.clone();
            monitoring::serve(sockets::bind(address)?, move |_| latest_summary(&host))?;
        }
        Ok(host)
    }

    pub fn run_enclave(&self, host: &Host, clients: Clients) -> Result<(), Failure> {
        if let Some(image) = &self.image {
            serve_clients(host, clients, std::process::id())?;
            return embedded_runner::run(image, host);
        }

        let mut runner = start_runner(&self.runner, host)?;
        serve_clients(host, clients, runner.id())?;
        // Fortanix's runner spins once its standard input has ended, and waiting would close that.
        let _input = runner.stdin.take();
        let status = runner.wait().map_err(|cause| Failure::io("wait for the enclave", &cause))?;
        if !status.success() {
            return Err(Failure::new(Code::Other, format!("the enclave has ended ({status})")));
        }
        Ok(())
    }
}

/// Without a recent report, the enclave counts as unavailable. It may be starting, hung, or of version 0.1.
fn latest_summary(host: &Host) -> Summary {
    let report = host.report(MAX_REPORT_AGE);
    report.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_else(|| Summary {
        failure: Some("Unavailable".into()),
        is_writer: false,
        metrics: "# TYPE sealstone_healthy gauge\nsealstone_healthy 0\n".into(),
    })
}

/// Starts a thread that waits until the enclave is ready, and then passes its clients on.
fn serve_clients(host: &Host, clients: Clients, process: u32) -> Result<(), Failure> {
    let host = host.clone();
    sockets::spawn(move || {
        let route = host.client_route();
        note(&format!("the enclave runs in process {process}, listening on {}", clients.address));
        match route {
            ClientRoute::Link(multiplexer) => end_without_clients(clients.multiplex(multiplexer)),
            ClientRoute::Port(port) => clients.relay_all(move || connect_to_port(port)),
        }
    })
}

/// Ends the process once the clients' link has failed. Otherwise the enclave would hold its store and report itself
/// healthy while it serves nobody. The pause lets the main thread report first, if the enclave itself has ended.
fn end_without_clients(outcome: io::Result<()>) {
    std::thread::sleep(Duration::from_secs(2));
    if let Err(cause) = outcome {
        note(&format!("the enclave takes no more clients: {cause}"));
    }
    std::process::exit(Code::Other as i32);
}

/// The enclave gets the host's address as its last argument, and the host's token on standard input.
fn start_runner(words: &[OsString], host: &Host) -> Result<Child, Failure> {
    let program = &words[0];
    let mut command = Command::new(program);
    command.args(&words[1..]).arg(host.address().to_string()).stdin(Stdio::piped());
    let mut runner = command.spawn().map_err(|cause| {
        Failure::bad_input(format!("cannot start {program:?}: {cause}; is it installed?"))
    })?;
    if let Some(stdin) = &mut runner.stdin {
        // This fails if the runner has ended already, and then its exit status says more.
        let _ = stdin.write_all(host.token().as_bytes());
    }
    Ok(runner)
}
