//! `longjmp` and its kin, by which a signal handler or a `new_handler` may leave an allocator for good.
//!
//! The thread's mark is cleared, or none of its later calls would be recorded.

use crate::base::arch::{ResultOrForward, export_or_forward};
use crate::base::local::{Inside, local};
use crate::base::real::Next;
use std::ptr::null_mut;

type Jump = Next<unsafe extern "C" fn()>;

macro_rules! jumps {
    ($($name:ident = $text:literal;)*) => {
        $(mod $name {
            use super::*;
            pub static REAL: Jump = Next::new($text);
            export_or_forward! { $name => body; }
            extern "C" fn body() -> ResultOrForward {
                leave_for(&REAL)
            }
        })*

        pub fn prepare() {
            $($name::REAL.resolve();)*
        }
    };
}

jumps! {
    longjmp = c"longjmp";
    _longjmp = c"_longjmp";
    siglongjmp = c"siglongjmp";
    __longjmp_chk = c"__longjmp_chk";
}

fn leave_for(real: &Jump) -> ResultOrForward {
    extern "C" fn nowhere() -> ! {
        std::process::abort()
    }

    local().new_size.set(0);
    local().inside.set(Inside::Nothing);
    let forward_to = if real.get().is_some() { real.address() } else { nowhere as *const () as usize };
    ResultOrForward { result: null_mut(), forward_to }
}
