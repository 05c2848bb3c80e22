//! Names a few functions of a stripped glibc.
//!
//! `localtime` and its like end by jumping to a hidden function, which leaves no exported name on the stack. Without
//! one, the runtime's permanent blocks could not be told from leaks. The jump gives the hidden function's address,
//! and the unwind table its extent.

use super::eh_frame::{SectionAt, UnwindTables};
use super::elf::Elf;
use object::{Architecture, Object, ObjectSection, ObjectSymbol};
use std::ops::Range;

/// Pairs of an exported function and the hidden one that it jumps to.
const JUMPS: &[(&str, &str)] = &[
    ("__cxa_atexit", "__internal_atexit"),
    ("dcgettext", "__dcigettext"),
    ("localtime", "__tz_convert"),
    ("setenv", "__add_to_environ"),
];

/// The code and the name of each hidden function that can be found in this C library.
pub fn hidden_functions(libc: &Elf) -> Vec<(Range<u64>, &'static str)> {
    let Some(file) = libc.parse() else { return Vec::new() };
    let Some(tables) = unwind_tables(&file) else { return Vec::new() };
    let follow = |symbol: object::Symbol<'_, '_>| {
        let (_, hidden) = JUMPS.iter().find(|(exported, _)| symbol.name() == Ok(exported))?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let code = section.data_range(symbol.address(), symbol.size()).ok()??;
        // Bytes inside another instruction may look like a jump, but hardly one to the very start of a function.
        let mut targets: Vec<_> = (0..code.len())
            .filter_map(|at| jump_target(file.architecture(), symbol.address().wrapping_add(at as u64), &code[at..]))
            .filter_map(|target| function_starting_at(&tables, target))
            .collect();
        targets.dedup();
        let [target] = targets.try_into().ok()?;
        Some((target, *hidden))
    };
    file.dynamic_symbols().filter_map(follow).collect()
}

/// Where `code`, which lies at `address`, jumps to if it starts with a direct jump. The file may be another
/// processor's.
fn jump_target(architecture: Architecture, address: u64, code: &[u8]) -> Option<u64> {
    let distance = match (architecture, code) {
        (Architecture::X86_64, &[0xe9, a, b, c, d, ..]) => 5 + i64::from(i32::from_le_bytes([a, b, c, d])),
        (Architecture::X86_64, &[0xeb, near, ..]) => 2 + i64::from(near as i8),
        (Architecture::Aarch64, &[a, b, c, d @ 0x14..=0x17, ..]) if address.is_multiple_of(4) => {
            i64::from(i32::from_le_bytes([a, b, c, d]) << 6 >> 4)
        }
        _ => return None,
    };
    address.checked_add_signed(distance)
}

pub(super) fn unwind_tables<'a>(file: &object::File<'a>) -> Option<UnwindTables<'a>> {
    let section = |name| {
        let section = file.section_by_name(name)?;
        Some(SectionAt { address: section.address(), bytes: section.data().ok()? })
    };
    UnwindTables::new(section(".eh_frame_hdr")?, section(".eh_frame")?, file.architecture().address_size()?.bytes())
}

fn function_starting_at(tables: &UnwindTables<'_>, address: u64) -> Option<Range<u64>> {
    let fde = tables.fde_at(address)?;
    (fde.initial_address() == address).then(|| address..fde.end_address())
}
