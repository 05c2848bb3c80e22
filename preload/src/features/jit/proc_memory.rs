//! This process's memory, read through the kernel, where no address can fault.

use crate::base::sys::descriptors::File;
use crate::output::Writer;
use rustix::fs::OFlags;
use track_format::image::Memory;

crate::base::sys::seccomp::system_calls![SYS_pread64];

/// The process's `mem` file. Without one, every read fails.
pub struct ProcMemory(Option<File>);

impl ProcMemory {
    pub fn open(writer: &Writer) -> Self {
        Self(writer.proc_directory().and_then(|process| File::open_in(process, b"mem", OFlags::RDONLY).ok()))
    }
}

impl Memory for ProcMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        (rustix::io::pread(self.0.as_ref()?, &mut *into, address).ok()? == into.len()).then_some(())
    }
}
