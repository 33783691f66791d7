//! Emulates EENTER, and handles the signals that trapped instructions raise: it emulates ENCLU, and ends
//! the process on a forbidden instruction.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io::Write;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use iced_x86::Mnemonic;
use libc::{REG_EFL, REG_RAX, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI};
use sgx_isa::{Enclu, Keyrequest, Report, Targetinfo};

use crate::counts::{BYTES_IN, BYTES_OUT, count_usercall};
use crate::cpu::Cpu;

const ENCLU_BYTES: i64 = 3;
const REP_MOVSQ_BYTES: i64 = 3;
const DIRECTION_FLAG: i64 = 1 << 10;
const ZERO_FLAG: i64 = 1 << 6;

static ENCLAVE: OnceLock<Enclave> = OnceLock::new();

pub struct Enclave {
    pub region: Range<usize>,
    /// The addresses of the trapped instructions, in order.
    pub planted: Vec<(usize, Mnemonic)>,
    pub identity: Report,
    pub cpu: Cpu,
}

/// What EENTER takes from a thread control structure, as addresses.
#[derive(Debug)]
#[repr(C)]
pub struct Thread {
    tcs: usize,
    entry: usize,
    gs_base: usize,
}

impl Thread {
    pub fn new(base: usize, offset: usize, tcs: &sgx_isa::Tcs) -> Self {
        Self {
            tcs: base + offset,
            entry: base + tcs.oentry as usize,
            gs_base: base + tcs.ogsbasgx as usize,
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [self.tcs, self.entry, self.gs_base].map(usize::to_ne_bytes).concat()
    }
}

// Fortanix's runner calls the kernel's entry point through a weak symbol, which this one overrides. Its
// one argument on the stack is a `struct sgx_enclave_run`, which begins with our `Thread`'s address and
// then takes the leaf that left the enclave. The enclave restores the stack and the saved registers
// itself, and leaves to the address in rcx.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __vdso_sgx_enter_enclave() {
    std::arch::naked_asm!(
        "push rbx",
        "mov rax, [rsp + 16]",
        "mov dword ptr [rax + 8], {exit}",
        "mov r11, [rax]",
        "mov rbx, [r11 + {gs_base}]",
        "wrgsbase rbx",
        "mov rbx, [r11 + {tcs}]",
        "lea rcx, [rip + 2f]",
        "xor eax, eax",
        "jmp [r11 + {entry}]",
        "2:",
        "pop rbx",
        "xor eax, eax",
        "ret",
        exit = const Enclu::EExit as u32,
        tcs = const offset_of!(Thread, tcs),
        entry = const offset_of!(Thread, entry),
        gs_base = const offset_of!(Thread, gs_base),
    )
}

pub fn install(enclave: Enclave) -> Result<()> {
    const HAS_FSGSBASE: u64 = 1 << 1;
    // SAFETY: it only reads the process's auxiliary vector.
    let capabilities = unsafe { libc::getauxval(libc::AT_HWCAP2) };
    ensure!(
        capabilities & HAS_FSGSBASE != 0,
        "this needs a CPU with FSGSBASE, and Linux 5.9 or later"
    );
    ensure!(ENCLAVE.set(enclave).is_ok(), "a process runs only one enclave");
    // After a stack overflow, only the thread's alternate signal stack has room for the handler.
    for (signal, flags) in [(libc::SIGILL, 0), (libc::SIGSEGV, libc::SA_ONSTACK)] {
        // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature for SA_SIGINFO.
        let status = unsafe {
            let action = libc::sigaction {
                sa_sigaction: on_signal as *const () as usize,
                sa_flags: libc::SA_SIGINFO | flags,
                ..std::mem::zeroed()
            };
            libc::sigaction(signal, &action, std::ptr::null_mut())
        };
        ensure!(status == 0, "cannot catch signal {signal}");
    }
    Ok(())
}

extern "C" fn on_signal(signal: i32, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted thread's context, which is ours until we return.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let enclave = ENCLAVE.wait();
    let address = registers[REG_RIP as usize] as usize;

    let found = enclave.planted.binary_search_by_key(&address, |(address, _)| *address).ok();
    let offset = address.wrapping_sub(enclave.region.start);
    match found.map(|index| enclave.planted[index].1) {
        Some(Mnemonic::Enclu) => enclave.enclu(registers),
        Some(Mnemonic::Movsq) => enclave.copy_words(registers),
        Some(
            name @ (Mnemonic::Aesenc
            | Mnemonic::Vaesenc
            | Mnemonic::Pclmulqdq
            | Mnemonic::Vpclmulqdq),
        ) => die(format_args!("this CPU lacks {name:?}, at offset {offset:#x} of the enclave")),
        Some(name) => {
            die(format_args!("SGX forbids {name:?}, at offset {offset:#x} of the enclave"))
        }
        None if enclave.region.contains(&address) => {
            die(format_args!("signal {signal} at offset {offset:#x} of the enclave"))
        }
        None => die(format_args!("signal {signal} outside the enclave")),
    }
}

