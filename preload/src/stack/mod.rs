//! Taking the caller's stack.
//!
//! Three things make that cheap, and each verifies what it reuses against the real stack. A [`cache`] of whole stacks
//! spares the walk. Failing that, the [`unwinder`] walks only until it meets the thread's [`previous`] stack. Each step
//! takes one rule from the [`rule_table`], which the [`registry`] fills from DWARF by way of [`cfi`]. Where there
//! is no DWARF, the walk goes on by [`guesses`].

mod adaptive;
mod cache;
mod cfi;
mod fallback;
mod foreign;
mod function_table;
mod guesses;
mod module_file;
mod module_names;
mod own_stack;
mod previous;
mod readable;
mod registers;
mod registry;
mod rule_table;
#[cfg(test)]
mod tests;
mod unwinder;

pub use cache::CacheHit;
pub use fallback::comparisons;
pub use module_names::{StartTimes, WriterAccess};
pub use own_stack::own_stack_end;
pub use previous::{Level, PreviousStack};
pub use registry::{Announcer, ModuleRegistry, ON_MODULE};
pub use unwinder::{Nesting, Unwinder};
