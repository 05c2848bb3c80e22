//! The loaded modules, and which of them a name is bound to.

use crate::base::loader;
use crate::base::own_memory::OwnMemory;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use track_format::image::{Image, Memory, Symbol};

/// The dynamic tables of a loaded module. It reads only addresses that the tables themselves give.
#[derive(Clone, Copy)]
pub struct ModuleTables {
    image: Image,
    memory: OwnMemory,
}

impl ModuleTables {
    /// # Safety
    /// These describe a module that stays loaded for as long as the result is used.
    unsafe fn new(bias: u64, headers: u64, header_count: u64) -> Self {
        // SAFETY: the loader has read the same tables, which lie in readable segments.
        let memory = unsafe { OwnMemory::new() };
        Self { image: Image::new(&memory, bias, headers, header_count), memory }
    }

    pub fn bias(&self) -> u64 {
        self.image.bias
    }

    pub fn is_this_library(&self) -> bool {
        self.image.segment_at(&self.memory, Self::is_this_library as *const () as u64).is_some()
    }

    /// # Safety
    /// The module stays loaded for as long as the result is used.
    unsafe fn of(module: &loader::LoadedModule) -> Self {
        let headers = module.program_headers();
        // SAFETY: by the caller.
        unsafe { Self::new(module.bias() as u64, headers.as_ptr() as u64, headers.len() as u64) }
    }

    pub fn is_c_library(&self) -> bool {
        self.image.is_c_library(&self.memory)
    }

    pub fn is_executable_at(&self, address: u64) -> bool {
        self.image.segment_at(&self.memory, address).is_some_and(|segment| segment.executable)
    }

    /// Gives the name and address of each function that the module exports.
    pub fn exported_functions(&self) -> impl Iterator<Item = (Vec<u8>, u64)> {
        let functions = self.image.exports(&self.memory).filter(|export| export.is_function);
        functions.map(|export| (self.memory.text(export.name).collect(), export.address))
    }

    /// Gives each word that the loader fills with a symbol's address, and a test of that symbol's name.
    pub fn slots(&self) -> impl Iterator<Item = (u64, impl Fn(&[u8]) -> bool)> {
        let slots = self.image.slots(&self.memory);
        slots.map(move |(slot, name)| (slot, move |wanted: &[u8]| self.memory.text(name).eq(wanted.iter().copied())))
    }

    /// Gives the data that is read-only after relocation, if this module is the loader.
    pub fn loader_relro(&self) -> Option<Range<u64>> {
        let relro = self.image.segments(&self.memory).find(|segment| segment.kind == libc::PT_GNU_RELRO)?;
        self.image.is_loader(&self.memory).then_some(relro.range)
    }
}

/// Visits the modules in the order of loading.
///
/// The lock on the loader's list is left alone: a child that was forked while it was held could never take it.
///
/// # Safety
/// The caller holds the loader's main lock, and afterwards uses only modules that are never unloaded.
pub unsafe fn for_each(visit: &mut dyn FnMut(ModuleTables)) {
    for module in loader::all() {
        // SAFETY: by the caller.
        visit(unsafe { ModuleTables::of(&module) });
    }
}

/// Visits the modules as [`for_each`] does, for the constructor, before the loader's records have been found.
///
/// # Safety
/// After each visit the caller uses only modules that are never unloaded.
unsafe fn for_each_at_first(mut visit: &mut dyn FnMut(ModuleTables)) {
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes a module that it keeps loaded for the call, and passes on the argument below.
        unsafe {
            let info = &*info;
            let visit = &mut *visit.cast::<&mut dyn FnMut(ModuleTables)>();
            visit(ModuleTables::new(info.dlpi_addr, info.dlpi_phdr as u64, info.dlpi_phnum.into()));
        }
        0
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

/// Gives how many modules at the start of the list surely came with the program, and this library's position in it.
///
/// Those modules are *permanent*: they are never unloaded, and the loader searches them first and in that order.
fn count_permanent() -> (usize, usize) {
    let (mut position, mut permanent, mut own) = (0, 0, 0);
    let mut visit = |module: ModuleTables| {
        if module.image.is_loader(&module.memory) || module.image.is_c_library(&module.memory) {
            permanent = position + 1;
        } else if module.is_this_library() {
            own = position;
        }
        position += 1;
    };
    // SAFETY: no module is kept.
    unsafe { for_each_at_first(&mut visit) };
    (permanent, own)
}

/// Tells whether this library came after the permanent modules. It does not allocate.
pub fn was_loaded_late() -> bool {
    let (permanent, own) = count_permanent();
    permanent != 0 && own >= permanent
}

/// Lists the permanent modules.
pub fn permanent() -> Vec<ModuleTables> {
    let mut all = Vec::new();
    // SAFETY: only the permanent ones are kept.
    unsafe { for_each_at_first(&mut |module| all.push(module)) };
    all.truncate(count_permanent().0);
    all
}

/// Lists this library, if it was preloaded, and the modules after it up to the C library. It takes no lock, since they
/// all came with the program.
pub fn permanent_from_this_library() -> Vec<ModuleTables> {
    let mut found = Vec::new();
    for module in loader::all() {
        // SAFETY: no module up to the C library is ever unloaded.
        let module = unsafe { ModuleTables::of(&module) };
        if !found.is_empty() || module.is_this_library() {
            found.push(module);
        }
        if module.is_c_library() {
            break;
        }
    }
    found
}

/// Finds what the program's calls by this name reach. `dlsym` would give the stub of a program that takes its address.
pub fn first_definition(permanent: &[ModuleTables], name: &[u8]) -> Option<(ModuleTables, Symbol)> {
    permanent.iter().find_map(|&module| Some((module, module.image.definition(&module.memory, name)?)))
}
