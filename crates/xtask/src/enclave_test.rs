//! Runs the tests that need an SGX image or Redis's programs.

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::evidence;
use crate::fortanix::{check_runner, runner, tool};
use crate::sgx::sgx_cargo;
use crate::shell::{folder_of, path_with, run};
use crate::test_images::cargo_with_test_images;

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
    #[command(flatten)]
    evidence: evidence::Options,
    /// Also the engine's three slowest tests
    #[arg(long)]
    slow: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// The emulating runner's own checks
    Runner,
    /// The enclave and the server with real clients
    Product,
    /// The verifiers on recorded evidence
    Evidence,
    /// The engine's tests, built for SGX
    Engine,
}

impl Options {
    pub fn run(&self) -> Result<()> {
        let parts = if self.parts.is_empty() { Part::value_variants() } else { &self.parts };
        for part in parts {
            match part {
                Part::Runner => check_runner()?,
                Part::Product => test_product()?,
                Part::Evidence => self.evidence.run()?,
                Part::Engine => self.test_engine()?,
            }
        }
        Ok(())
    }

    /// The tests that need files, processes or Zstandard are `cfg(unix)`, and so are not built.
    fn test_engine(&self) -> Result<()> {
        let mut test = sgx_cargo(
            "test --package sealstone --package sealstone-crypto --lib --tests --no-fail-fast",
        )?;
        test.env("CARGO_TARGET_X86_64_FORTANIX_UNKNOWN_SGX_RUNNER", runner()?);
        test.env("PATH", path_with(&folder_of(&tool("ftxsgx-elf2sgxs")?))?);
        test.args(["--", "--test-threads=2"]);
        if !self.slow {
            for name in SLOW_TESTS {
                println!("left out, without --slow: {name}");
                test.args(["--skip", name]);
            }
        }
        run(&mut test)
    }
}

fn test_product() -> Result<()> {
    let mut test = cargo_with_test_images("test --workspace --tests --no-fail-fast -- --ignored")?;
    run(test.args(["enclave_", "enclave::", "redis::"]))
}
