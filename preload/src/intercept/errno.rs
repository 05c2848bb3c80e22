//! The calling thread's `errno`.

pub fn errno() -> libc::c_int {
    // SAFETY: this thread's errno.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: libc::c_int) {
    // SAFETY: this thread's errno.
    unsafe { *libc::__errno_location() = value };
}

/// Gives the answer of a hook whose function this C library lacks.
pub fn unsupported<T: From<i8>>() -> T {
    set_errno(libc::ENOSYS);
    T::from(-1)
}
