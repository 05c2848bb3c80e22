//! The processor's names, address width and page size.

/// The architecture's name in a trace, as `uname -m` prints it.
pub const NAME: &str = "x86_64";
/// The number by which a seccomp filter names this ABI.
pub const AUDIT_ARCH: u32 = 0xc000_003e;
/// The folder of this architecture's libraries in a CUDA toolkit.
pub const CUDA_LIBRARIES: &str = "targets/x86_64-linux/lib";

/// The end of a program's address space. The kernel maps nothing higher unless the program asks for that by address.
pub const ADDRESS_LIMIT: usize = 1 << 47;

/// The size of a page in bytes.
pub const PAGE: usize = 4096;

/// A field of no size that aligns its struct to a page.
#[repr(align(4096))]
pub struct PageAligned;

const _: () = assert!(align_of::<PageAligned>() == PAGE);
