//! The stack of a halted thread, as far as plain DWARF rules lead.

use super::survey::{Module, Survey, UnwindTables};
use super::tracee::Registers;
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Register, RegisterRule, UnwindSection, X86_64};
use track_format::image::Memory;

const MOST_FRAMES: usize = 4096;

pub struct Frame {
    /// Inside the instruction that it is at, or inside its call.
    pub address: u64,
    /// Where its return address is, if that is on the stack.
    pub return_slot: Option<u64>,
    /// It is the kernel's, beneath a signal handler. The walk ends at it.
    pub is_signal: bool,
}

/// By DWARF's numbers. The last is the return address.
type Values = [Option<u64>; 17];

/// Innermost first.
pub fn backtrace(memory: &impl Memory, survey: &Survey, at: &Registers) -> Vec<Frame> {
    let Registers { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip, .. } = *at;
    let mut values = [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip].map(Some);
    let (mut frames, mut context) = (Vec::new(), gimli::UnwindContext::new());
    while let Some(pc) = values[X86_64::RA.0 as usize].filter(|&pc| pc != 0 && frames.len() < MOST_FRAMES) {
        let mut frame = Frame { address: pc - u64::from(!frames.is_empty()), return_slot: None, is_signal: false };
        let module = survey.module_at(frame.address);
        let outer = module.and_then(|module| step(memory, module, &values, &mut frame, &mut context));
        values = outer.unwrap_or_default();
        frames.push(frame);
    }
    frames
}

fn step(
    memory: &impl Memory,
    module: &Module,
    values: &Values,
    frame: &mut Frame,
    context: &mut gimli::UnwindContext<usize>,
) -> Option<Values> {
    let [(index_at, index), (rules_at, rules)] =
        module.unwind_tables.get_or_init(|| tables(memory, module)).as_ref()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(*index_at).set_eh_frame(*rules_at);
    let (index, rules) =
        (EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok()?, EhFrame::new(rules, LittleEndian));
    let function = index.table()?.fde_for_address(&rules, &bases, frame.address, EhFrame::cie_from_offset).ok()?;
    frame.is_signal = function.is_signal_trampoline();
    let row = function.unwind_info_for_address(&rules, &bases, context, frame.address).ok()?;
    let value = |register: Register| *values.get(register.0 as usize)?;
    let (&CfaRule::RegisterAndOffset { register, offset }, false) = (row.cfa(), frame.is_signal) else { return None };
    let cfa = value(register)?.wrapping_add_signed(offset);
    let mut outer = *values;
    (outer[X86_64::RSP.0 as usize], outer[X86_64::RA.0 as usize]) = (Some(cfa), None);
    for (register, rule) in row.registers().filter(|(register, _)| *register <= X86_64::RA) {
        outer[register.0 as usize] = match *rule {
            RegisterRule::Offset(offset) => {
                let slot = cfa.wrapping_add_signed(offset);
                frame.return_slot = frame.return_slot.or((*register == X86_64::RA).then_some(slot));
                memory.number(slot, 8)
            }
            RegisterRule::Register(other) => value(other),
            RegisterRule::SameValue => value(*register),
            _ => None,
        };
    }
    Some(outer)
}

fn tables(memory: &impl Memory, module: &Module) -> Option<UnwindTables> {
    let copy = |start: u64, end: u64| {
        let mut bytes = vec![0; end.checked_sub(start)?.min(256 << 20) as usize];
        memory.read(start, &mut bytes).map(|()| (start, bytes))
    };
    let place = module.image.segments(memory).find(|it| it.kind == libc::PT_GNU_EH_FRAME)?.range;
    let index = copy(place.start, place.end)?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.0);
    let start = EhFrameHdr::new(&index.1, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
    Some([index, copy(start, module.image.segment_at(memory, start)?.range.end)?])
}
