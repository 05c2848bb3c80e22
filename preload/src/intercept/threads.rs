//! Thread names, which are usually set after a thread's first allocation.

use crate::base::real::Next;
use crate::core::recorder::with_recorder;
use libc::{c_char, c_int};
use std::ffi::CStr;
use track_format::note::Note;

static SET_NAME: Next<unsafe extern "C" fn(usize, *const c_char) -> c_int> = Next::new(c"pthread_setname_np");

pub fn prepare() {
    SET_NAME.resolve();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(pthread: usize, name: *const c_char) -> c_int {
    let Some(real) = SET_NAME.get() else { return libc::ENOSYS };
    // SAFETY: the program's own call, passed on.
    let error = unsafe { real(pthread, name) };
    if error == 0 {
        // SAFETY: the real function has accepted it as a string.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes();
        with_recorder(|recorder, cold| {
            let (id, tid) = recorder.buffers.get(cold).thread_of(pthread, recorder.pid)?;
            recorder.writer.call(cold, |writer| writer.note(&Note::Thread { id, tid, name }))
        });
    }
    error
}
