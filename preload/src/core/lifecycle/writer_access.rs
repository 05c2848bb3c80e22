//! What the module registry, which lies in a layer above the writer, may ask of it.

use crate::base::cold::Cold;
use crate::output::WriterHandle;
use crate::stack::WriterAccess;
use rustix::fd::BorrowedFd;
use track_format::note::Module;

impl WriterAccess for &'static WriterHandle {
    fn with_proc(&self, cold: &Cold, work: &mut dyn FnMut(BorrowedFd)) {
        self.call(cold, |writer| writer.proc_directory().map(work));
    }

    fn store_name(&self, cold: &Cold, module: &Module, address: u64, symbol: &[u8]) {
        self.call(cold, |writer| writer.store_name(module, address, symbol));
    }
}
