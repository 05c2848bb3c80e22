//! Lists the blocks that are live at a scan's instant.

use crate::model::heap_kind::HeapKind;
use crate::replay::heaps::Heaps;
use crate::replay::scanned::{BlockOrigin, Entry, LARGE, ScannedBlocks};
use crate::replay::stacks::StackTable;
use crate::symbols::{is_allocator_library, is_system_allocator};
use hashbrown::HashMap;
use std::sync::Arc;
use track_format::event::{MMAP_HEAP, StackId};

/// Leaves out the blocks on a device, to which the process's words do not point, and what a replacement for `malloc` has
/// mapped for itself, which has the addresses of all its blocks.
pub(super) fn capture(heaps: &Heaps, stacks: &StackTable) -> ScannedBlocks {
    let spaces = || heaps.spaces().filter(|(_, stats, _)| stats.kind != HeapKind::Device);
    let mut entries = Vec::with_capacity(spaces().map(|(.., store)| store.count()).sum());
    let mut origins = Vec::new();
    let mut names = HashMap::<&str, Arc<str>>::new();
    for (handle, stats, store) in spaces() {
        let heap = names.entry(&stats.name).or_insert_with(|| stats.name.as_str().into());
        let mut known = HashMap::new();
        store.for_each_in_order(|start, block| {
            let size = u32::try_from(block.size).unwrap_or(LARGE);
            let large_size = if size == LARGE { block.size } else { 0 };
            let origin = *known.entry((block.account, large_size)).or_insert_with(|| {
                let (account, stack) = (block.account, stats.owner_of(block.account).0);
                if handle == MMAP_HEAP && is_allocators(stacks, stack) {
                    return None;
                }
                origins.push(BlockOrigin {
                    handle,
                    heap: Arc::clone(heap),
                    kind: stats.kind,
                    account,
                    stack,
                    large_size,
                });
                Some(origins.len() as u32 - 1)
            });
            entries.extend(origin.map(|origin| Entry { start, size, origin }));
        });
    }
    ScannedBlocks::new(entries, origins)
}

fn is_allocators(stacks: &StackTable, stack: StackId) -> bool {
    let module = stacks.innermost_frame(stack).and_then(|frame| stacks.modules.get(&frame.module()));
    module.is_some_and(|module| is_allocator_library(&module.file.path) && !is_system_allocator(&module.file.path))
}
