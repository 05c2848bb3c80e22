//! Stacks through code without unwind tables: generated code, and Go.

mod guesses;
mod lists;
mod node;
