//! Runs an unmodified `.sgxs` under Fortanix's own usercall handling, with the SGX instructions emulated.
mod image;
mod loader;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use enclave_runner::{Command, EnclaveBuilder};
use sealstone_sgx_runner::{Machine, usercalls};

use crate::image::{Image, Layout, Signing};
use crate::loader::Loader;

/// Run an SGX enclave without SGX. It protects nothing
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    machine: Machine,
    /// Print the number of usercalls at the end
    #[arg(long)]
    count_usercalls: bool,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    layout: Layout,
    /// An .sgxs image, or an ELF file as cargo passes to a runner, and then the enclave's arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "IMAGE")]
    command: Vec<String>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = run(&options);
    if options.count_usercalls {
        eprintln!("usercalls: {}", usercalls());
    }
    if let Err(error) = outcome {
        eprintln!("sealstone-sgx-runner: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(options: &Options) -> Result<()> {
    let image = Image::read(options.command[0].as_ref(), &options.layout)?;

    let mut platform = enclave_runner_sgx::EnclaveBuilder::new_from_memory(&image.bytes);
    platform.sigstruct(image.signature(&options.signing)?);
    let mut builder = EnclaveBuilder::<_, Command>::new(platform);
    builder.args(&options.command[1..]);
    // A worker thread switches between enclave threads only at usercalls. With few workers, a test's
    // busy loop would starve the other threads.
    if image.is_converted {
        builder.num_worker_threads(16);
    }
    builder.build(Loader(&options.machine))?.run()
}
