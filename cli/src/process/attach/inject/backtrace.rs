//! Unwinds the stack of a stopped thread, as far as plain DWARF rules lead.

use super::address_space::{AddressSpace, TargetModule};
use crate::process::attach::arch::{
    DwarfValues, RETURN_ADDRESS, STACK_POINTER, ThreadRegisters, WORD_BYTES, interrupted_values,
};
use gimli::{CfaRule, Register, RegisterRule, UnwindContext};
use track_format::image::Memory;

const MAX_FRAMES: usize = 4096;

/// One frame of a thread in another process.
pub struct RemoteFrame {
    /// An address inside the current instruction or, for a caller, inside its call.
    pub address: u64,
    /// The address of the word that holds the frame's return address, if that is on the stack.
    pub return_slot: Option<u64>,
    /// The frame is the kernel's, beneath a signal handler. The walk ends at one on an alternate stack.
    pub is_signal: bool,
}

/// Returns the thread's frames, innermost first.
pub fn backtrace(memory: &impl Memory, space: &AddressSpace, registers: &ThreadRegisters) -> Vec<RemoteFrame> {
    let mut values = registers.dwarf_values();
    let mut frames = Vec::<RemoteFrame>::new();
    let mut context = UnwindContext::new();
    while let Some(pc) = values[usize::from(RETURN_ADDRESS.0)]
        && pc != 0
        && frames.len() < MAX_FRAMES
    {
        let address = if frames.last().is_none_or(|inner| inner.is_signal) { pc } else { pc - 1 };
        let mut frame = RemoteFrame { address, return_slot: None, is_signal: false };
        let caller =
            space.module_at(address).and_then(|module| step(memory, module, &values, &mut frame, &mut context));
        frames.push(frame);
        let Some(caller) = caller else { break };
        values = caller;
    }
    frames
}

/// Completes `frame` from its unwind rules, and returns the registers of its caller.
fn step(
    memory: &impl Memory,
    module: &TargetModule,
    values: &DwarfValues,
    frame: &mut RemoteFrame,
    context: &mut UnwindContext<usize>,
) -> Option<DwarfValues> {
    let tables = module.unwind_tables(memory)?;
    let fde = tables.fde_at(frame.address)?;
    if fde.is_signal_trampoline() {
        frame.is_signal = true;
        return interrupted_values(memory, values[usize::from(STACK_POINTER.0)]?);
    }
    let row = tables.row_at(&fde, frame.address, context)?;
    let value = |register: Register| *values.get(usize::from(register.0))?;
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let cfa = value(register)?.wrapping_add_signed(offset);

    let mut caller = *values;
    caller[usize::from(STACK_POINTER.0)] = Some(cfa);
    caller[usize::from(RETURN_ADDRESS.0)] = None;
    for (register, rule) in row.registers() {
        let Some(restored) = caller.get_mut(usize::from(register.0)) else { continue };
        *restored = match *rule {
            RegisterRule::Offset(offset) => {
                let slot = cfa.wrapping_add_signed(offset);
                if *register == RETURN_ADDRESS {
                    frame.return_slot = Some(slot);
                }
                memory.number(slot, WORD_BYTES)
            }
            RegisterRule::Register(other) => value(other),
            RegisterRule::SameValue => value(*register),
            _ => None,
        };
    }
    Some(caller)
}
