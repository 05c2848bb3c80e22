//! Two exported functions that rustc merges, of which one leaks.

use std::hint::black_box;

#[inline(never)]
#[unsafe(no_mangle)]
pub fn scratch(size: usize) -> Vec<u8> {
    Vec::with_capacity(size)
}

#[inline(never)]
#[unsafe(no_mangle)]
pub fn keep(size: usize) -> Vec<u8> {
    Vec::with_capacity(size)
}

fn main() {
    drop(black_box(scratch(black_box(10))));
    std::mem::forget(black_box(keep(black_box(1000))));
}
