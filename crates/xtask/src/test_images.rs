//! Builds the SGX images that tests and benchmarks run, signed with throwaway keys.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::api::{RELEASE, extract_release};
use crate::fortanix::{native_libraries, runner, tool};
use crate::image::{EnclaveImage, Layout, NotaryImage, Signing, build_host, convert};
use crate::programs::{cargo_with_servers, redis};
use crate::sgx::sgx_cargo;
use crate::shell::{folder_of, install_once, output, run};

/// The Ed25519 public key whose secret is all zeros.
const NOTARY_OWNER: &str = "3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29";

/// As the last release's own xtask has it.
const RELEASED_THREADS: u32 = 74;

/// The folder of the keys and the images.
struct Images(PathBuf);

/// `cargo`, set up for the tests that need an image.
pub fn cargo_with_test_images(arguments: &str) -> Result<Command> {
    let images = Images::new()?;
    images.build_released()?;
    images.enclave("sealstone", 64).build()?;

    let output = images.0.join("notary.sgxs");
    NotaryImage { owner: NOTARY_OWNER.into(), signing: images.signing(), output }.build()?;

    // Two layouts of one program have two measurements.
    images.build_example("probe", "probe-0", Layout { heap_mib: 8, threads: 2 })?;
    images.build_example("probe", "probe-1", Layout { heap_mib: 64, threads: 8 })?;
    images.cargo(arguments)
}

/// `cargo`, set up for the benchmarks that need an image.
pub fn cargo_with_benchmark_images(arguments: &str) -> Result<Command> {
    let images = Images::new()?;
    images.enclave("benchmark", 256).build()?;
    let sealing =
        images.build_example("sealing", "sealing", Layout { heap_mib: 128, threads: 16 })?;
    images.signing().sign(&sealing)?;
    images.build_example("probe", "probe-1", Layout { heap_mib: 64, threads: 8 })?;
    images.cargo(arguments)
}

impl Images {
    fn new() -> Result<Self> {
        install_once("enclave-test", make_keys).map(Self)
    }

    /// What it runs finds the images, the runners, the command with Fortanix's runner in it, the servers and Redis.
    fn cargo(&self, arguments: &str) -> Result<Command> {
        let programs = [runner()?, tool("ftxsgx-runner")?, build_host()?];
        let folders = programs.iter().map(|program| folder_of(program));
        let mut command = cargo_with_servers(arguments, folders.chain([redis()?]))?;
        command.env("SEALSTONE_ENCLAVES", &self.0);
        Ok(command)
    }

    fn signing(&self) -> Signing {
        Signing { signing_key: self.0.join("signing.key"), ..Signing::default() }
    }

    fn enclave(&self, name: &str, heap_mib: u64) -> EnclaveImage {
        EnclaveImage {
            owner: self.0.join("owner.pem"),
            signing: self.signing(),
            signer: None,
            heap_mib,
            output: self.0.join(name).with_extension("sgxs"),
        }
    }

    fn build_released(&self) -> Result<()> {
        let marker = self.0.join(RELEASE);
        if marker.exists() {
            return Ok(());
        }
        let checkout = install_once(&format!("release-{RELEASE}"), extract_release)?;
        self.enclave("released", 64).build_from(&checkout, RELEASED_THREADS)?;
        Ok(fs::write(marker, "")?)
    }

    fn build_example(&self, example: &str, name: &str, layout: Layout) -> Result<PathBuf> {
        run(sgx_cargo("build --release --package sealstone-enclave")?.args(["--example", example]))?;
        let image = self.0.join(name).with_extension("sgxs");
        convert(&format!("examples/{example}"), layout, &image)?;
        Ok(image)
    }
}

fn make_keys(folder: &Path) -> Result<()> {
    const MAKE_OWNER: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -subj /CN=owner -keyout owner.key -out owner.pem";
    const MAKE_SIGNING_KEY: &str = "genrsa -3 -out signing.key 3072";

    fs::create_dir_all(folder)?;
    let openssl = native_libraries()?.join("bin/openssl");
    for arguments in [MAKE_OWNER, MAKE_SIGNING_KEY] {
        output(Command::new(&openssl).current_dir(folder).args(arguments.split_whitespace()))?;
    }
    Ok(())
}
