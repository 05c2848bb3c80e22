//! The function that `tracker attach` makes a thread of the program call.

use crate::attach;
use crate::local::{Role, local};
use crate::sys::futex;
use track_format::attach::{EXCHANGE_BYTES, put, take};

/// Its name is [`track_format::attach::ENTRY`].
#[unsafe(no_mangle)]
extern "C" fn track_attach_1(exchange: &mut [u8; EXCHANGE_BYTES]) {
    let attach = || {
        let Some(request) = take(exchange) else { return };
        attach::attach(&request, |reply| {
            exchange[0] = put(reply, exchange).is_some().into();
            // SAFETY: the call only asks. The tracer reads the exchange when it sees it.
            unsafe { crate::arch::syscall(libc::SYS_getpid, [exchange.as_ptr() as usize]) };
        });
    };
    local().acting_as(Role::Recorder, || futex::as_borrowed(attach));
}
