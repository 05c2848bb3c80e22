//! Points the program's calls at the hooks, and back.
//!
//! Slots that the loader has filled are rewritten. So is each function's entry in the symbol table of the module that
//! defines it: the loader itself then binds lazy slots, and modules that it loads later, to the hooks.

use super::modules::{self, Own};
use crate::arch::{self, PAGE};
use crate::sys;
use rustix::io::Result;
use rustix::mm::{MprotectFlags, mprotect};
use std::sync::atomic::{AtomicU64, Ordering};
use track_format::image::{Image, Memory, Symbol};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Towards {
    Hooks,
    Originals,
}

struct Hook {
    name: Vec<u8>,
    address: u64,
    home: Image,
    original: Symbol,
}

impl Hook {
    /// What a slot has, and what it gets.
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
    /// Of every function that this library exports and the program would otherwise find elsewhere.
    pub fn plan(permanent: &[Image]) -> std::result::Result<Self, String> {
        let mut hooks = Vec::new();
        modules::for_each(&mut |module| {
            let exports = modules::is_this_library(module).then(|| module.exports(&Own)).into_iter().flatten();
            hooks.extend(exports.filter(|export| export.is_function).filter_map(|export| {
                let name: Vec<u8> = Own.text(export.name).collect();
                let (home, original) = modules::first_definition(permanent, &name)?;
                Some(Hook { name, address: export.address, home, original })
            }));
        });
        hooks.sort_by_key(|hook| hook.original.value_at);
        match hooks.iter().find(|hook| !hook.original.is_function) {
            Some(hook) => Err(format!("its {} is chosen at run time", sys::stderr::printable(&hook.name))),
            None => Ok(Self { hooks }),
        }
    }

    /// Changes the modules that `each` lists, which must stay loaded meanwhile. It goes on past a failure.
    pub fn apply(&self, towards: Towards, each: impl FnOnce(&mut dyn FnMut(Image))) -> Result<()> {
        let mut pen = Pen { open: None, outcome: Ok(()) };
        for hook in &self.hooks {
            let ((from, to), bias) = (hook.change(towards), hook.home.bias);
            pen.replace(hook.home, hook.original.value_at, (from.wrapping_sub(bias), to.wrapping_sub(bias)));
        }
        each(&mut |module| {
            if !modules::is_this_library(module) {
                self.rewrite(module, towards, &mut pen);
            }
        });
        pen.close();
        pen.outcome
    }

    fn rewrite(&self, module: Image, towards: Towards, pen: &mut Pen) {
        let mut offer = |slot: u64, is_for: &dyn Fn(&[u8]) -> bool| {
            let value = Own.number(slot, 8);
            let fits = |hook: &&Hook| Some(hook.change(towards).0) == value && is_for(&hook.name);
            self.hooks.iter().find(fits).inspect(|hook| pen.replace(module, slot, hook.change(towards)));
        };
        for (slot, name) in module.slots(&Own).filter(|(slot, _)| slot.is_multiple_of(8)) {
            offer(slot, &|wanted| Own.text(name).eq(wanted.iter().copied()));
        }
        // The loader keeps pointers to the allocator that no relocation names. Its `free` tells of unloaded modules.
        let sealed = module.segments(&Own).find(|it| it.kind == libc::PT_GNU_RELRO && module.is_loader(&Own));
        for slot in sealed.into_iter().flat_map(|it| (it.range.start.next_multiple_of(8)..it.range.end).step_by(8)) {
            offer(slot, &|wanted| matches!(wanted, b"malloc" | b"calloc" | b"realloc" | b"free"));
        }
    }
}

/// Writes words, and keeps one read-only page open at a time.
struct Pen {
    open: Option<(usize, MprotectFlags)>,
    outcome: Result<()>,
}

impl Pen {
    /// Does nothing unless the word is `from`: the program may have its own use for a pointer in its data.
    fn replace(&mut self, module: Image, address: u64, (from, to): (u64, u64)) {
        // SAFETY: an aligned word of a loaded module, which others too read and write whole.
        let word = unsafe { AtomicU64::from_ptr(address as *mut u64) };
        if word.load(Ordering::Relaxed) == from {
            match self.open_page(module, address) {
                Ok(()) => _ = word.compare_exchange(from, to, Ordering::SeqCst, Ordering::Relaxed),
                failure => self.outcome = failure,
            }
        }
    }

    fn open_page(&mut self, module: Image, address: u64) -> Result<()> {
        let page = address as usize / PAGE * PAGE;
        if self.open.is_some_and(|(open, _)| open == page) || is_writable(address) {
            return Ok(());
        }
        self.close();
        let mut rights = MprotectFlags::READ;
        rights.set(MprotectFlags::EXEC, module.segment_at(&Own, address).is_some_and(|it| it.executable));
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
