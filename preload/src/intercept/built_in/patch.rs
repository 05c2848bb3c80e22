//! Writing the jumps over an allocator's entry points: all of them, or none.

use super::names::Entry;
use super::shape::Shape;
use crate::base::arch::{self, Bypass, Code, JUMP_BYTES, PAGE, STUB_BYTES, STUB_REACH};
use crate::base::loader::LoadedModule;
use crate::base::local::{Inside, local};
use crate::base::own_memory::OwnMemory;
use crate::base::sys::memory;
use rustix::mm::{MprotectFlags, mprotect};
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use track_format::built_in::Outcome;

crate::base::sys::seccomp::system_calls![SYS_mprotect];

const RUNNABLE: MprotectFlags = MprotectFlags::READ.union(MprotectFlags::EXEC);

/// Why nothing was patched, and the function that is to blame.
pub struct Refusal {
    pub outcome: Outcome,
    pub function: String,
}

impl From<Outcome> for Refusal {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, function: String::new() }
    }
}

/// The mapping that holds a stub for each entry point, in the order of their addresses.
pub struct Stubs(pub Range<usize>);

impl Stubs {
    /// Maps room that every instruction of the module can reach. The room above a program is left to its heap.
    fn map_near(module: &Range<usize>, count: usize) -> Option<Self> {
        let bytes = (count * STUB_BYTES).next_multiple_of(PAGE);
        let below = (0..19).filter_map(|step| module.start.checked_sub(bytes + (PAGE << step)));
        [0].into_iter().chain(below).find_map(|hint| {
            let start = memory::map_near(hint, bytes)?.addr().get();
            let stubs = Self(start..start + bytes);
            if stubs.0.end.max(module.end) - start.min(module.start) <= STUB_REACH {
                return Some(stubs);
            }
            // SAFETY: it was just mapped.
            unsafe { stubs.unmap() };
            None
        })
    }

    /// # Safety
    /// No jump leads here, and this is done once.
    pub unsafe fn unmap(&self) {
        // SAFETY: by the caller, and a mapping's address is not null.
        unsafe { memory::unmap(NonNull::new_unchecked(self.0.start as *mut u8), self.0.len()) };
    }
}

/// Leads the entry points to their hooks. No other thread can be running the module's code.
pub fn apply(
    module: &LoadedModule,
    entries: &BTreeMap<usize, Entry>,
    hook_for: fn(Shape) -> usize,
) -> Result<Stubs, Refusal> {
    let stubs = Stubs::map_near(&module.range, entries.len()).ok_or(Outcome::Forbidden)?;
    let written = fill(&stubs, module, entries, hook_for)
        .and_then(|jumps| write(module, &jumps).ok_or(Outcome::Forbidden.into()));
    if written.is_err() {
        // SAFETY: no jump was written.
        unsafe { stubs.unmap() };
    }
    written.map(|()| stubs)
}

type Jump = (usize, [u8; JUMP_BYTES]);

/// Gives the segment of plain code that holds an address.
fn code_segment(module: &LoadedModule, address: usize) -> Option<Range<usize>> {
    let code = module.program_headers().iter().filter(|it| it.p_type == libc::PT_LOAD);
    let mut code = code.filter(|it| it.p_flags == libc::PF_R | libc::PF_X).map(|it| {
        let start = module.bias().wrapping_add(it.p_vaddr as usize);
        start..start + it.p_filesz as usize
    });
    code.find(|range| range.contains(&address))
}

/// Writes the stubs, and gives the jumps that would lead to them.
fn fill(
    stubs: &Stubs,
    module: &LoadedModule,
    entries: &BTreeMap<usize, Entry>,
    hook_for: fn(Shape) -> usize,
) -> Result<Vec<Jump>, Refusal> {
    let offset = local().inside.as_ptr().addr().wrapping_sub(arch::thread_pointer()) as i32;
    let bypass = Bypass { offset, value: Inside::Allocator as u8 };
    // SAFETY: the module stays loaded, and the loader reads the same tables.
    let is_fixed = !module.image(&unsafe { OwnMemory::new() }).relocates_code;
    let mut jumps = Vec::new();
    for ((&address, entry), at) in entries.iter().zip(stubs.0.clone().step_by(STUB_BYTES)) {
        let unmovable = || Refusal { outcome: Outcome::Unmovable, function: entry.name.clone() };
        let segment = code_segment(module, address).filter(|_| is_fixed).ok_or_else(unmovable)?;
        // SAFETY: the loader has mapped the segment, and nothing writes to it while this is used.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) };
        let code = Code { address, size: entry.size, bytes };
        let is_apart = entries.range(address + 1..address + JUMP_BYTES).next().is_none();
        let stub = code.stub(at, hook_for(entry.shape), bypass).filter(|_| is_apart && entry.size != 0);
        if let Some((stub, jump)) = stub.zip(arch::jump(address, at)) {
            // SAFETY: the mapping has this stub's room, and is still writable.
            unsafe { (at as *mut u8).copy_from_nonoverlapping(stub.as_ptr(), stub.len()) };
            jumps.push((address, jump));
        } else if entry.shape != Shape::Upkeep && !code.forwards_to().is_some_and(|it| entries.contains_key(&it)) {
            return Err(unmovable());
        }
    }
    // SAFETY: the mapping is the recorder's.
    unsafe { mprotect(stubs.0.start as _, stubs.0.len(), RUNNABLE) }.map_err(|_| Outcome::Forbidden)?;
    Ok(jumps)
}

/// Writes all the jumps, or else none.
fn write(module: &LoadedModule, jumps: &[Jump]) -> Option<()> {
    let pages = jumps.chunk_by(|one, next| code_segment(module, one.0) == code_segment(module, next.0));
    let pages: Vec<_> = pages.map(|run| run[0].0 / PAGE * PAGE..run[run.len() - 1].0 + JUMP_BYTES).collect();
    // SAFETY: these are pages of code. They stay executable throughout, since a policy might not let them become so again.
    let protect = |pages: &Range<usize>, flags| unsafe { mprotect(pages.start as _, pages.len(), flags) }.is_ok();
    let is_writable = pages.iter().all(|pages| protect(pages, RUNNABLE | MprotectFlags::WRITE));
    for &(address, jump) in jumps.iter().filter(|_| is_writable) {
        // SAFETY: the bytes are writable, no thread is running them, and their stub is ready.
        unsafe { (address as *mut [u8; JUMP_BYTES]).write(jump) };
    }
    for pages in &pages {
        protect(pages, RUNNABLE);
    }
    is_writable.then_some(())
}
