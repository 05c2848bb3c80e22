//! Finding CPython in a module, by the symbols that it exports.

use super::layout::Layout;
use crate::base::cold::Cold;
use crate::base::loader::{self, LoadedModule};
use crate::base::own_memory::OwnMemory;
use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use track_format::image::Image;

/// A loaded copy of CPython. Its methods call into it, so their callers must know that it is still loaded.
pub struct Interpreter {
    pub addresses: Range<usize>,
    /// The address of the loader's record of its module.
    pub link_map: usize,
    /// Whether it came with the program, and so is never unloaded.
    pub is_permanent: bool,
    /// As in `3.11.2`.
    pub version: String,
    /// `None` if the version is unknown.
    pub layout: Option<Layout>,
    /// The code of `_PyEval_EvalFrameDefault`.
    pub evaluator: Range<usize>,
    image: Image,
    thread_state: extern "C" fn() -> usize,
    is_finalizing: Option<extern "C" fn() -> c_int>,
}

/// The interpreter that was found last. None is ever freed.
static LATEST: AtomicPtr<Interpreter> = AtomicPtr::new(null_mut());

impl Interpreter {
    pub fn latest() -> Option<&'static Self> {
        // SAFETY: null, or a box that `in_module` leaked.
        unsafe { LATEST.load(Ordering::Acquire).as_ref() }
    }

    pub fn forget_latest(_: &Cold) {
        LATEST.store(null_mut(), Ordering::Release);
    }

    /// Gives the interpreter in a module. Of several that are loaded at once, only the first counts.
    pub fn in_module(module: &LoadedModule, _: &Cold) -> Option<&'static Self> {
        if let Some(latest) = Self::latest().filter(|latest| latest.is_loaded()) {
            return (latest.addresses == module.range).then_some(latest);
        }
        let found = Box::leak(Box::new(Self::read(module)?));
        LATEST.store(found, Ordering::Release);
        Some(found)
    }

    fn is_loaded(&self) -> bool {
        loader::find(self.addresses.start)
            .is_some_and(|module| module.range == self.addresses && module.link_map as usize == self.link_map)
    }

    fn read(module: &LoadedModule) -> Option<Self> {
        // SAFETY: the loader has read the same tables, and the module is loaded.
        let memory = unsafe { OwnMemory::new() };
        let image = module.image(&memory);
        let symbol = |name: &str| image.definition(&memory, name.as_bytes());
        let address = |name: &str| Some(symbol(name)?.address as usize);
        // SAFETY: these have their documented types in every version, and none needs a lock or a started interpreter.
        let (thread_state, is_finalizing, version) = unsafe {
            let thread_state = function(address("PyGILState_GetThisThreadState")?);
            let version = match address("Py_Version") {
                Some(number) => version_text(*(number as *const u32)),
                None => {
                    let text = function::<extern "C" fn() -> *const c_char>(address("Py_GetVersion")?)();
                    CStr::from_ptr(text).to_string_lossy().split(' ').next()?.to_owned()
                }
            };
            let is_finalizing = address("Py_IsFinalizing").or_else(|| address("_Py_IsFinalizing"));
            (thread_state, is_finalizing.map(|address| function(address)), version)
        };
        let is_free_threaded = symbol("_Py_MergeZeroLocalRefcount").is_some();
        let runtime = symbol("_PyRuntime").map_or(&[][..], |runtime| {
            // SAFETY: the variable has this size. Only its first words, which are constant, are read.
            unsafe { std::slice::from_raw_parts(runtime.address as *const usize, (runtime.size as usize / 8).min(64)) }
        });
        let layout = released_minor(&version).and_then(|minor| Layout::of(minor, is_free_threaded, runtime));
        let evaluator = symbol("_PyEval_EvalFrameDefault").map_or(0..0, |it| it.address..it.address + it.size);
        Some(Self {
            addresses: module.range.clone(),
            link_map: module.link_map as usize,
            is_permanent: loader::all().take_while(|it| !it.is_loader()).any(|it| it.link_map == module.link_map),
            layout: layout.filter(|_| is_finalizing.is_some()),
            version,
            evaluator: evaluator.start as usize..evaluator.end as usize,
            image,
            thread_state,
            is_finalizing,
        })
    }

    /// Gives the address of the calling thread's state, or 0 if it has none.
    #[inline(always)]
    pub fn thread_state(&self) -> usize {
        (self.thread_state)()
    }

    #[inline(always)]
    pub fn is_finalizing(&self) -> bool {
        self.is_finalizing.is_some_and(|is_finalizing| is_finalizing() != 0)
    }

    /// Gives a function that it exports.
    ///
    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the module is loaded, and the type is the caller's promise.
        unsafe { Some(function(self.image.definition(&OwnMemory::new(), name.as_bytes())?.address as usize)) }
    }
}

/// # Safety
/// A function of the type `F` is at the address.
pub unsafe fn function<F: Copy>(address: usize) -> F {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: by the caller.
    unsafe { std::mem::transmute_copy(&address) }
}

/// Spells out a `PY_VERSION_HEX`.
fn version_text(number: u32) -> String {
    let [major, minor, micro, release] = number.to_be_bytes();
    let stage = match release >> 4 {
        0xa => "a",
        0xb => "b",
        0xc => "rc",
        _ => return format!("{major}.{minor}.{micro}"),
    };
    format!("{major}.{minor}.{micro}{stage}{}", release & 0xf)
}

/// Gives the minor number of a version of Python 3. Structures still change in an alpha or a beta, so those have none.
fn released_minor(version: &str) -> Option<u8> {
    let (minor, rest) = version.strip_prefix("3.")?.split_once('.')?;
    minor.parse().ok().filter(|_| !rest.contains(['a', 'b']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_release_of_python_3_has_a_minor_number() {
        let minors = [0x030b_02f0, 0x030d_00c2, 0x030e_00b1, 0x0400_00f0].map(|it| released_minor(&version_text(it)));
        assert_eq!(minors, [Some(11), Some(13), None, None]);
        assert_eq!(["3.9.18+", "2.7.18", "3"].map(released_minor), [Some(9), None, None]);
    }
}
