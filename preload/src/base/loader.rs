//! Asking the loader about its modules without taking its lock, which it holds while it calls `free`.

use super::arch::PAGE;
use super::sys::memory::is_readable;
use libc::{Elf64_Ehdr, Elf64_Phdr};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize, Ordering};
use track_format::image::{Image, Memory};

/// The public part of the loader's record of a module.
#[repr(C)]
pub struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: usize,
    next: *const LinkMap,
}

/// The loader's `struct r_debug`, which it keeps up to date for debuggers.
#[repr(C)]
struct LoaderDebug {
    version: c_int,
    modules: AtomicPtr<LinkMap>,
    breakpoint: usize,
    state: AtomicI32,
}

/// The loader's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: *const LinkMap,
    eh_frame_hdr: usize,
    reserved: [u64; 7],
}

static NO_LOADER: LoaderDebug =
    LoaderDebug { version: 0, modules: AtomicPtr::new(null_mut()), breakpoint: 0, state: AtomicI32::new(0) };
static DEBUG: AtomicPtr<LoaderDebug> = AtomicPtr::new((&raw const NO_LOADER).cast_mut());
static LOADER: ModuleRange = ModuleRange::new();
static FIND_OBJECT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Takes the addresses of `_dl_find_object` and `_r_debug`; either may be null.
pub fn prepare(find_object: *mut c_void, debug: *mut c_void) {
    FIND_OBJECT.store(find_object, Ordering::Relaxed);
    if !debug.is_null() {
        DEBUG.store(debug.cast(), Ordering::Relaxed);
        LOADER.set_to_module_of(self::debug().breakpoint);
    }
}

#[inline(always)]
fn debug() -> &'static LoaderDebug {
    // SAFETY: a static, ours or the loader's.
    unsafe { &*DEBUG.load(Ordering::Relaxed) }
}

/// Tells whether the loader is unmapping modules and freeing their records, however the unloading was asked for.
#[inline(always)]
pub fn is_unloading() -> bool {
    const RT_DELETE: i32 = 2;
    debug().state.load(Ordering::Relaxed) == RT_DELETE
}

/// Tells whether some thread is mapping modules, for the first namespace.
#[inline(always)]
pub fn is_loading() -> bool {
    const RT_ADD: i32 = 1;
    debug().state.load(Ordering::Relaxed) == RT_ADD
}

/// Tells whether this is an address of the loader's own code. It is safe to call anywhere.
pub fn is_in_loader(address: usize) -> bool {
    LOADER.get().contains(&address)
}

/// A module that stays loaded while this is used, because code in it is waiting for a call to return.
#[derive(Debug, PartialEq, Eq)]
pub struct LoadedModule {
    pub range: Range<usize>,
    pub link_map: *const LinkMap,
    /// The address of its `.eh_frame_hdr` section, or 0 if it has none.
    pub eh_frame_hdr: usize,
}

/// Tells whether the loader can find modules without its lock, which the fallback unwinder needs too.
pub fn is_lock_free() -> bool {
    !FIND_OBJECT.load(Ordering::Relaxed).is_null()
}

/// Gives false if `address` is certainly in no module. It is quick, and safe to call anywhere.
pub fn may_be_code(address: usize) -> bool {
    !is_lock_free() || find_object(address).is_some()
}

/// Gives the end of the module that holds an address, if the loader can tell without its lock. It is safe to call anywhere.
pub fn end_of_module_at(address: usize) -> Option<usize> {
    find_object(address).map(|found| found.end)
}

/// Finds the module that holds an address. Call it at start-up or in cold work, which holds up the freeing of the
/// loader's records.
pub fn find(address: usize) -> Option<LoadedModule> {
    if !is_lock_free() {
        return find_in_list(address);
    }
    let found = find_object(address)?;
    // SAFETY: the module is loaded.
    let link_map = unsafe { found.link_map.as_ref() }?;
    // For a program with gaps between its segments the loader gives the range of just one.
    let whole = is_program(link_map).then(|| describe(link_map)).flatten();
    whole.or(Some(LoadedModule { range: found.start..found.end, link_map, eh_frame_hdr: found.eh_frame_hdr }))
}

