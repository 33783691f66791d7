//! Runs an SGX enclave in this process with Fortanix's runner, so that the two can share rings.

use std::io::{self, Cursor};
use std::path::Path;
use std::pin::Pin;

use enclave_runner::stream_router::{AsyncListener, AsyncStream, OsStreamRouter, StreamRouter};
use enclave_runner::{Command, EnclaveBuilder};
use sealstone_link::{Host, Token};
use sgxs_loaders::isgx::Device;

use crate::failure::{Code, Failure};

/// Enough for each of the image's threads to have its own. A worker switches between enclave threads only at an
/// exit, so one that a compaction shared with the event loop would keep the clients waiting.
const WORKER_THREADS: usize = 32;

/// Fortanix's runner links the kernel's vDSO before the C library. Since Linux 6.11, that has a `getrandom` with other
/// arguments. The crate `getrandom` looks the name up at run time, and would call it and fail. This one is found first.
///
/// # Safety
/// As for the C library's.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, flags: u32) -> isize {
    // SAFETY: the arguments are the caller's.
    unsafe { libc::syscall(libc::SYS_getrandom, buffer, length, flags) as isize }
}

type Opening<'a, T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send + 'a>>;

/// The system's streams, but with the link's token on standard input.
struct Router {
    system: Box<dyn StreamRouter + Send + Sync>,
    token: Token,
}

/// Returns when the enclave has ended.
pub fn run(image: &Path, host: &Host) -> Result<(), Failure> {
    std::fs::metadata(image)
        .map_err(|cause| Failure::bad_input(format!("cannot read the image {image:?}: {cause}")))?;
    let mut platform = enclave_runner_sgx::EnclaveBuilder::new(image);
    let signature = image.with_extension("sig");
    platform.signature(&signature).map_err(|cause| {
        Failure::bad_input(format!("cannot read the image's signature {signature:?}: {cause}"))
    })?;
    let device = Device::new().map_err(|cause| {
        Failure::bad_input(format!(
            "cannot open the SGX device: {cause}; check that SGX is enabled"
        ))
    })?;

    let router = Router { system: OsStreamRouter::new(), token: host.token() };
    let mut builder = EnclaveBuilder::<_, Command>::new(platform);
    builder.stream_router(Box::new(router) as Box<dyn StreamRouter + Send + Sync>);
    builder.arg(host.address().to_string()).num_worker_threads(WORKER_THREADS);
    let enclave = builder.build(device.build()).map_err(|cause| {
        Failure::bad_input(format!("cannot load the image {image:?}: {cause:#}"))
    })?;
    enclave
        .run()
        .map_err(|cause| Failure::new(Code::Other, format!("the enclave has ended ({cause})")))
}

impl StreamRouter for Router {
    fn basic_streams(&self) -> Vec<Box<dyn AsyncStream>> {
        let mut streams = self.system.basic_streams();
        streams[0] =
            Box::new(tokio::io::join(Cursor::new(*self.token.as_bytes()), tokio::io::sink()));
        streams
    }

    fn connect_stream<'a>(
        &'a self,
        address: &'a str,
        local: Option<&'a mut String>,
        peer: Option<&'a mut String>,
    ) -> Opening<'a, Box<dyn AsyncStream>> {
        self.system.connect_stream(address, local, peer)
    }

    fn bind_stream<'a>(
        &'a self,
        address: &'a str,
        local: Option<&'a mut String>,
    ) -> Opening<'a, Box<dyn AsyncListener>> {
        self.system.bind_stream(address, local)
    }
}