impl Enclave {
    fn enclu(&self, registers: &mut [i64; 23]) {
        let [leaf, rbx, rcx, rdx, rdi] =
            [REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RDI].map(|name| registers[name as usize]);
        registers[REG_RIP as usize] += ENCLU_BYTES;
        match Enclu::try_from(leaf as u32) {
            Ok(Enclu::EExit) => {
                // By the EDP's convention, rdi is the number of a usercall, or 0 for a plain return.
                count_usercall(rdi as usize);
                registers[REG_RIP as usize] = rbx;
            }
            Ok(Enclu::EReport) => {
                let target =
                    Targetinfo::try_copy_from(&self.read::<512>(rbx)).expect("it has that size");
                self.write(rdx, self.cpu.report(&self.identity, &target, &self.read(rcx)).as_ref());
            }
            Ok(Enclu::EGetkey) => {
                let request =
                    Keyrequest::try_copy_from(&self.read::<512>(rbx)).expect("it has that size");
                let code = match self.cpu.key(&self.identity, &request) {
                    Ok(key) => {
                        self.write(rcx, &key);
                        0
                    }
                    Err(code) => code as i64,
                };
                let flags = registers[REG_EFL as usize] & !ZERO_FLAG;
                registers[REG_EFL as usize] = if code == 0 { flags } else { flags | ZERO_FLAG };
                registers[REG_RAX as usize] = code;
            }
            _ => die(format_args!("leaf {leaf} of ENCLU is not emulated")),
        }
    }

    /// Emulates `rep movsq`, and counts it if it crosses the boundary.
    fn copy_words(&self, registers: &mut [i64; 23]) {
        let [source, target, words] =
            [REG_RSI, REG_RDI, REG_RCX].map(|name| registers[name as usize]);
        let is_inside = |address: i64| self.region.contains(&(address as usize));
        match (is_inside(source), is_inside(target)) {
            (false, true) => _ = BYTES_IN.fetch_add(8 * words as u64, Relaxed),
            (true, false) => _ = BYTES_OUT.fetch_add(8 * words as u64, Relaxed),
            _ => {}
        }

        let step = if registers[REG_EFL as usize] & DIRECTION_FLAG == 0 { 8 } else { -8 };
        for offset in (0..words).map(|index| index * step) {
            // SAFETY: the instruction would have made the same accesses.
            unsafe {
                let word = ((source + offset) as *const u64).read_unaligned();
                ((target + offset) as *mut u64).write_unaligned(word);
            }
        }
        registers[REG_RSI as usize] += words * step;
        registers[REG_RDI as usize] += words * step;
        registers[REG_RCX as usize] = 0;
        registers[REG_RIP as usize] += REP_MOVSQ_BYTES;
    }

    fn read<const N: usize>(&self, address: i64) -> [u8; N] {
        // SAFETY: the bytes are the enclave's, which handed them over. If they cannot be read, the
        // process ends, as the enclave would.
        unsafe { self.operand(address, N).cast::<[u8; N]>().read() }
    }

    fn write(&self, address: i64, bytes: &[u8]) {
        // SAFETY: as for `read`. Nothing of the runner's lies inside the enclave.
        unsafe { self.operand(address, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// Checks, as the hardware does, that an operand is inside the enclave and aligned.
    fn operand(&self, address: i64, bytes: usize) -> *mut u8 {
        let address = address as usize;
        if !self.region.contains(&address) || !address.is_multiple_of(bytes.next_power_of_two()) {
            die(format_args!("an operand of ENCLU is misaligned or outside the enclave"));
        }
        address as _
    }
}

/// Prints `message` and ends the process, without allocating or locking.
fn die(message: std::fmt::Arguments) -> ! {
    let mut line = std::io::Cursor::new([0; 200]);
    let _ = writeln!(line, "sealstone-sgx-runner: {message}");
    // SAFETY: both are safe in a signal handler, and the range is the part of the buffer that is filled.
    unsafe {
        libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize);
        libc::_exit(1)
    }
}
