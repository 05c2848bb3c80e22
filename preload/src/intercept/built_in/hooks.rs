//! The hooks that patched entry points lead to, one for each way in which a function takes and gives blocks.
//!
//! An allocation is recorded once its call has returned, and a free before its call begins.

use super::inside::{Arguments, call_quietly, is_programs, is_programs_allocation};
use super::shape::Shape;
use super::{annotated, found};
use crate::base::arch::{Caller, Original, SavedCall, hook_that_may_throw};
use crate::base::local::{Inside, local};
use crate::base::real::Pointer;
use crate::core::loading;
use crate::intercept::blocks;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

/// One call of an entry point.
#[derive(Clone, Copy)]
struct Call {
    arguments: Arguments,
    caller: Caller,
    original: Original,
}

/// Gives a hook whose body has the [`Call`].
macro_rules! hook {
    (|$call:ident| $body:expr) => {{
        unsafe extern "C" fn hook(
            a: usize,
            b: usize,
            c: usize,
            d: usize,
            e: usize,
            f: usize,
            caller: Caller,
            original: Original,
        ) -> usize {
            let $call = Call { arguments: [a, b, c, d, e, f], caller, original };
            $body
        }
        hook as *const () as usize
    }};
}

/// Gives the address of the hook.
pub fn hook_for(shape: Shape) -> usize {
    match shape {
        Shape::Size0 => hook!(|call| call.allocate(call.arguments[0])),
        Shape::Size1 => hook!(|call| call.allocate(call.arguments[1])),
        Shape::Product0 => hook!(|call| {
            loading::notice(call.caller);
            call.allocate(call.product(0))
        }),
        Shape::Product1 => hook!(|call| call.allocate(call.product(1))),
        Shape::PosixMemalign => hook!(|call| call.posix_memalign()),
        Shape::Text => hook!(|call| call.copy_text()),
        Shape::New0 => {
            hook_that_may_throw!(before_new::<0, false, false>, after_new::<0, false, false>, on_exception)
        }
        Shape::New1 => {
            hook_that_may_throw!(before_new::<1, false, false>, after_new::<1, false, false>, on_exception)
        }
        Shape::NewProduct0 => {
            hook_that_may_throw!(before_new::<0, true, false>, after_new::<0, true, false>, on_exception)
        }
        Shape::NewProduct1 => {
            hook_that_may_throw!(before_new::<1, true, false>, after_new::<1, true, false>, on_exception)
        }
        Shape::Renew => {
            hook_that_may_throw!(before_new::<1, false, true>, after_new::<1, false, true>, on_exception)
        }
        Shape::RenewProduct => {
            hook_that_may_throw!(before_new::<1, true, true>, after_new::<1, true, true>, on_exception)
        }
        Shape::Resize0 => hook!(|call| call.resize(0, call.arguments[1])),
        Shape::Resize1 => hook!(|call| call.resize(1, call.arguments[2])),
        Shape::ResizeProduct0 => hook!(|call| call.resize(0, call.product(1))),
        Shape::ResizeProduct1 => hook!(|call| call.resize(1, call.product(2))),
        Shape::ResizeOrFree0 => hook!(|call| call.resize_or_free(0)),
        Shape::ResizeOrFree1 => hook!(|call| call.resize_or_free(1)),
        Shape::Reallocarr => hook!(|call| call.reallocarr()),
        Shape::Expand => hook!(|call| call.resize_in_place(|block| (block != 0).then_some(call.arguments[1]))),
        Shape::Xallocx => hook!(|call| {
            let [_, least, extra, ..] = call.arguments;
            call.resize_in_place(|size| (size >= least).then(|| size.min(least.saturating_add(extra))))
        }),
        Shape::Free => hook!(|call| {
            if is_programs() {
                record_free(call.arguments[0] as Pointer, call.caller);
            }
            // None takes more, and these need not be saved.
            let [a, b, c, ..] = call.arguments;
            Call { arguments: [a, b, c, 0, 0, 0], ..call }.pass_on()
        }),
        Shape::FreesUnseen => hook!(|call| {
            if call.arguments[0] != 0 && is_programs() {
                found::notice_unseen_frees(call.original);
            }
            call.pass_on()
        }),
        Shape::Mallctl => hook!(|call| call.mallctl()),
        Shape::Upkeep => hook!(|call| call.pass_on()),
    }
}

static ARE_SIZES_IN_DOUBT: AtomicBool = AtomicBool::new(false);

/// Keeps scans from clearing new blocks, since a misread size would reach past them.
pub fn doubt_sizes() {
    ARE_SIZES_IN_DOUBT.store(true, Ordering::Relaxed);
}

#[inline(always)]
fn record_allocation(block: Pointer, size: usize, caller: Caller) {
    if ARE_SIZES_IN_DOUBT.load(Ordering::Relaxed) {
        record_untouched(block, size, caller);
    } else if !block.is_null() {
        annotated::notice_allocation(block);
        blocks::allocate(size, caller, move |_| block);
    }
}

/// Records an allocation whose contents a scan must not clear.
#[inline(always)]
fn record_untouched(block: Pointer, size: usize, caller: Caller) {
    if !block.is_null() {
        annotated::notice_allocation(block);
        blocks::announce(block, size, caller);
    }
}

#[inline(always)]
fn record_free(block: Pointer, caller: Caller) {
    if !block.is_null() && annotated::takes_free(block) {
        blocks::release(block, caller, drop);
    }
}

