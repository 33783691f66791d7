//! Stands in for `/dev/sgx_enclave`. With this library in `LD_PRELOAD`, a program that is built for the hardware,
//! such as `ftxsgx-runner` or `sealstone host --image`, runs its enclave under emulation.
//!
//! It takes the options of the emulated machine from the environment. The requests are those of Linux's
//! `arch/x86/include/uapi/asm/sgx.h`.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use sealstone_sgx_runner::{Machine, PAGE_BYTES, Pages};
use sgx_isa::{Secinfo, Secs, Sigstruct};

const DEVICE: &CStr = c"/dev/sgx_enclave";
/// The second byte of each of the driver's requests.
const MAGIC: c_ulong = 0xa4;
const CREATE: c_ulong = 0;
const ADD_PAGES: c_ulong = 1;
const INIT: c_ulong = 2;

/// The enclave between its creation and its start.
static LOADING: Mutex<Option<(Pages, Secs)>> = Mutex::new(None);

#[repr(C)]
struct AddPages {
    source: *const [u8; PAGE_BYTES],
    offset: u64,
    length: u64,
    secinfo: *const Secinfo,
    flags: u64,
    count: u64,
}

/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the caller passes a string.
    let is_device = !path.is_null() && unsafe { CStr::from_ptr(path) } == DEVICE;
    let path = if is_device { c"/dev/null".as_ptr() } else { path };
    // SAFETY: the arguments are the caller's.
    unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags, mode) as c_int }
}

/// The loader maps the device over the pages that it has added. Here they are in place already.
///
/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mmap(
    address: *mut c_void,
    bytes: usize,
    permissions: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    let is_in_enclave =
        || loading().as_ref().is_some_and(|(pages, _)| pages.contains(address.addr()));
    if flags == libc::MAP_SHARED | libc::MAP_FIXED && is_in_enclave() {
        return address;
    }
    // SAFETY: the arguments are the caller's.
    unsafe { libc::syscall(libc::SYS_mmap, address, bytes, permissions, flags, file, offset) as _ }
}

/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    if request >> 8 & 0xff != MAGIC {
        // SAFETY: the arguments are the caller's.
        return unsafe { libc::syscall(libc::SYS_ioctl, file, request, argument) as c_int };
    }
    // SAFETY: the caller passes what the driver expects.
    let Err(error) = (unsafe { carry_out(request & 0xff, argument) }) else { return 0 };
    eprintln!("sealstone-sgx-driver: {error:#}");
    // SAFETY: that is this thread's variable.
    unsafe { *libc::__errno_location() = libc::EINVAL };
    -1
}

/// # Safety
/// `argument` must point to the structure of `request`, and that to what it names.
unsafe fn carry_out(request: c_ulong, argument: *mut c_void) -> Result<()> {
    let not_created = "no enclave has been created";
    match request {
        CREATE => {
            // SAFETY: as the caller promises.
            let secs = unsafe { (**argument.cast::<*const Secs>()).clone() };
            // SAFETY: the loader has reserved this range for the enclave.
            let pages = unsafe { Pages::at(secs.baseaddr as usize, secs.size as usize) }?;
            *loading() = Some((pages, secs));
        }
        ADD_PAGES => {
            // SAFETY: as the caller promises.
            let added = unsafe { &mut *argument.cast::<AddPages>() };
            // SAFETY: likewise.
            let (contents, secinfo) = unsafe { (&*added.source, &*added.secinfo) };
            let mut loading = loading();
            let (pages, _) = loading.as_mut().context(not_created)?;
            pages.add(added.offset as usize, secinfo.flags, contents)?;
            added.count = PAGE_BYTES as u64;
        }
        INIT => {
            // SAFETY: as the caller promises.
            let signature = unsafe { &**argument.cast::<*const Sigstruct>() };
            let (pages, secs) = loading().take().context(not_created)?;
            pages.start(&Machine::from_env()?, signature, secs.attributes, secs.miscselect)?;
        }
        _ => bail!("request {request} is not emulated"),
    }
    Ok(())
}

fn loading() -> MutexGuard<'static, Option<(Pages, Secs)>> {
    LOADING.lock().unwrap_or_else(PoisonError::into_inner)
}
