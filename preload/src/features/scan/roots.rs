//! Listing the roots: modules' data, and each thread's stack, thread-locals and control block.

use super::caller::CallingThread;
use super::glibc::Layout;
use super::mappings::Mapping;
use super::nested_stack;
use super::pages::Memory;
use crate::base::arch::{DTV_OFFSET, PAGE};
use crate::base::loader::LoadedModule;
use crate::base::{environment, real};
use std::ops::Range;
use track_format::event::ModuleId;
use track_format::scan::{Obstacle, RootKind};

/// The longest list or array of the C library's that is followed, in case the program has damaged it.
const LONGEST_LIST: usize = 1 << 20;

/// A thread at the scan's instant. An address that is not known is 0.
#[derive(Clone, Copy)]
pub struct ThreadState<'a> {
    pub tid: u32,
    pub thread_pointer: usize,
    /// The address from which its stack is in use.
    pub stack_start: usize,
    pub registers: &'a [usize],
    /// The reason why its registers are not known.
    pub obstacle: Option<Obstacle>,
}

impl<'a> ThreadState<'a> {
    pub fn of_caller(caller: &'a CallingThread) -> Self {
        Self {
            tid: caller.tid,
            thread_pointer: caller.thread_pointer,
            stack_start: caller.stack_pointer,
            registers: &caller.registers,
            obstacle: (caller.stack_pointer == 0).then_some(Obstacle::Unsupported),
        }
    }
}

/// A module's part of every thread's static TLS.
struct TlsSegment {
    module: ModuleId,
    /// The distance from its start to the thread pointer.
    distance: usize,
    bytes: usize,
}

/// The roots that have been found so far.
pub struct Roots<'a> {
    memory: &'a Memory,
    mappings: &'a [Mapping],
    layout: &'a Layout,
    tls: Vec<TlsSegment>,
    coroutine_end: Option<usize>,
    malloc_module: Option<ModuleId>,
    pub found: Vec<(Range<usize>, RootKind)>,
    /// The memory that holds no pointer of the program's, except where a root overlaps it.
    pub ignored: Vec<Range<usize>>,
    /// The whole stacks of all threads, running or not, with their thread-locals and control blocks.
    pub stacks: Vec<Range<usize>>,
}

/// Tells whether a module is an allocator and nothing else. Its globals point at blocks that the program has lost.
pub fn is_allocator(module: &LoadedModule) -> bool {
    let name = module.name().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    ["libjemalloc", "libtcmalloc", "libmimalloc"].iter().any(|known| name.starts_with(known.as_bytes()))
}

impl<'a> Roots<'a> {
    pub fn new(memory: &'a Memory, mappings: &'a [Mapping], layout: &'a Layout) -> Self {
        let coroutine_end = nested_stack::coroutine_end(layout);
        let (tls, found, ignored, stacks) = Default::default();
        Self { memory, mappings, layout, tls, coroutine_end, malloc_module: None, found, ignored, stacks }
    }

    fn add(&mut self, range: Range<usize>, kind: RootKind) {
        let range = range.start.next_multiple_of(8)..range.end & !7;
        if !range.is_empty() {
            self.found.push((range, kind));
        }
    }

    /// Gives each thread's copy of the C library's thread-locals.
    pub fn malloc_locals(&self) -> Vec<Range<usize>> {
        let of_malloc =
            |kind: &RootKind| matches!(kind, RootKind::Tls { module, .. } if Some(*module) == self.malloc_module);
        self.found.iter().filter(|(_, kind)| of_malloc(kind)).map(|(range, _)| range.clone()).collect()
    }