impl Call {
    #[inline(always)]
    fn pass_on(self) -> usize {
        // SAFETY: the program's own call, passed on.
        unsafe { call_quietly(self.original.address(), self.arguments) }
    }

    #[inline(always)]
    fn counts(self, size: usize) -> bool {
        is_programs_allocation(size, self.caller, self.original)
    }

    #[inline(always)]
    fn product(self, first: usize) -> usize {
        self.arguments[first].saturating_mul(self.arguments[first + 1])
    }

    #[inline(always)]
    fn allocate(self, size: usize) -> usize {
        let block = self.pass_on();
        if self.counts(size) {
            record_allocation(block as Pointer, size, self.caller);
        }
        block
    }

    fn posix_memalign(self) -> usize {
        let ([out, _, size, ..], error) = (self.arguments, self.pass_on());
        if error as c_int == 0 && self.counts(size) {
            // SAFETY: success has written the block's address there.
            record_allocation(unsafe { *(out as *const Pointer) }, size, self.caller);
        }
        error
    }

    fn copy_text(self) -> usize {
        let copy = self.pass_on();
        // SAFETY: the result is null or a C string.
        let size = (copy != 0).then(|| unsafe { CStr::from_ptr(copy as _) }.count_bytes() + 1);
        if let Some(size) = size.filter(|&size| self.counts(size)) {
            record_untouched(copy as Pointer, size, self.caller);
        }
        copy
    }

    #[inline(always)]
    fn resize(self, position: usize, size: usize) -> usize {
        self.record_resize(self.arguments[position] as Pointer, size, move || self.pass_on() as Pointer) as usize
    }

    /// Records a resizing around the call that does it.
    #[inline(always)]
    fn record_resize(self, old: Pointer, size: usize, real: impl FnOnce() -> Pointer) -> Pointer {
        if !self.counts(size) {
            return real();
        }
        let block = if old.is_null() {
            let block = real();
            record_allocation(block, size, self.caller);
            block
        } else if annotated::takes_free(old) {
            blocks::reallocate(old, size, self.caller, move |_, _| real())
        } else {
            let block = real();
            record_untouched(block, size, self.caller);
            block
        };
        annotated::notice_allocation(block);
        block
    }

    fn resize_or_free(self, position: usize) -> usize {
        let (old, size) = (self.arguments[position], self.arguments[position + 1]);
        let block = self.resize(position, size);
        if block == 0 && old != 0 && size != 0 && self.counts(size) {
            blocks::release(old as Pointer, self.caller, drop);
        }
        block
    }

    fn reallocarr(self) -> usize {
        let place = self.arguments[0] as *const Pointer;
        if place.is_null() {
            return self.pass_on();
        }
        let mut error = 0;
        // SAFETY: the argument holds the block's address, which success replaces.
        unsafe {
            self.record_resize(*place, self.product(1), || {
                error = self.pass_on();
                if error as c_int == 0 { *place } else { null_mut() }
            });
        }
        error
    }

    /// `new_size` reads the call's result. No other thread can be given the block, so the record may come afterwards.
    fn resize_in_place(self, new_size: impl FnOnce(usize) -> Option<usize>) -> usize {
        let (block, result) = (self.arguments[0] as Pointer, self.pass_on());
        if let Some(size) = new_size(result) {
            self.record_resize(block, size, || block);
        }
        result
    }

    fn mallctl(self) -> usize {
        let error = self.pass_on();
        if error as c_int == 0 && is_programs() {
            // SAFETY: the allocator has just read the name.
            let name = unsafe { CStr::from_ptr(self.arguments[0] as _) }.to_bytes();
            if name.starts_with(b"arena.") && (name.ends_with(b".reset") || name.ends_with(b".destroy")) {
                found::notice_unseen_frees(self.original);
            }
        }
        error
    }
}

fn size_of_new(call: &SavedCall, first: usize, is_product: bool) -> usize {
    call.arguments[first].saturating_mul(if is_product { call.arguments[first + 1] } else { 1 })
}

/// Marks the thread for a call that may throw. A `new_handler` may run in it, whose calls count.
extern "C" fn before_new<const FIRST: usize, const PRODUCT: bool, const RESIZES: bool>(call: &mut SavedCall) {
    if RESIZES && is_programs() {
        record_free(call.arguments[0] as Pointer, call.caller);
    }
    call.kept = local().new_size.replace(size_of_new(call, FIRST, PRODUCT).max(1));
    local().inside.set(if RESIZES { Inside::Allocator } else { Inside::New });
}

extern "C" fn after_new<const FIRST: usize, const PRODUCT: bool, const RESIZES: bool>(
    call: &SavedCall,
    block: Pointer,
) -> Pointer {
    local().new_size.set(call.kept);
    local().inside.set(if call.kept == 0 { Inside::Nothing } else { Inside::New });
    let size = size_of_new(call, FIRST, PRODUCT);
    if is_programs_allocation(size, call.caller, call.original) {
        // A block to resize, or a heap, comes before the size.
        if FIRST == 1 {
            record_untouched(block, size, call.caller);
        } else {
            record_allocation(block, size, call.caller);
        }
    }
    block
}

/// The personality routine of a hook that an exception passes.
extern "C" fn on_exception(_: c_int, actions: c_int) -> c_int {
    const CLEANUP_PHASE: c_int = 2;
    const CONTINUE_UNWIND: c_int = 8;
    if actions & CLEANUP_PHASE != 0 {
        local().new_size.set(0);
        local().inside.set(Inside::Nothing);
    }
    CONTINUE_UNWIND
}
