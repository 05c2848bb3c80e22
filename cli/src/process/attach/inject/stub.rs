//! Puts the stub, and the detours that lead to it, into the padding after a module's code.

use super::tracee::Tracee;
use crate::process::attach::arch::{self, DETOUR_BYTES, DETOUR_TARGET_OFFSET, ThreadRegisters, WORD_BYTES};
use std::io;
use std::ops::Range;
use track_format::image::Memory;

const MAX_DETOURS: u64 = 64;

/// The stub in a process. It stays there, for a thread that may still be in it and for the next attachment.
pub struct Stub {
    /// The padding that it starts. The detours follow its code.
    padding: Range<u64>,
}

impl Stub {
    /// Writes the stub into `padding`, unless it is there already. Returns `None` if it does not fit.
    pub fn install(tracee: &Tracee, padding: Range<u64>) -> io::Result<Option<Self>> {
        let code = arch::stub_code();
        let code_bytes = code.len() as u64;
        let mut present = vec![0; code.len()];
        if padding.start + code_bytes > padding.end || tracee.read(padding.start, &mut present).is_none() {
            return Ok(None);
        }
        if present != code {
            // Zeroes mark the detours as free.
            let mut bytes = code.to_vec();
            bytes.resize((padding.end - padding.start).min(code_bytes + MAX_DETOURS * DETOUR_BYTES) as usize, 0);
            tracee.write_code(padding.start, &bytes)?;
        }
        Ok(Some(Self { padding }))
    }

    /// How far into the stub's code a thread with these registers is. The offset is huge if the thread is before it.
    pub fn offset_of(&self, registers: &ThreadRegisters) -> u64 {
        registers.program_counter().wrapping_sub(self.padding.start)
    }

    /// Sends a thread that has the registers `original` into the stub, from which it will return to them.
    pub fn enter(&self, tracee: &Tracee, original: &ThreadRegisters) -> io::Result<()> {
        let (registers, frame) = arch::stub_entry(original, self.padding.start);
        tracee.write(registers.stack_pointer(), &frame)?;
        tracee.set_registers(&registers)
    }

    /// Returns an address to return to in place of `target`, which leads there by way of the stub's `landed`.
    ///
    /// A detour is never changed, since a stack may hold it for ever. Returns `None` if there is no space for another.
    pub fn detour(&self, tracee: &Tracee, target: u64) -> io::Result<Option<u64>> {
        let offsets = arch::stub_offsets();
        for index in 0..MAX_DETOURS {
            let address = self.padding.start + offsets.end + index * DETOUR_BYTES;
            if address + DETOUR_BYTES > self.padding.end {
                break;
            }
            let present = tracee.number(address + DETOUR_TARGET_OFFSET, WORD_BYTES);
            if present == Some(0) || present == Some(target) {
                let landing = self.padding.start + offsets.landing;
                tracee.write_code(address, &arch::detour_code(address, landing, target))?;
                return Ok(Some(address));
            }
        }
        Ok(None)
    }
}
