//! Java's methods, from the tables that HotSpot publishes for debuggers.
//!
//! Its perf map would not do. That is written only at exit, when addresses have been reused; it calls every interpreted
//! method `Interpreter`, and leaves out the inlined ones.

mod layout;
mod methods;

use crate::base::cold::{Cold, cold};
use crate::base::loader::{self, LoadedModule};
use crate::base::own_memory::OwnMemory;
use layout::Layout;
use methods::{Method, describe_blob, describe_method};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use track_format::event::ModuleId;
use track_format::image::Memory;

/// The JVM has one heap of code, or three.
const MOST_HEAPS: usize = 4;
/// The mark of an unused segment in a heap's map. Any other byte is a distance towards the first segment of a block.
const FREE_SEGMENT: u64 = 0xff;

/// The JVM of this process.
pub struct HotSpot {
    layout: Layout,
    interpreter: Range<u64>,
    /// The addresses of its `CodeHeap`s, which last as long as the process.
    heaps: [Option<u64>; MOST_HEAPS],
}

/// The code that a frame runs.
#[derive(Clone, Copy)]
pub enum JavaCode {
    Interpreted {
        method: u64,
    },
    /// A compiled method or a stub. No two compilations have the same id.
    Blob {
        start: u64,
        compile_id: u64,
    },
}

impl JavaCode {
    /// Gives a word that differs for any other code at the frame's address.
    pub fn version(self) -> u64 {
        match self {
            Self::Interpreted { method } => method,
            Self::Blob { start, compile_id } => start ^ compile_id << 32,
        }
    }
}

static JVM: OnceLock<HotSpot> = OnceLock::new();
/// An address in a JVM that is still to be examined, or 0.
static UNEXAMINED: AtomicUsize = AtomicUsize::new(0);

/// Notes a module if it is a JVM. That has not started yet, so its tables are read later.
pub fn notice_module(_: ModuleId, module: &LoadedModule, _: &Cold) {
    // SAFETY: the module has a frame on this stack, and only its own tables are read.
    let memory = unsafe { OwnMemory::new() };
    if module.image(&memory).definition(&memory, b"gHotSpotVMStructs").is_some() {
        UNEXAMINED.store(module.range.start, Ordering::Relaxed);
    }
}

impl HotSpot {
    /// Gives the JVM, if the process has one of a known layout, and it has started.
    pub fn get() -> Option<&'static Self> {
        JVM.get().or_else(|| (UNEXAMINED.load(Ordering::Relaxed) != 0).then(|| cold(Self::examine)?)?)
    }

    fn examine(_: &Cold) -> Option<&'static Self> {
        // SAFETY: the module is loaded. Only its tables are read, and the lasting objects that they describe.
        let memory = unsafe { OwnMemory::new() };
        let module = loader::find(UNEXAMINED.load(Ordering::Relaxed));
        let Some(layout) = module.and_then(|module| Layout::of(module.image(&memory), &memory)) else {
            UNEXAMINED.store(0, Ordering::Relaxed);
            return None;
        };
        let jvm = Self::with_layout(layout, &memory)?;
        Some(JVM.get_or_init(|| jvm))
    }

    fn with_layout(layout: Layout, memory: &impl Memory) -> Option<Self> {
        let pointer = |at: u64| memory.number(at, 8).filter(|&value| value != 0);
        let (stubs, list) = (pointer(layout.interpreter_code)?, pointer(layout.code_heaps)?);
        let start = pointer(stubs + layout.stub_buffer)?;
        let (count, first) = (memory.number(list + layout.list_length, 4)?, pointer(list + layout.list_data)?);
        Some(Self {
            interpreter: start..start + memory.number(stubs + layout.stub_limit, 4)?,
            heaps: std::array::from_fn(|at| ((at as u64) < count).then(|| pointer(first + 8 * at as u64))?),
            layout,
        })
    }

    /// Tells what code a frame of the calling thread runs, if it is the JVM's. Hooks call it for every frame.
    pub fn code_at(&self, address: u64, method_slot: impl FnOnce() -> Option<u64>) -> Option<JavaCode> {
        if self.interpreter.contains(&address) {
            return Some(JavaCode::Interpreted { method: method_slot().unwrap_or(0) });
        }
        // SAFETY: a heap and its map of segments never shrink, and each address is held against their present ends.
        let memory = unsafe { OwnMemory::new() };
        let layout = &self.layout;
        let committed =
            |space: u64| Some(memory.number(space + layout.low, 8)?..memory.number(space + layout.high, 8)?);
        self.heaps.iter().flatten().find_map(|&heap| {
            let code = committed(heap + layout.heap_memory).filter(|code| code.contains(&address))?;
            let (map, shift) = (committed(heap + layout.heap_map)?, memory.number(heap + layout.segment_shift, 4)?);
            let mut at = map.start + (address - code.start).checked_shr(shift as u32)?;
            loop {
                match map.contains(&at).then(|| memory.number(at, 1))?? {
                    0 => break,
                    FREE_SEGMENT => return None,
                    distance => at -= distance,
                }
            }
            let start = code.start + ((at - map.start) << shift) + layout.block_header_bytes;
            let id_at = start + layout.compile_id;
            // In a stub it is some other word, or none.
            let compile_id = if id_at + 4 <= code.end { memory.number(id_at, 4)? } else { 0 };
            Some(JavaCode::Blob { start, compile_id })
        })
    }

    /// Gives the methods of a frame, outermost first. The frame was a guess, so `memory` must bear any address.
    pub fn describe(&self, code: JavaCode, address: u64, memory: &impl Memory) -> Option<Vec<Method>> {
        match code {
            JavaCode::Interpreted { method } => Some(vec![describe_method(&self.layout, method, memory)?]),
            JavaCode::Blob { start, .. } => describe_blob(&self.layout, start, address + 1, memory),
        }
    }
}
