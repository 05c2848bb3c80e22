//! Where glibc keeps a thread's data. It publishes most of that for debuggers.

use crate::base::{arch, loader, real};
use std::ffi::CStr;
use std::sync::OnceLock;

/// The size of `struct pthread` in the releases before 2.34, which do not export it.
const OLD_CONTROL_BLOCK_BYTES: usize = 2304;

pub struct Layout {
    /// The size of the control block, which starts at the thread pointer.
    pub control_block_bytes: usize,
    /// The size of the thread-locals that lie below the thread pointer.
    pub static_tls_bytes: usize,
    /// The offset in the loader's record of a module of the distance from its thread-locals to the thread pointer.
    pub tls_offset_field: Option<usize>,
    pub thread_lists: Option<ThreadLists>,
    /// The addresses of `exit` and `quick_exit`.
    pub exit_functions: [usize; 2],
    /// The address of `makecontext`, unless another library has put its own first.
    pub make_context: Option<usize>,
}

/// The addresses of the heads of the lists of control blocks, and the offsets of some fields in those.
pub struct ThreadLists {
    /// The threads that have not been joined, on stacks of glibc's and on stacks of the program's.
    pub on_own_stacks: usize,
    pub on_given_stacks: usize,
    /// The stacks that are kept for later threads.
    pub cached: usize,
    pub link_field: usize,
    /// The flags that tell whether the thread has ended, and the value that it returned.
    pub flags_field: usize,
    pub result_field: usize,
}

static LAYOUT: OnceLock<Layout> = OnceLock::new();

pub fn layout() -> Option<&'static Layout> {
    LAYOUT.get()
}

/// Tells whether the hooks forward to glibc's own `malloc`.
pub fn provides_malloc() -> bool {
    layout().is_some_and(|layout| real::allocator_module().contains(&layout.exit_functions[0]))
}

fn address_of(name: &CStr) -> Option<usize> {
    Some(real::lookup(libc::RTLD_DEFAULT, name) as usize).filter(|&address| address != 0)
}

/// Gives the offset of a field, from its description for debuggers.
fn offset_of(name: &CStr) -> Option<usize> {
    // SAFETY: such a description is a constant array of three numbers: bits, count and offset.
    address_of(name).map(|address| unsafe { (*(address as *const [u32; 3]))[2] } as usize)
}

/// Finds the layout. This takes the loader's lock, so it is done at start-up.
pub fn look_up() {
    let Some(static_info) = address_of(c"_dl_get_tls_static_info") else { return };
    let mut static_bytes = 0_usize;
    let mut alignment = 0_usize;
    // SAFETY: this is the function's signature in every glibc for this processor, and it only fills in the two.
    unsafe {
        let static_info = std::mem::transmute::<usize, extern "C" fn(&mut usize, &mut usize)>(static_info);
        static_info(&mut static_bytes, &mut alignment);
    }
    // SAFETY: the symbol is a constant of this type.
    let exported = address_of(c"_thread_db_sizeof_pthread").map(|address| unsafe { *(address as *const u32) } as usize);
    let control_block_bytes = exported.unwrap_or(OLD_CONTROL_BLOCK_BYTES);
    let exit_functions = [c"exit", c"quick_exit"].map(|name| real::following(name) as usize);
    let library = loader::find(exit_functions[0]).map_or(0..0, |module| module.range);
    LAYOUT.get_or_init(|| Layout {
        control_block_bytes,
        static_tls_bytes: static_bytes.saturating_sub(control_block_bytes),
        tls_offset_field: exported.and_then(|_| offset_of(c"_thread_db_link_map_l_tls_offset")),
        thread_lists: exported.and_then(|_| thread_lists()),
        exit_functions,
        make_context: address_of(c"makecontext").filter(|address| library.contains(address)),
    });
}

fn thread_lists() -> Option<ThreadLists> {
    let loader = address_of(c"_rtld_global")?;
    let on_given_stacks = loader + offset_of(c"_thread_db_rtld_global__dl_stack_user")?;
    Some(ThreadLists {
        on_own_stacks: loader + offset_of(c"_thread_db_rtld_global__dl_stack_used")?,
        on_given_stacks,
        // It has no description, and follows the other's two links.
        cached: on_given_stacks + 16,
        flags_field: offset_of(c"_thread_db_pthread_cancelhandling")?,
        link_field: offset_of(c"_thread_db_pthread_list")?,
        // The result has no description, and is the field before this one.
        result_field: offset_of(c"_thread_db_pthread_schedparam_sched_priority")?.checked_sub(8)?,
    })
}

/// Gives an address in the control block of a thread of this process, without stopping it: that of its list of robust
/// mutexes. It is 0 for a thread that has exited or is the kernel's, and the error is the negated error number.
pub fn address_in_control_block(tid: u32) -> Result<usize, isize> {
    let mut head = 0_usize;
    let mut length = 0_usize;
    // SAFETY: the kernel writes one word to each.
    let result = unsafe {
        arch::syscall(libc::SYS_get_robust_list, [tid as usize, &raw mut head as usize, &raw mut length as usize])
    };
    if result == 0 { Ok(head) } else { Err(result) }
}