    /// Adds a module's data. All modules come before any thread.
    pub fn add_module(&mut self, id: ModuleId, module: &LoadedModule) {
        let is_program_data = !is_allocator(module) && !real::own_module().contains(&module.range.start);
        let has_malloc = module.range.contains(&self.layout.exit_functions[0]);
        if has_malloc {
            self.malloc_module = Some(id);
        }
        let place = |segment: &libc::Elf64_Phdr| {
            let start = module.bias().wrapping_add(segment.p_vaddr as usize);
            start..start.wrapping_add(segment.p_memsz as usize)
        };
        let headers = module.program_headers();
        let constant = headers.iter().find(|segment| segment.p_type == libc::PT_GNU_RELRO).map(place);
        for segment in headers {
            let mut range = place(segment);
            if segment.p_type == libc::PT_LOAD {
                self.ignored.push(range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE));
            }
            if segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W != 0 && is_program_data {
                if let Some(constant) = constant.as_ref().filter(|constant| constant.contains(&range.start)) {
                    range.start = constant.end;
                }
                self.add(
                    range,
                    if has_malloc { RootKind::MallocData { module: id } } else { RootKind::Data { module: id } },
                );
            } else if segment.p_type == libc::PT_TLS && is_program_data {
                self.add_tls_segment(id, module, segment.p_memsz as usize);
            }
        }
    }

    /// Notes where a module's thread-locals are. Those that are not static are in blocks of the loader's.
    fn add_tls_segment(&mut self, id: ModuleId, module: &LoadedModule, bytes: usize) {
        let distance =
            self.layout.tls_offset_field.and_then(|field| self.memory.word(module.link_map as usize + field));
        if let Some(distance) = distance.filter(|distance| (1..=self.layout.static_tls_bytes).contains(distance)) {
            self.tls.push(TlsSegment { module: id, distance, bytes: bytes.min(distance) });
        }
    }

    /// Adds a thread's memory, and tells whether it was found.
    pub fn add_thread(&mut self, thread: &ThreadState) -> bool {
        let ThreadState { tid, thread_pointer, stack_start, .. } = *thread;
        let Some(control_block) = self.control_block(thread_pointer) else { return false };
        let tls_start = thread_pointer.saturating_sub(self.layout.static_tls_bytes);
        let end = thread_pointer + self.layout.control_block_bytes;
        self.ignored.push(tls_start..end);
        let start = if self.layout.tls_offset_field.is_some() { thread_pointer } else { tls_start };
        self.add(start..end, RootKind::ControlBlock { tid });
        for position in 0..self.tls.len() {
            let TlsSegment { module, distance, bytes } = self.tls[position];
            let start = thread_pointer.saturating_sub(distance);
            let offset = (start.next_multiple_of(8) - start) as u64;
            self.add(start..start + bytes, RootKind::Tls { tid, module, offset });
        }
        self.add_dtv(tid, control_block[DTV_OFFSET / 8]);

        let stack = match stack_block(&control_block, thread_pointer, end) {
            Some(start) => start..tls_start,
            None => self.first_stack(),
        };
        self.ignored.push(stack.clone());
        self.stacks.extend([stack.clone(), tls_start..end]);
        // A thread on a coroutine's or a handler's stack has left its own at a depth that is not known. That other
        // stack is a local array, or else a block or a global, which the stack pointer leads to.
        let is_on_own = stack.contains(&stack_start)
            && !nested_stack::is_in_use(self.memory, &stack, stack_start, self.coroutine_end);
        let start = if is_on_own { stack_start } else { stack.start };
        self.add(start..stack.end, RootKind::Stack { tid });
        true
    }

    /// Adds a thread's table of TLS blocks. The first thread's is in no block. Entries are two words, and the one before
    /// the table gives its length.
    fn add_dtv(&mut self, tid: u32, table: usize) {
        if let Some(length) = self.memory.word(table.wrapping_sub(16)).filter(|&length| length < LONGEST_LIST) {
            self.add(table..table + 16 * (length + 1), RootKind::ControlBlock { tid });
        }
    }

    fn first_stack(&self) -> Range<usize> {
        let end = environment::first_stack_end();
        let position = self.mappings.partition_point(|mapping| mapping.range.end <= end);
        // Locking or protecting a part of the stack splits its mapping.
        let mut start = self.mappings.get(position).map_or(end, |mapping| mapping.range.start);
        for mapping in self.mappings[..position].iter().rev() {
            if mapping.range.end != start {
                break;
            }
            start = mapping.range.start;
        }
        start..end
    }

    /// Adds what is held for threads that have yet to start or to be joined, and ignores the rest of their memory.
    pub fn add_threads_not_running(&mut self, threads: &[ThreadState]) {
        const EXITING: usize = 0x10;
        let Some(lists) = &self.layout.thread_lists else { return };
        let mut running: Vec<_> = threads.iter().map(|thread| thread.thread_pointer).collect();
        running.sort_unstable();
        for head in [lists.on_own_stacks, lists.on_given_stacks, lists.cached] {
            let memory = self.memory;
            let links = std::iter::successors(memory.word(head), |&link| memory.word(link));
            for link in links.take_while(|&link| link != head).take(LONGEST_LIST) {
                let start = link.wrapping_sub(lists.link_field);
                let Some(words) = self.control_block(start).filter(|_| running.binary_search(&start).is_err()) else {
                    continue;
                };
                let end = start + self.layout.control_block_bytes;
                let has_ended = memory.word(start + lists.flags_field).is_some_and(|flags| flags & EXITING != 0);
                let result = start + lists.result_field;
                if head != lists.cached {
                    // One that is about to start has its argument there.
                    self.add(
                        if has_ended { result..result + 8 } else { start..end },
                        RootKind::ControlBlock { tid: 0 },
                    );
                }
                let stack = stack_block(&words, start, end).map(|bottom| bottom..end);
                self.stacks.extend(stack.clone());
                if head == lists.cached || head == lists.on_own_stacks && has_ended {
                    self.ignored.extend(stack);
                }
            }
        }
    }

    /// Reads the control block at this address, if there is one.
    fn control_block(&self, start: usize) -> Option<Vec<usize>> {
        let mut words = vec![0; self.layout.control_block_bytes / 8];
        let is_whole = self.memory.read(start, &mut words) == words.len();
        (is_whole && words.first() == Some(&start)).then_some(words)
    }

    /// Adds the arguments, the first environment and the present one.
    pub fn add_environment(&mut self) {
        let arguments = environment::first_stack_end() + 8;
        let end = self.end_of_array(self.end_of_array(arguments));
        self.add(arguments..end, RootKind::Environ);
        let current = environment::current() as usize;
        if current != 0 && !(arguments..end).contains(&current) {
            self.add(current..self.end_of_array(current), RootKind::Environ);
        }
    }

    /// Gives the address after the null that ends an array of pointers.
    fn end_of_array(&self, start: usize) -> usize {
        let mut words = [0; 256];
        let mut at = start;
        while at - start < LONGEST_LIST * 8 {
            let count = self.memory.read(at, &mut words);
            if let Some(position) = words[..count].iter().position(|&word| word == 0) {
                return at + 8 * (position + 1);
            }
            at += 8 * count;
            if count < words.len() {
                break;
            }
        }
        at
    }
}

