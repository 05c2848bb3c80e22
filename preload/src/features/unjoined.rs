//! Names the blocks of threads that ended and were never joined.
//!
//! glibc allocates a table of thread-locals for each thread's stack, and keeps both for a later thread once the first
//! is joined. So the calls alone do not tell such a spare from a leak, but glibc's lists of threads do.

use crate::base::real;
use crate::base::sys::descriptors::File;
use crate::core::events;
use crate::core::recorder::with_recorder;
use rustix::fs::OFlags;
use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use track_format::event::MALLOC_HEAP;
use track_format::note::{Note, UNJOINED_THREAD};

crate::base::sys::seccomp::system_calls![SYS_pread64];

/// A list that changes while it is read may never lead back to its head.
const MAX_THREADS: usize = 1 << 16;

/// A thread points at the second entry of its table.
const TABLE_ENTRY_BYTES: usize = 16;

/// Where glibc lists the threads that run or await a join, as it tells debuggers since 2.34.
struct ThreadLists {
    /// The head of the list of those with stacks of glibc's making, and of the list of the others.
    heads: [usize; 2],
    /// Offsets in a thread's control block.
    link: usize,
    tid: usize,
    table: usize,
}

static LISTS: OnceLock<ThreadLists> = OnceLock::new();

pub fn register() {
    events::ON_START.add(|_| {
        if let Some(lists) = ThreadLists::look_up() {
            LISTS.get_or_init(|| lists);
        }
    });
}

/// Names the blocks. It comes before the scan, which must see them under their names.
pub fn at_exit() {
    let Some(lists) = LISTS.get().filter(|lists| lists.may_have_threads()) else { return };
    with_recorder(|recorder, cold| {
        recorder.writer.call(cold, |writer| {
            // Through the kernel, since a running thread may unmap another's stack at any moment.
            let memory = File::open_in(writer.proc_directory()?, b"mem", OFlags::RDONLY).ok()?;
            let name = |address| Note::Name { heap: MALLOC_HEAP, address, name: UNJOINED_THREAD.as_bytes() };
            for table in lists.heads.iter().flat_map(|&head| lists.tables_of_ended(head, &memory)) {
                writer.notes([&name(table as u64)]);
            }
            Some(())
        })
    });
}

fn read<const BYTES: usize>(memory: &File, address: usize) -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    (rustix::io::pread(memory, &mut bytes[..], address as u64).ok()? == BYTES).then_some(bytes)
}

impl ThreadLists {
    fn look_up() -> Option<Self> {
        let address_of = |name: &CStr| Some(real::lookup(libc::RTLD_DEFAULT, name) as usize).filter(|&it| it != 0);
        // SAFETY: a field's description for debuggers is a constant array of three numbers: bits, count and offset.
        let offset_of = |name| address_of(name).map(|address| unsafe { (*(address as *const [u32; 3]))[2] } as usize);
        let used = offset_of(c"_thread_db_rtld_global__dl_stack_used")?;
        let user = offset_of(c"_thread_db_rtld_global__dl_stack_user")?;
        let loader = address_of(c"_rtld_global")?;
        Some(Self {
            heads: [loader + used, loader + user],
            link: offset_of(c"_thread_db_pthread_list")?,
            tid: offset_of(c"_thread_db_pthread_tid")?,
            table: offset_of(c"_thread_db_pthread_dtvp")?,
        })
    }

    /// Whether the lists hold more than the first thread, which is in the second.
    fn may_have_threads(&self) -> bool {
        // SAFETY: a head is two aligned pointers, to the first and the last link, in the loader's own data.
        let word = |address: usize| unsafe { AtomicUsize::from_ptr(address as *mut usize) }.load(Ordering::Relaxed);
        let [used, user] = self.heads;
        word(used) != used || word(user) != word(user + size_of::<usize>())
    }

    /// The tables of a list's threads whose ids the kernel has cleared.
    fn tables_of_ended(&self, head: usize, memory: &File) -> impl Iterator<Item = usize> {
        let word = move |address| read(memory, address).map(usize::from_ne_bytes);
        let links = std::iter::successors(word(head), move |&link| word(link));
        let threads =
            links.take_while(move |&link| link != head).take(MAX_THREADS).map(|link| link.wrapping_sub(self.link));
        let ended = threads.filter(move |thread| read(memory, thread.wrapping_add(self.tid)) == Some([0; 4]));
        ended.filter_map(move |thread| word(thread.wrapping_add(self.table))?.checked_sub(TABLE_ENTRY_BYTES))
    }
}
