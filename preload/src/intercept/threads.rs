//! Thread names, which are usually set after a thread's first allocation.

use crate::base::arch;
use crate::base::cold::Cold;
use crate::base::real::Next;
use crate::base::sys;
use crate::core::recorder::{Recorder, with_recorder};
use libc::{c_char, c_int};
use std::ffi::CStr;
use track_format::note::Note;

crate::base::sys::seccomp::system_calls![SYS_prctl];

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
        let mut clock = 0;
        // SAFETY: it has also accepted the thread. This only reads the thread's id.
        if unsafe { libc::pthread_getcpuclockid(pthread as libc::pthread_t, &raw mut clock) } == 0 {
            // The kernel's name for a thread's clock is the complement of its id, above three bits of flags.
            let tid = !(clock >> 3) as u32;
            with_recorder(|recorder, cold| note_name(recorder, cold, pthread, tid, name));
        }
    }
    error
}

/// Notes the calling thread's name, if a `prctl` has just set it.
pub fn after_prctl(option: usize, succeeded: bool) {
    if succeeded && option as c_int == libc::PR_SET_NAME {
        with_recorder(|recorder, cold| {
            // The kernel's copy, since the program's need not be terminated.
            let mut name = [0_u8; 16];
            // SAFETY: the kernel writes at most 16 bytes.
            unsafe { arch::syscall(libc::SYS_prctl, [libc::PR_GET_NAME as usize, name.as_mut_ptr() as usize]) };
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            note_name(recorder, cold, arch::thread_pointer(), sys::tid(), name);
        });
    }
}

/// Renames a thread in the trace. One that has not recorded yet reads its own name when it does.
fn note_name(recorder: &Recorder, cold: &Cold, pthread: usize, tid: u32, name: &[u8]) {
    let thread = recorder.buffers.get(cold).thread_of(pthread, tid);
    if let Some(id) = thread {
        recorder.writer.call(cold, |writer| writer.note(&Note::Thread { id, tid, name }));
    }
}
