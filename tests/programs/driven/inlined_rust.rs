// Leaks through a vector, from an inlined function.
use std::hint::black_box;

#[inline(always)]
fn make_table(size: usize) {
    let table = Vec::<u8>::with_capacity(size); // inner
    std::mem::forget(black_box(table));
}

#[inline(never)]
fn load() {
    make_table(black_box(12345)); // outer
}

#[inline(never)]
fn main() {
    load(); // main
    black_box(());
}
