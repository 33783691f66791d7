//! Building and signing SGX images, and running the enclave's.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use sha2::{Digest, Sha256};

use crate::fortanix::{driver, tool};
use crate::sgx::{TARGET, build_folder, has_official_target, sgx_cargo};
use crate::shell::{cargo, output, repository, run};

/// Those of the server and of the store, and some to spare.
const ENCLAVE_THREADS: u32 = 24;
/// Where a signature (`SIGSTRUCT`) holds the RSA modulus, whose hash is the signer (`MRSIGNER`).
const MODULUS: Range<usize> = 128..512;

/// The resources that an image is built with. They are part of its measurement.
pub struct Layout {
    pub heap_mib: u64,
    pub threads: u32,
}

#[derive(Args)]
pub struct EnclaveImage {
    /// The owner's certificate in PEM, which becomes part of the measurement
    #[arg(long, value_name = "FILE")]
    pub owner: PathBuf,
    #[command(flatten)]
    pub signing: Signing,
    /// Seal to this MRSIGNER instead of the measurement, so that upgrades need no recovery key
    #[arg(long, value_name = "HEX")]
    pub signer: Option<String>,
    /// The heap; three eighths of it are the store's
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u64).range(64..=65536))]
    pub heap_mib: u64,
    /// Where the image goes; its signature and its measurement go beside it
    #[arg(long, value_name = "FILE", default_value = "target/sealstone.sgxs")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct NotaryImage {
    /// The owner's Ed25519 public key, which becomes part of the measurement
    #[arg(long, value_name = "HEX")]
    pub owner: String,
    #[command(flatten)]
    pub signing: Signing,
    /// Where the image goes; its signature and its measurement go beside it
    #[arg(long, value_name = "FILE", default_value = "target/notary.sgxs")]
    pub output: PathBuf,
}

#[derive(Args, Clone, Default)]
pub struct Signing {
    /// Sign with this RSA key: `openssl genrsa -3 3072`
    #[arg(long, value_name = "FILE")]
    pub signing_key: PathBuf,
    /// Sign as this security version; raise it with each fix
    #[arg(long, default_value_t = 0)]
    pub security_version: u16,
    /// Sign as this product
    #[arg(long, default_value_t = 0)]
    pub product: u16,
    /// Sign for debug mode, in which the host can read everything
    #[arg(long)]
    pub debug: bool,
}

#[derive(Args)]
pub struct RunOptions {
    /// Where the enclave's files go
    dir: PathBuf,
    /// Where its clients connect
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:6379")]
    listen: String,
    /// Run without SGX, which protects nothing, and put the test root and collateral in this folder
    #[arg(long, value_name = "FOLDER")]
    emulate: Option<PathBuf>,
    #[command(flatten)]
    image: EnclaveImage,
}

impl EnclaveImage {
    /// Returns lines with its measurement and its signer.
    pub fn build(&self) -> Result<String> {
        self.build_from(repository(), ENCLAVE_THREADS)
    }

    /// Builds the source in `checkout`.
    pub fn build_from(&self, checkout: &Path, threads: u32) -> Result<String> {
        let mut build = sgx_cargo("build --release --package sealstone-enclave")?;
        build.current_dir(checkout);
        build.env("SEALSTONE_OWNER", certificate_in(&self.owner)?);
        build.env("SEALSTONE_HEAP_MIB", self.heap_mib.to_string());
        match &self.signer {
            Some(signer) => build.env("SEALSTONE_SIGNER", signer),
            None => build.env_remove("SEALSTONE_SIGNER"),
        };
        run(&mut build)?;

        let layout = Layout { heap_mib: self.heap_mib, threads };
        convert("sealstone-enclave", layout, &self.output)?;
        self.signing.sign(&self.output)
    }
}

impl NotaryImage {
    /// Returns lines with its measurement and its signer.
    pub fn build(&self) -> Result<String> {
        let owner = self.owner.trim().to_lowercase();
        let is_key = hex::decode(&owner).is_ok_and(|key| key.len() == 32);
        ensure!(is_key, "--owner is not 64 hexadecimal digits");
        let mut build = sgx_cargo("build --release --package sealstone-notary-enclave")?;
        run(build.env("SEALSTONE_NOTARY_OWNER", owner))?;

        convert("sealstone-notary-enclave", Layout { heap_mib: 32, threads: 2 }, &self.output)?;
        self.signing.sign(&self.output)
    }
}

impl Signing {
    /// Signs `image`, and returns lines with its measurement and its signer.
    pub fn sign(&self, image: &Path) -> Result<String> {
        if !has_official_target()? {
            eprintln!(
                "warning: rustup has no {TARGET}, so this image lacks LVI hardening; use it only for tests"
            );
        }
        let signature = image.with_extension("sig");
        let mut sign = Command::new(tool("sgxs-sign")?);
        // The code uses AVX, whose state the CPU saves only if the signature asks for it.
        sign.args(["--xfrm", "7/0", "--isvsvn", &self.security_version.to_string()]);
        sign.args(["--isvprodid", &self.product.to_string()]);
        if self.debug {
            sign.arg("--debug");
        }
        output(sign.arg("--key").arg(&self.signing_key).arg(image).arg(&signature))?;

        let measurement = hex::encode(Sha256::digest(fs::read(image)?));
        let signer = hex::encode(Sha256::digest(&fs::read(signature)?[MODULUS]));
        fs::write(image.with_extension("measurement"), &measurement)?;
        Ok(format!("measurement\t{measurement}\nsigner\t{signer}"))
    }
}

impl RunOptions {
    pub fn run(&self) -> Result<()> {
        println!("{}", self.image.build()?);
        let mut host = Command::new(build_host()?);
        host.arg("host").arg(&self.dir).args(["--listen", &self.listen]);
        if let Some(folder) = &self.emulate {
            host.arg("--aesm-socket").arg(folder.join("aesm.socket"));
            host.env("LD_PRELOAD", driver()?).env("SEALSTONE_SIM_QUOTES", folder);
        }
        run(host.arg("--image").arg(&self.image.output))
    }
}

/// Builds the command with Fortanix's runner in it, and returns its path.
pub fn build_host() -> Result<PathBuf> {
    run(&mut cargo("build --release --locked --package sealstone-cli --features sgx-runner"))?;
    Ok(repository().join("target/release/sealstone"))
}

/// Makes an image of a program that was built for release.
pub fn convert(program: &str, layout: Layout, image: &Path) -> Result<()> {
    let mut command = Command::new(tool("ftxsgx-elf2sgxs")?);
    command.arg(build_folder().join(TARGET).join("release").join(program));
    command.args(["--heap-size", &(layout.heap_mib << 20).to_string()]);
    command.args(["--stack-size", "0x40000"]);
    command.args(["--threads", &layout.threads.to_string()]);
    run(command.arg("--output").arg(image))
}

/// The certificate in `file`, in a canonical form because it becomes part of the measurement. The
/// file may also hold the private key, which is left out.
fn certificate_in(file: &Path) -> Result<String> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {file:?}"))?;
    // Keeping only ASCII also drops a byte order mark and the zero bytes of UTF-16.
    let text: String =
        bytes.into_iter().filter(|byte| (1..0x80).contains(byte)).map(char::from).collect();
    let body = text
        .split_once("-----BEGIN CERTIFICATE-----")
        .and_then(|(_, rest)| rest.split_once("-----END"));
    let (body, _) = body.with_context(|| format!("{file:?} holds no certificate in PEM"))?;
    let body: String = body.split_whitespace().collect();
    Ok(format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"))
}