fn find_object(address: usize) -> Option<FoundObject> {
    type FindObject = Option<extern "C" fn(usize, &mut FoundObject) -> c_int>;
    // SAFETY: this is the signature of `_dl_find_object`, which is async-signal-safe.
    let find = unsafe { std::mem::transmute::<*mut c_void, FindObject>(FIND_OBJECT.load(Ordering::Relaxed)) }?;
    let mut found = FoundObject { flags: 0, start: 0, end: 0, link_map: null(), eh_frame_hdr: 0, reserved: [0; 7] };
    (find(address, &mut found) == 0).then_some(found)
}

// The linked copy of libgcc's unwinder calls this, and would otherwise keep the library from loading before glibc 2.35.
#[cfg(all(feature = "hooks", not(test)))]
super::arch::define_hidden!("_dl_find_object" => find_object_for_unwinder);

extern "C" fn find_object_for_unwinder(address: usize, found: &mut MaybeUninit<FoundObject>) -> c_int {
    let from_list = |LoadedModule { range, link_map, eh_frame_hdr }| FoundObject {
        flags: 0,
        start: range.start,
        end: range.end,
        link_map,
        eh_frame_hdr,
        reserved: [0; 7],
    };
    let object = if is_lock_free() { find_object(address) } else { find_in_list(address).map(from_list) };
    object.map(|object| found.write(object)).map_or(-1, |_| 0)
}

fn is_program(link_map: &LinkMap) -> bool {
    std::ptr::eq(link_map, debug().modules.load(Ordering::Relaxed))
}

fn records() -> impl Iterator<Item = &'static LinkMap> {
    // SAFETY: the loader unlinks a record before it frees it, and that `free` waits for cold work to end.
    unsafe { std::iter::successors(debug().modules.load(Ordering::Acquire).as_ref(), |map| map.next.as_ref()) }
}

/// Lists the modules in the order of loading. The caller holds the loader's lock.
pub fn all() -> impl Iterator<Item = LoadedModule> {
    records().filter_map(|record| find(record.dynamic))
}

/// Gives the address of the record of the module that was mapped last. Call it in cold work.
pub fn last_record() -> usize {
    records().last().map_or(0, |record| std::ptr::from_ref(record) as usize)
}

/// Lists the modules that follow a record and are still being loaded. The caller holds the loader's lock.
pub fn loading_after(known: usize) -> impl Iterator<Item = LoadedModule> {
    let later = records().skip_while(move |&record| std::ptr::from_ref(record) as usize != known).skip(1);
    // The loader's index gets a module once it is relocated.
    later.filter(|record| find_object(record.dynamic).is_none()).filter_map(describe)
}

/// Searches the loader's list, for glibc before 2.35.
fn find_in_list(address: usize) -> Option<LoadedModule> {
    let link_map = records().filter(|map| map.bias <= address).max_by_key(|map| map.bias)?;
    describe(link_map).filter(|module| module.range.contains(&address))
}

fn describe(link_map: &LinkMap) -> Option<LoadedModule> {
    let segments = segments(link_map, link_map.bias);
    let mapped = || segments.iter().filter(|it| it.p_type == libc::PT_LOAD).map(|it| place(link_map, it));
    let range = mapped().map(|it| it.start / PAGE * PAGE).min()?..mapped().map(|it| it.end).max()?;
    let tables = segments.iter().find(|it| it.p_type == libc::PT_GNU_EH_FRAME);
    let eh_frame_hdr = tables.map_or(0, |it| place(link_map, it).start);
    Some(LoadedModule { range, link_map, eh_frame_hdr })
}

fn place(link_map: &LinkMap, segment: &Elf64_Phdr) -> Range<usize> {
    let start = link_map.bias.wrapping_add(segment.p_vaddr as usize);
    start..start.wrapping_add(segment.p_memsz as usize)
}

/// Gives the program headers of the module that is mapped from `start`; none if they cannot be found.
fn segments(link_map: &LinkMap, start: usize) -> &[Elf64_Phdr] {
    // SAFETY: the program's headers stay where the auxiliary vector says; a library's are probed first.
    unsafe {
        let (first, count) = if is_program(link_map) {
            (libc::getauxval(libc::AT_PHDR) as usize, libc::getauxval(libc::AT_PHNUM) as usize)
        } else if is_readable(start) && *(start as *const [u8; 4]) == *b"\x7fELF" {
            let header = &*(start as *const Elf64_Ehdr);
            (start.wrapping_add(header.e_phoff as usize), header.e_phnum.into())
        } else {
            return &[];
        };
        let readable = is_readable(first) && is_readable(first + count * size_of::<Elf64_Phdr>() - 8);
        if readable && first % 8 == 0 { std::slice::from_raw_parts(first as _, count) } else { &[] }
    }
}

