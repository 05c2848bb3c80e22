//! Attaching on x86-64.

mod registers;
mod stub;
mod syscalls;

pub use registers::{DwarfValues, RETURN_ADDRESS, STACK_POINTER, ThreadRegisters, interrupted_values};
pub use stub::{DETOUR_BYTES, DETOUR_TARGET_OFFSET, cpu_features, detour_code, stub_code, stub_entry, stub_offsets};
pub use syscalls::{REPEATABLE_SYSCALLS, SENDING_SYSCALLS, SLEEPING_SYSCALLS};

/// The size of an address.
pub const WORD_BYTES: usize = 8;
pub const PAGE_BYTES: u64 = 4096;
/// The alignment that the stub's code is given.
pub const CODE_ALIGNMENT: u64 = 16;

/// The offset of `__owner`, a 32-bit thread id, in glibc's `pthread_mutex_t`.
pub const MUTEX_OWNER_OFFSET: u64 = 8;
/// The offset of `__kind` in it. A mutex that is not robust uses nothing after that.
pub const MUTEX_KIND_OFFSET: usize = 16;

/// Whether the processor checks a thread's return addresses. `status` gives a line of the thread's status in /proc.
pub fn has_shadow_stack<'a>(status: impl FnOnce(&str) -> &'a str) -> bool {
    status("x86_Thread_features").split_whitespace().any(|feature| feature == "shstk")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shadow_stack_is_read_from_the_features_that_are_on() {
        for (features, expected) in [("", false), ("shstk", true), ("shstk wrss", true)] {
            let status = |name: &str| if name == "x86_Thread_features" { features } else { "shstk" };
            assert_eq!(super::has_shadow_stack(status), expected);
        }
    }
}
