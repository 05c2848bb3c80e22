//! Reduces a module's DWARF call frame information to a [`Rule`].

use crate::base::arch::{FRAME_POINTER, RETURN_ADDRESS, RETURN_SLOT, Rule, RuleKind, STACK_POINTER};
use crate::base::loader::LoadedModule;
use crate::base::own_memory::OwnMemory;
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Operation, RegisterRule};
use gimli::{UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow};

type Section = EhFrame<EndianSlice<'static, NativeEndian>>;

pub fn rule_for(module: &LoadedModule, address: u64, context: &mut UnwindContext<usize>) -> Rule {
    read_rule(module, address, context).unwrap_or_else(|| {
        // The loader's entry point has no tables, and a fiber's stack ends with the first byte of a function.
        let guess = Rule::guess(kind_without_table(module, address));
        let is_entry = module.is_loader() && !guess.is(RuleKind::NotCode)
            || read_rule(module, address + 1, context) == Some(Rule::AT_ENTRY);
        if is_entry { Rule::of(RuleKind::Outermost) } else { guess }
    })
}

fn kind_without_table(module: &LoadedModule, address: u64) -> RuleKind {
    // SAFETY: the module stays loaded, and only what its own tables point to is read.
    let memory = unsafe { OwnMemory::new() };
    let image = module.image(&memory);
    if image.segments(&memory).next().is_some()
        && !image.segment_at(&memory, address).is_some_and(|segment| segment.executable)
    {
        return RuleKind::NotCode;
    }
    // Every Go program that can call C exports the way back.
    if image.definition(&memory, b"crosscall2").is_some() { RuleKind::Go } else { RuleKind::Unknown }
}

fn read_rule(module: &LoadedModule, address: u64, context: &mut UnwindContext<usize>) -> Option<Rule> {
    // Neither section's length is known in memory, so each is taken to run to the end of the module.
    let from = |start: usize| {
        // SAFETY: the module has a frame on this stack, so it stays loaded; gimli reads only what the tables point to.
        module
            .range
            .contains(&start)
            .then(|| unsafe { std::slice::from_raw_parts(start as _, module.range.end - start) })
    };
    let bases = BaseAddresses::default().set_eh_frame_hdr(module.eh_frame_hdr as u64);
    let header = EhFrameHdr::new(from(module.eh_frame_hdr)?, NativeEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok()?;
    let (section, bases) = (EhFrame::new(from(start as usize)?, NativeEndian), bases.set_eh_frame(start));
    let entry = match header.table() {
        Some(table) => table.fde_for_address(&section, &bases, address, Section::cie_from_offset).ok()?,
        None => section.fde_for_address(&bases, address, Section::cie_from_offset).ok()?,
    };
    if entry.is_signal_trampoline() {
        return Some(Rule::of(RuleKind::Signal));
    }
    let row = entry.unwind_info_for_address(&section, &bases, context, address).ok();
    Some(row.and_then(|row| simplify(row, &section, entry.cie().encoding())).unwrap_or(Rule::of(RuleKind::Unusual)))
}

fn simplify(row: &UnwindTableRow<usize>, section: &Section, encoding: gimli::Encoding) -> Option<Rule> {
    match row.register(RETURN_ADDRESS)? {
        RegisterRule::Undefined => return Some(Rule::of(RuleKind::Outermost)),
        RegisterRule::Offset(slot) if slot == RETURN_SLOT.into() && row.register(STACK_POINTER).is_none() => {}
        _ => return None,
    }
    // Gives the offset in `frame pointer + offset`, and whether a load follows, if that is the whole expression.
    let off_frame_pointer = |expression: &UnwindExpression<usize>| {
        let mut operations = expression.get(section).ok()?.operations(encoding);
        match [(); 3].map(|()| operations.next()) {
            [Ok(Some(Operation::RegisterOffset { register: FRAME_POINTER, offset, .. })), second, Ok(None)] => {
                match second.ok()? {
                    None => Some((offset, false)),
                    Some(Operation::Deref { size: 8, .. }) => Some((offset, true)),
                    Some(_) => None,
                }
            }
            _ => None,
        }
    };
    let (kind, offset) = match row.cfa() {
        CfaRule::RegisterAndOffset { register: STACK_POINTER, offset } => (RuleKind::StackPointer, *offset),
        CfaRule::RegisterAndOffset { register: FRAME_POINTER, offset } => (RuleKind::FramePointer, *offset),
        CfaRule::Expression(cfa) => (RuleKind::Realigned, off_frame_pointer(cfa).filter(|&(_, loads)| loads)?.0),
        CfaRule::RegisterAndOffset { .. } => return None,
    };
    let saved = match (kind, row.register(FRAME_POINTER)) {
        (RuleKind::Realigned, Some(RegisterRule::Expression(at))) if off_frame_pointer(&at) == Some((0, false)) => {
            Rule::NOT_SAVED
        }
        (RuleKind::Realigned, _) => return None,
        (_, None | Some(RegisterRule::SameValue | RegisterRule::Undefined)) => Rule::NOT_SAVED,
        (_, Some(RegisterRule::Offset(slot))) if slot < Rule::NOT_SAVED.into() => slot.try_into().ok()?,
        _ => return None,
    };
    Some(Rule::new(kind, offset.try_into().ok()?, saved))
}
