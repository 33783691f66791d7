//! Finds the instructions that an enclave may not run, so that they fault here as they would there.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic};

use crate::machine::{Extension, Machine};

/// An invalid opcode in 64-bit mode. It is a single byte, so it fits in the place of any instruction.
pub const TRAP: u8 = 0x06;

/// Puts [`TRAP`] over the first byte of each forbidden instruction. It also does so for ENCLU, which on a
/// CPU with SGX would raise another signal, and for what `machine` lacks or counts. Returns their offsets, in order.
///
/// It decodes linearly. That is correct for compiled code, which has no data between instructions.
pub fn plant_traps(code: &mut [u8], machine: &Machine) -> Vec<(usize, Mnemonic)> {
    let start = code.iter().take_while(|byte| **byte == 0).count();
    let instructions =
        Decoder::with_ip(64, &code[start..], start as u64, DecoderOptions::NONE).into_iter();
    let found: Vec<_> = instructions
        .filter(|found| {
            is_trapped(found) || is_missing(found, machine) || is_counted(found, machine)
        })
        .map(|found| (found.ip() as usize, found.mnemonic()))
        .collect();
    for (offset, _) in &found {
        code[*offset] = TRAP;
    }
    found
}

/// The time stamp counter is allowed on later CPUs, but a portable enclave cannot count on that. Older
/// manuals forbid VERW too, but Intel's own mitigations use it, and so does the standard library.
fn is_trapped(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let is_far = matches!(
        instruction.code(),
        Code::Call_m1616
            | Code::Call_m1632
            | Code::Call_m1664
            | Code::Jmp_m1616
            | Code::Jmp_m1632
            | Code::Jmp_m1664
    );
    is_far
        || [
            Enclu, Cpuid, Getsec, Rdpmc, Rdtsc, Rdtscp, Sgdt, Sidt, Sldt, Str, Vmcall, Vmfunc, In,
            Insb, Insw, Insd, Out, Outsb, Outsw, Outsd, Retf, Int, Iret, Iretd, Iretq, Lfs, Lgs,
            Lss, Syscall, Sysenter,
        ]
        .contains(&instruction.mnemonic())
}

fn is_missing(instruction: &Instruction, machine: &Machine) -> bool {
    use Mnemonic::*;
    let missing: &[_] = match machine.without {
        Some(Extension::Aes) => &[Aesenc, Vaesenc],
        Some(Extension::Clmul) => &[Pclmulqdq, Vpclmulqdq],
        None => &[],
    };
    missing.contains(&instruction.mnemonic())
}

/// The standard library copies whole words across the boundary with `rep movsq`.
fn is_counted(instruction: &Instruction, machine: &Machine) -> bool {
    machine.count_copies
        && instruction.code() == Code::Movsq_m64_m64
        && instruction.has_rep_prefix()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_are_trapped_and_their_bytes_inside_others_are_not() {
        let mut code = *b"\0\0\0\xb8\x0f\x05\x0f\xa2\x0f\xa2\x0f\x05\xc3";
        let machine = clap::Parser::parse_from(["runner"]);
        assert_eq!(
            plant_traps(&mut code, &machine),
            [(8, Mnemonic::Cpuid), (10, Mnemonic::Syscall)]
        );
        assert_eq!(code, *b"\0\0\0\xb8\x0f\x05\x0f\xa2\x06\xa2\x06\x05\xc3");
    }
}
