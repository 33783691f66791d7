//! Starts the enclave and the native server, each as its operator would.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use sealstone_testkit::resp::Client;
use sealstone_testkit::services::{
    Pki, Process, TlsStream, connect_tls, emulate_sgx, enclave_file, program,
};

/// What the enclave gives its store of a heap of 256 MiB.
const NATIVE_MEMORY: &str = "--trusted-memory 96MiB --cache 288MiB";

#[derive(Clone, Copy)]
pub enum Runner {
    Embedded,
    /// It also counts copies, and so is too slow to be timed.
    Counting,
    Stock,
}

pub struct Server {
    pub folder: PathBuf,
    address: String,
    /// The file that vouches for its certificate.
    authority: &'static str,
    store: &'static str,
    _process: Process,
}

impl Server {
    pub fn native(pki: &Pki) -> Self {
        succeed(&mut sealstone(pki.folder(), "keygen key"));
        let words = format!(
            "serve native --key-file key {NATIVE_MEMORY} --listen 127.0.0.1:0 --tls-cert server.pem \
             --tls-key server.key --client-ca ca.pem"
        );
        Self::start(pki, &mut sealstone(pki.folder(), &words), "ca.pem", "native")
    }

    /// `request` is what its owner then sends it.
    pub fn enclave(pki: &Pki, runner: Runner, request: &str) -> Self {
        let mut host =
            sealstone(pki.folder(), "host enclave --listen 127.0.0.1:0 --aesm-socket aesm.socket");
        emulate_sgx(&mut host, pki.folder());
        match runner {
            Runner::Embedded => host.arg("--image"),
            Runner::Counting => host.env("SEALSTONE_SIM_COUNT_COPIES", "true").arg("--image"),
            Runner::Stock => host.arg("--").arg(program("ftxsgx-runner").get_program()),
        };
        let server =
            Self::start(pki, host.arg(enclave_file("benchmark.sgxs")), "pin.pem", "enclave");

        let measurement = fs::read_to_string(enclave_file("benchmark.measurement")).unwrap();
        let words = format!(
            "attest {} --measurement {measurement} --collateral collateral.json --test-root root.der \
             --pin pin.pem {request}",
            server.address
        );
        let mut attest = sealstone(pki.folder(), &words);
        attest.arg("--owner-cert").arg(enclave_file("owner.pem"));
        succeed(attest.arg("--owner-key").arg(enclave_file("owner.key")));
        server
    }

    fn start(
        pki: &Pki,
        command: &mut Command,
        authority: &'static str,
        store: &'static str,
    ) -> Self {
        let (_process, address) = Process::until_it_says(command, pki.folder(), "listening on ");
        Self { folder: pki.folder().into(), address, authority, store, _process }
    }

    /// A connection whose handshake is done.
    pub fn connect(&self) -> TlsStream {
        let [authority, certificate, key] = [self.authority, "client.pem", "client.key"]
            .map(|name| fs::read(self.folder.join(name)).unwrap());
        let mut stream = connect_tls(&self.address, &authority, [&certificate, &key]);
        Client::over(&mut stream).expect("PING => +PONG");
        stream
    }

    pub fn heartbeat(&self) -> String {
        Client::over(self.connect()).call("SEALSTONE.HEARTBEAT")
    }

    /// Otherwise the disk would be measured, for whichever server has been idle for longer.
    pub fn warm_page_cache(&self) {
        for file in fs::read_dir(self.folder.join(self.store)).unwrap().flatten() {
            // The admin socket cannot be opened.
            if let Ok(mut file) = fs::File::open(file.path()) {
                let mut buffer = vec![0; 1 << 20];
                while file.read(&mut buffer).unwrap() > 0 {}
            }
        }
    }

    /// Returns when its compactions have ended, so that they take no time from the other server.
    pub fn wait_until_idle(&self) {
        let sizes = || {
            let files = fs::read_dir(self.folder.join(self.store)).unwrap().flatten();
            Vec::from_iter(
                files.filter_map(|file| Some((file.file_name(), file.metadata().ok()?.len()))),
            )
        };
        loop {
            let before = sizes();
            thread::sleep(Duration::from_millis(500));
            if sizes() == before {
                return;
            }
        }
    }
}

fn sealstone(folder: &Path, words: &str) -> Command {
    let mut command = program("sealstone");
    command.current_dir(folder).args(words.split_whitespace());
    command
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