/// Finds the start of the memory that holds a thread's stack, in its control block. glibc keeps it next to its size, and
/// puts the control block at its end. The first thread has null there, and its stack's end in place of a size.
fn stack_block(control_block: &[usize], thread_pointer: usize, end: usize) -> Option<usize> {
    // A thread's id lies next to a pointer into its control block, and the two must not pass for such a pair.
    const LOWEST_ADDRESS: usize = 64 << 10;
    let is_block = |pair: &&[usize]| {
        let slack = pair[0].checked_add(pair[1]).and_then(|block_end| block_end.checked_sub(end));
        (LOWEST_ADDRESS..thread_pointer).contains(&pair[0]) && slack.is_some_and(|slack| slack <= PAGE)
    };
    // From the end, since the program's own values for its pthread keys come earlier.
    let pairs = control_block.windows(2).rev();
    pairs.take_while(|&pair| pair != [0, environment::first_stack_end()]).find(is_block).map(|pair| pair[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_thread_id_passes_for_a_stack() {
        let thread_pointer = 0x7f00_0000_0000;
        let end = thread_pointer + 2304;
        let stack = end - (8 << 20);
        for tid in 1..200_000 {
            let block =
                |start, size| [thread_pointer, thread_pointer - 100_000, tid, thread_pointer + 736, start, size, 0];
            assert_eq!(stack_block(&block(0, environment::first_stack_end()), thread_pointer, end), None);
            assert_eq!(stack_block(&block(stack, 8 << 20), thread_pointer, end), Some(stack));
        }
    }
}
