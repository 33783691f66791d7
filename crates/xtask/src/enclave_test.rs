//! The tests that need an SGX image, recorded evidence or Redis's programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use crate::enclave::{Image, NotaryImage, Signing, convert};
use crate::fortanix::{check_runner, native_libraries, runner, tool};
use crate::services::{redis, with_programs};
use crate::sgx::sgx_cargo;
use crate::shell::{cargo, install_once, output, path_with, repository, run};

/// The Ed25519 key whose secret is all zeros.
const NOTARY_OWNER: &str = "3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29";

/// Each takes about two minutes under emulation.
const SLOW_TESTS: [&str; 3] = [
    "a_heartbeat_too_old_to_check_fails_closed",
    "one_sequence_agrees_under_many_options",
    "the_lineage_keeps_the_anchored_epoch",
];

#[derive(Args)]
pub struct Options {
    /// Only these parts
    parts: Vec<Part>,
    /// A folder with snp-milan/ and sgx-dcap/ [default: the samples in the crates sev and dcap-qvl]
    #[arg(long, value_name = "DIR")]
    evidence: Option<PathBuf>,
    /// Also the engine's three slowest tests
    #[arg(long)]
    slow: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// The emulating runner's own checks
    Runner,
    /// The verifiers on recorded evidence, and the enclave and the server with real clients
    Product,
    /// The engine's tests, built for SGX
    Engine,
}

impl Options {
    pub fn run(&self) -> Result<()> {
        let parts = if self.parts.is_empty() { Part::value_variants() } else { &self.parts };
        parts.iter().try_for_each(|part| match part {
            Part::Runner => check_runner(),
            Part::Product => self.test_product(),
            Part::Engine => test_engine(if self.slow { &[] } else { &SLOW_TESTS }),
        })
    }

    fn test_product(&self) -> Result<()> {
        let evidence = self
            .evidence
            .as_ref()
            .map_or_else(sample_evidence, |folder| Ok(folder.canonicalize()?))?;
        let mut test = with_enclaves("test --workspace --tests --no-fail-fast -- --ignored")?;
        run(test
            .args(["recorded_", "enclave_", "enclave::", "redis::"])
            .env("SEALSTONE_EVIDENCE", evidence))
    }
}

/// `cargo`, set up so that what it runs finds the images, the runner and Redis.
pub fn with_enclaves(words: &str) -> Result<Command> {
    let folder = install_once("enclave-test", make_keys)?;
    let [owner, signing_key, output] =
        ["owner.pem", "signing.key", "sealstone.sgxs"].map(|name| folder.join(name));
    let signing = Signing { signing_key, ..Signing::default() };
    Image { owner, signing: signing.clone(), signer: None, heap_mib: 64, output }.build()?;
    NotaryImage { owner: NOTARY_OWNER.into(), signing, output: folder.join("notary.sgxs") }
        .build()?;
    run(&mut sgx_cargo("build --release --package sealstone-enclave --example probe")?)?;
    convert("examples/probe", 8, 2, &folder.join("probe-0.sgxs"))?;
    convert("examples/probe", 64, 8, &folder.join("probe-1.sgxs"))?;

    let mut command = with_programs(words, [redis()?, folder_of(&runner()?)])?;
    command.env("SEALSTONE_ENCLAVES", folder);
    Ok(command)
}

fn make_keys(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let owner = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=owner -keyout owner.key -out owner.pem";
    let openssl = native_libraries()?.join("bin/openssl");
    [owner, "genrsa -3 -out signing.key 3072"].into_iter().try_for_each(|words| {
        output(Command::new(&openssl).current_dir(folder).args(words.split(' '))).map(drop)
    })
}

/// Those that need files, processes or Zstandard are compiled out there.
fn test_engine(left_out: &[&str]) -> Result<()> {
    left_out.iter().for_each(|name| println!("left out, without --slow: {name}"));
    let mut test = sgx_cargo(
        "test --package sealstone --package sealstone-crypto --lib --tests --no-fail-fast",
    )?;
    test.env("CARGO_TARGET_X86_64_FORTANIX_UNKNOWN_SGX_RUNNER", runner()?);
    run(test
        .env("PATH", path_with(&folder_of(&tool("ftxsgx-elf2sgxs")?))?)
        .args(["--", "--test-threads=2"])
        .args(left_out.iter().flat_map(|name| ["--skip", name])))
}

/// Copies the evidence from real machines that two of our dependencies ship for their own tests.
fn sample_evidence() -> Result<PathBuf> {
    install_once("evidence", |folder| {
        let metadata: serde_json::Value =
            serde_json::from_str(&output(&mut cargo("metadata --locked --format-version 1"))?)?;
        let read = |package: &str, path: &str| -> Result<_> {
            let mut packages = metadata["packages"].as_array().into_iter().flatten();
            let manifest = packages
                .find(|found| found["name"] == package)
                .and_then(|found| found["manifest_path"].as_str());
            Ok(fs::read(Path::new(manifest.context("a crate is missing")?).with_file_name(path))?)
        };
        for (name, bytes) in [
            (
                "snp-milan/report_milan.bin",
                hex::decode(read("sev", "tests/certs_data/report_milan.hex")?.trim_ascii())?,
            ),
            ("snp-milan/vcek_milan.der", read("sev", "tests/certs_data/vcek_milan.der")?),
            ("sgx-dcap/sgx_quote", read("dcap-qvl", "sample/sgx_quote")?),
            (
                "sgx-dcap/sgx_quote_collateral.json",
                read("dcap-qvl", "sample/sgx_quote_collateral.json")?,
            ),
        ] {
            fs::create_dir_all(folder_of(&folder.join(name)))
                .and_then(|()| fs::write(folder.join(name), bytes))?;
        }
        Ok(())
    })
}

fn folder_of(file: &Path) -> PathBuf {
    file.parent().unwrap_or(repository()).into()
}
