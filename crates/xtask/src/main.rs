//! `cargo xtask`: jobs that install or start things. What they install goes under `target/tools`.

mod api;
mod applications;
mod enclave_test;
mod evidence;
mod fortanix;
mod full;
mod fuzz;
mod image;
mod imports;
mod lint;
mod packages;
mod programs;
mod race;
mod services;
mod sgx;
mod shell;
mod swtpm;
mod test_images;
mod torture;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Jobs that install or start things")]
enum Task {
    /// Run every check: `.ci/run`, and those that are too slow for it
    Full,
    /// Check that the public API still has all that the last release had
    CheckApi,
    /// Run rustfmt on all Rust code, inside and outside the workspace
    CheckFormat,
    /// Run clippy on the fuzz targets, which are outside the workspace
    CheckFuzz,
    /// Check that no modules import each other in a circle, and that the engine keeps its layers
    CheckImports,
    /// Build the documentation, package every published crate, and check that the default builds are lean
    CheckPackages,
    /// Run ruff on all Python code
    CheckPython,
    /// Run clippy and the tests on the race, which is outside the workspace
    CheckRace,
    /// From outside the checkout, run the README's snippet, and install the command from git and from packages
    Packages,
    /// Install real servers, and run the tests that start them on loopback
    Services {
        /// Only the tests whose names hold this
        filter: Option<String>,
    },
    /// Run the verifiers on evidence from real machines
    Evidence(evidence::Options),
    /// Run the model, crash, tamper and kill tests for much longer
    Torture {
        /// How many times the usual number of seeds to run
        #[arg(long, default_value_t = 10)]
        effort: u64,
    },
    /// Run the fuzz targets; this needs a nightly toolchain
    Fuzz {
        /// The targets to run [default: all]
        targets: Vec<String>,
        /// How long each one runs
        #[arg(long, default_value_t = 300)]
        seconds: u64,
    },
    /// Race Sealstone against RocksDB and fjall; `race --help` lists the options
    #[command(disable_help_flag = true)]
    Race {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Measure what real servers cost a store, the server beside Redis, and the emulated enclave
    BenchServices(services::BenchOptions),
    /// Build and sign the enclave's image, and print its measurement and its signer
    Enclave(image::EnclaveImage),
    /// Build and sign the notary's image
    Notary(image::NotaryImage),
    /// Build the enclave and run it, on SGX hardware unless told otherwise
    EnclaveRun(image::RunOptions),
    /// Test the enclave under emulation, the verifiers on recorded evidence, and Redis's clients
    EnclaveTest(enclave_test::Options),
    /// Build the runner that emulates SGX, and print where it is
    Runner,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Full => full::run_all(),
        Task::CheckApi => api::check(),
        Task::CheckFormat => lint::check_format(),
        Task::CheckFuzz => fuzz::check(),
        Task::CheckImports => imports::check(),
        Task::CheckPackages => packages::check(),
        Task::CheckPython => lint::check_python(),
        Task::CheckRace => race::check(),
        Task::Packages => packages::install_from_outside(),
        Task::Services { filter } => services::test(filter.as_deref()),
        Task::Evidence(options) => options.run(),
        Task::Torture { effort } => torture::torture(effort),
        Task::Fuzz { targets, seconds } => fuzz::fuzz(targets, seconds),
        Task::Race { arguments } => race::race(&arguments),
        Task::BenchServices(options) => options.run(),
        Task::Enclave(image) => image.build().map(|identity| println!("{identity}")),
        Task::Notary(image) => image.build().map(|identity| println!("{identity}")),
        Task::EnclaveRun(options) => options.run(),
        Task::EnclaveTest(options) => options.run(),
        Task::Runner => {
            println!("{}", fortanix::runner()?.display());
            Ok(())
        }
    }
}
