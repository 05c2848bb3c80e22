//! Points the program's calls at the hooks, and back.
//!
//! Slots that the loader has filled are rewritten. So is each function's entry in the symbol table of the module that
//! defines it: the loader itself then binds lazy slots, and modules that it loads later, to the hooks.

use super::modules::{self, ModuleTables};
use crate::base::arch::{self, PAGE};
use crate::base::sys;
use rustix::io::Result;
use rustix::mm::{MprotectFlags, mprotect};
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::image::Symbol;

crate::base::sys::seccomp::system_calls![SYS_futex, SYS_mprotect];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Towards {
    Hooks,
    Originals,
}

struct Hook {
    name: Vec<u8>,
    address: u64,
    home: ModuleTables,
    original: Symbol,
}

impl Hook {
    /// Gives the value that a slot has, and the value that it is to get.
    fn change(&self, towards: Towards) -> (u64, u64) {
        match towards {
            Towards::Hooks => (self.original.address, self.address),
            Towards::Originals => (self.address, self.original.address),
        }
    }
}

pub struct Redirection {
    hooks: Vec<Hook>,
}

impl Redirection {
    /// Plans to redirect every function that this library exports and the program would otherwise find elsewhere.
    ///
    /// # Safety
    /// The caller holds the loader's main lock.
    pub unsafe fn plan(permanent: &[ModuleTables]) -> std::result::Result<Self, String> {
        let mut exports = Vec::new();
        let mut add_exports = |module: ModuleTables| {
            if module.is_this_library() {
                exports.extend(module.exported_functions());
            }
        };
        // SAFETY: by the caller, and no visited module is kept.
        unsafe { modules::for_each(&mut add_exports) };
        Self::of(exports.into_iter(), permanent)
    }

    /// Plans to lead the first definition of each name among some permanent modules to the hook at an address.
    pub fn of(
        wanted: impl Iterator<Item = (Vec<u8>, u64)>,
        homes: &[ModuleTables],
    ) -> std::result::Result<Self, String> {
        let hook = |(name, address): (Vec<u8>, u64)| {
            let (home, original) = modules::first_definition(homes, &name)?;
            Some(Hook { name, address, home, original })
        };
        let mut hooks: Vec<_> = wanted.filter_map(hook).collect();
        hooks.sort_by_key(|hook| hook.original.value_at);
        match hooks.iter().find(|hook| !hook.original.is_function) {
            Some(hook) => Err(format!("its {} is chosen at run time", sys::stderr::printable(&hook.name))),
            None => Ok(Self { hooks }),
        }
    }

    /// Drops the functions that another plan redirects.
    pub fn leave_out(&mut self, other: &Self) {
        self.hooks.retain(|hook| other.hooks.iter().all(|it| it.original.value_at != hook.original.value_at));
    }

    /// Gives the address of the function of this name, if it is redirected.
    pub fn original(&self, name: &[u8]) -> Option<u64> {
        self.hooks.iter().find(|hook| hook.name == name).map(|hook| hook.original.address)
    }

    /// Changes every loaded module, and goes on past a failure.
    ///
    /// # Safety
    /// The caller holds the loader's main lock.
    pub unsafe fn apply_to_all(&self, towards: Towards) -> Result<()> {
        // SAFETY: by the caller, and no visited module is kept.
        self.apply(towards, |visit| unsafe { modules::for_each(visit) })
    }

    /// Changes the modules that `each` lists, and goes on past a failure.
    pub fn apply(&self, towards: Towards, each: impl FnOnce(&mut dyn FnMut(ModuleTables))) -> Result<()> {
        let mut writer = SlotWriter { open: None, outcome: Ok(()) };
        for hook in &self.hooks {
            let (from, to) = hook.change(towards);
            let bias = hook.home.bias();
            // SAFETY: the word is in the symbol table of a permanent module.
            unsafe {
                writer.replace(hook.home, hook.original.value_at, (from.wrapping_sub(bias), to.wrapping_sub(bias)))
            };
        }
        each(&mut |module| {
            if !module.is_this_library() {
                self.rewrite(module, towards, &mut writer);
            }
        });
        writer.close();
        writer.outcome
    }

    fn rewrite(&self, module: ModuleTables, towards: Towards, writer: &mut SlotWriter) {
        let mut offer = |slot: u64, is_for: &dyn Fn(&[u8]) -> bool| {
            // SAFETY: both loops below offer aligned words of the module's data.
            unsafe {
                let value = arch::read_word(slot as usize) as u64;
                if let Some(hook) = self.hooks.iter().find(|hook| hook.change(towards).0 == value && is_for(&hook.name))
                {
                    writer.replace(module, slot, hook.change(towards));
                }
            }
        };
        for (slot, is_for) in module.slots().filter(|(slot, _)| slot.is_multiple_of(8)) {
            offer(slot, &is_for);
        }
        // The loader keeps pointers to the allocator that no relocation names. Its `free` tells of unloaded modules.
        let relro = module.loader_relro().unwrap_or_default();
        for slot in (relro.start.next_multiple_of(8)..relro.end).step_by(8) {
            offer(slot, &|wanted| matches!(wanted, b"malloc" | b"calloc" | b"realloc" | b"free"));
        }
    }
}

/// A writer of words into modules, which keeps one read-only page writable at a time.
struct SlotWriter {
    open: Option<(usize, MprotectFlags)>,
    outcome: Result<()>,
}

impl SlotWriter {
    /// Replaces a word if it is `from`. If it is not, the program may have its own use for that pointer in its data.
    ///
    /// # Safety
    /// `address` is that of an aligned word of the module.
    unsafe fn replace(&mut self, module: ModuleTables, address: u64, (from, to): (u64, u64)) {
        // SAFETY: by the caller; others too read and write the word whole.
        let word = unsafe { AtomicU64::from_ptr(address as *mut u64) };
        if word.load(Ordering::Relaxed) == from {
            match self.open_page(module, address) {
                Ok(()) => _ = word.compare_exchange(from, to, Ordering::SeqCst, Ordering::Relaxed),
                failure => self.outcome = failure,
            }
        }
    }

    fn open_page(&mut self, module: ModuleTables, address: u64) -> Result<()> {
        let page = address as usize / PAGE * PAGE;
        if self.open.is_some_and(|(open, _)| open == page) || is_writable(address) {
            return Ok(());
        }
        self.close();
        let mut rights = MprotectFlags::READ;
        rights.set(MprotectFlags::EXEC, module.is_executable_at(address));
        // SAFETY: it only adds a right.
        unsafe { mprotect(page as _, PAGE, rights | MprotectFlags::WRITE) }?;
        self.open = Some((page, rights));
        Ok(())
    }

    fn close(&mut self) {
        if let Some((page, rights)) = self.open.take() {
            // SAFETY: the page gets the rights that it had.
            let _ = unsafe { mprotect(page as _, PAGE, rights) };
        }
    }
}

fn is_writable(address: u64) -> bool {
    let (unused, add_nothing) = (0_u32, libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0) as usize);
    let operation = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as usize;
    let args = [&raw const unused as usize, operation, 0, 0, address as usize, add_nothing];
    // SAFETY: the kernel adds 0 to the word atomically, or fails. Nobody waits on a pointer to a function.
    unsafe { arch::syscall(libc::SYS_futex, args) >= 0 }
}
