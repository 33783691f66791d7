//! Starts an SGX enclave, in this process or under a runner, and serves it until it ends.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use clap::Args;
use sealstone_link::{ClientRoute, Host, Services};
use sealstone_sgx::Aesm;

use super::clients::Clients;
use super::embedded_runner;
use super::relay::connect_to_port;
use crate::daemon::sockets;
use crate::failure::{Code, Failure};
use crate::output::note;

#[derive(Args)]
#[command(next_help_heading = "For an SGX enclave")]
pub struct SgxOptions {
    /// The socket of Intel's quoting service
    #[arg(long, value_name = "PATH", default_value = Aesm::SOCKET, conflicts_with = "link")]
    aesm_socket: PathBuf,
    /// Run this image in this process, which is much faster than a runner; its signature is beside it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["link", "runner", "allow", "share_aws_credentials"])]
    image: Option<PathBuf>,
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
        let services = services.quoter(Aesm::new(&self.aesm_socket)).allow_all();
        let services = if self.image.is_some() { services.rings() } else { services };
        Host::start_with(services).map_err(|cause| Failure::io("open the enclave's link", &cause))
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

/// Does that on another thread, from when the enclave is ready.
fn serve_clients(host: &Host, clients: Clients, process: u32) -> Result<(), Failure> {
    let host = host.clone();
    sockets::spawn(move || {
        let route = host.client_route();
        note(&format!("the enclave runs in process {process}, listening on {}", clients.address));
        match route {
            ClientRoute::Link(multiplexer) => clients.multiplex(multiplexer),
            ClientRoute::Port(port) => clients.relay_all(move || connect_to_port(port)),
        }
    })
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
