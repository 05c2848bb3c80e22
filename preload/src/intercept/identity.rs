//! Changes of user, capabilities and namespaces. The kernel applies them to one thread, and allows some only to a
//! process with one thread, so the writer's is replaced by a new one that inherits from the caller.

use super::errno::{errno, set_errno, unsupported};
use crate::base::real::Next;
use crate::core::recorder::with_recorder;
use libc::c_int;

/// A real function that changes identity. None takes more than three arguments, all in integer registers.
type Change = Next<unsafe extern "C" fn(usize, usize, usize) -> c_int>;

/// Makes a change, and then replaces the writer's thread. A writer that kept the old identity would keep privileges
/// that the program has given up.
fn followed(change: impl Fn() -> c_int) -> c_int {
    // While it can still open the trace.
    with_recorder(|recorder, cold| recorder.writer.come_back(cold));
    let result = change();
    if result == 0 {
        with_recorder(|recorder, cold| recorder.writer.without_thread(cold, || ()));
    }
    result
}

pub fn as_only_thread<T: Copy>(change: impl Fn() -> T) -> T {
    let mut outcome = None;
    with_recorder(|recorder, cold| recorder.writer.without_thread(cold, || outcome = Some((change(), errno()))));
    let (result, error) = outcome.unwrap_or_else(|| (change(), errno()));
    set_errno(error);
    result
}

macro_rules! changes {
    ($($wrap:expr => { $($name:ident as $real:ident = $symbol:literal),* })*) => {
        $($(
            static $real: Change = Next::new($symbol);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(first: usize, second: usize, third: usize) -> c_int {
                let Some(real) = $real.get() else { return unsupported() };
                // SAFETY: the program's own call, passed on.
                $wrap(|| unsafe { real(first, second, third) })
            }
        )*)*

        pub fn prepare() {
            $($($real.resolve();)*)*
        }
    };
}

changes! {
    followed => {
        setuid as SETUID = c"setuid", seteuid as SETEUID = c"seteuid",
        setreuid as SETREUID = c"setreuid", setresuid as SETRESUID = c"setresuid",
        setgid as SETGID = c"setgid", setegid as SETEGID = c"setegid",
        setregid as SETREGID = c"setregid", setresgid as SETRESGID = c"setresgid",
        setgroups as SETGROUPS = c"setgroups", initgroups as INITGROUPS = c"initgroups",
        capset as CAPSET = c"capset"
    }
    as_only_thread => { unshare as UNSHARE = c"unshare", setns as SETNS = c"setns" }
}
