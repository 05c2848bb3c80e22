//! All that attaching needs to know about the processor: its registers, system calls, word and page sizes, and the
//! machine code of the stub.
//!
//! A port adds a folder beside `x86_64` that exports the same names. Nothing here uses the rest of `attach`.

mod restart;
mod stub_abi;
#[cfg(target_arch = "x86_64")]
mod x86_64;

pub use restart::Restart;
pub use stub_abi::{STUB_FUNCTIONS, STUB_STACK_BYTES, StubArguments, StubFunctions, TRIES_PER_PAUSE};
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

#[cfg(not(target_arch = "x86_64"))]
compile_error!("tracker supports only x86-64; a port to this processor begins in cli/src/process/attach/arch");