impl LoadedModule {
    fn record(&self) -> &LinkMap {
        // SAFETY: the module is still loaded.
        unsafe { &*self.link_map }
    }

    pub fn is_loader(&self) -> bool {
        self.range.contains(&debug().breakpoint)
    }

    pub fn bias(&self) -> usize {
        self.record().bias
    }

    /// Gives the path that the loader used, which may be relative. It is empty for the program itself.
    pub fn name(&self) -> &[u8] {
        // SAFETY: the loader keeps the string with the record.
        if self.record().name.is_null() { b"" } else { unsafe { CStr::from_ptr(self.record().name) }.to_bytes() }
    }

    pub fn program_headers(&self) -> &[Elf64_Phdr] {
        segments(self.record(), self.range.start)
    }

    /// Gives the bytes of the segments that nothing writes to.
    pub fn read_only_segments(&self) -> Vec<&[u8]> {
        let is_read_only = |it: &&Elf64_Phdr| it.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R;
        let mapped = self.program_headers().iter().filter(|it| it.p_type == libc::PT_LOAD).filter(is_read_only);
        let places = mapped.map(|segment| place(self.record(), segment));
        let readable = places.filter(|it| is_readable(it.start) && is_readable(it.end.wrapping_sub(8)));
        // SAFETY: the loader has mapped each whole, and both its ends were probed.
        readable.map(|it| unsafe { std::slice::from_raw_parts(it.start as _, it.len()) }).collect()
    }

    /// Gives the module's dynamic tables.
    pub fn image(&self, memory: &impl Memory) -> Image {
        let headers = self.program_headers();
        Image::new(memory, self.bias() as u64, headers.as_ptr() as u64, headers.len() as u64)
    }

    /// Gives the module's build id, which is empty if there is none.
    pub fn build_id(&self) -> &[u8] {
        let notes = self.program_headers().iter().filter(|it| it.p_type == libc::PT_NOTE);
        let mut found = notes.filter_map(|segment| {
            let place = place(self.record(), segment);
            let mapped = is_readable(place.start) && is_readable(place.end.wrapping_sub(8));
            // SAFETY: both ends were probed, and notes are a few dozen bytes.
            let notes = mapped.then(|| unsafe { std::slice::from_raw_parts(place.start as _, place.len()) })?;
            build_id_in(notes, segment.p_align.clamp(4, 8) as usize)
        });
        found.next().unwrap_or_default()
    }
}

/// The addresses of one module, kept where any thread can read them. It starts empty.
pub struct ModuleRange([AtomicUsize; 2]);

impl ModuleRange {
    pub const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; 2])
    }

    pub fn set_to_module_of(&self, address: usize) {
        if let Some(module) = find(address) {
            self.0[0].store(module.range.start, Ordering::Relaxed);
            self.0[1].store(module.range.end, Ordering::Relaxed);
        }
    }

    pub fn get(&self) -> Range<usize> {
        self.0[0].load(Ordering::Relaxed)..self.0[1].load(Ordering::Relaxed)
    }
}

fn build_id_in(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at * 4..)?.first_chunk()?) as usize);
        let (name_end, length, kind) = (12 + word(0)?, word(1)?, word(2)?);
        let start = name_end.next_multiple_of(alignment);
        if kind == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
            return notes.get(start..start + length.min(64));
        }
        notes = notes.get((start + length).next_multiple_of(alignment)..)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_search_agrees_with_dladdr() {
        // SAFETY: plain look-ups.
        let lookup = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
        prepare(lookup(c"_dl_find_object"), lookup(c"_r_debug"));
        for address in [find_in_list as *const () as usize, lookup(c"malloc") as usize] {
            let module = find_in_list(address).unwrap();
            // SAFETY: zeroes are a valid `Dl_info`, which `dladdr` fills.
            let info = unsafe {
                let mut info: libc::Dl_info = std::mem::zeroed();
                assert_ne!(libc::dladdr(address as _, &mut info), 0);
                info
            };
            assert_eq!(module.range.start, info.dli_fbase as usize);
            assert_eq!(module.eh_frame_hdr, find(address).unwrap().eh_frame_hdr);
            assert!(module.build_id().len() >= 8);
        }
        let on_the_stack = 0;
        assert_eq!(find_in_list(&raw const on_the_stack as usize), None);
    }
}
