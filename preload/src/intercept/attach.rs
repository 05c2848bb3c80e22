//! The function that `tracker attach` makes a thread of the program call.

use crate::base::local::{Role, local};
use crate::base::sys::futex;
use crate::features::attach;
use track_format::attach::{EXCHANGE_BYTES, Reply, put, take};

/// Answers the request in an exchange. The function's name is [`track_format::attach::ENTRY`].
#[unsafe(no_mangle)]
unsafe extern "C" fn track_attach_2(exchange: &mut [u8; EXCHANGE_BYTES]) {
    let attach = || {
        let Some((request, run, extras)) = take(exchange) else { return };
        let send_reply = |reply: &Reply| {
            exchange[0] = put(reply, exchange).is_some().into();
            // SAFETY: the call only asks. The tracer reads the exchange when it sees it.
            unsafe { crate::base::arch::syscall(libc::SYS_getpid, [exchange.as_ptr() as usize]) };
        };
        // SAFETY: `tracker attach` has found the loader's locks, and made this thread take the first.
        unsafe { attach::attach(&request, extras, run, send_reply) };
    };
    local().acting_as(Role::Recorder, || futex::as_borrowed(attach));
}
