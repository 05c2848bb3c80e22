//! All that depends on the processor. Another one needs a file with the same items.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("the recorder supports only Linux on x86-64");

mod x86_64;
pub(crate) use x86_64::*;
