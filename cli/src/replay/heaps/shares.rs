//! Finds the live blocks that a transfer has touched.

use super::heap::{AddressSpace, HeapLayer};
use crate::replay::gpu::Share;

/// What each live block of these heaps has of `start..end`.
pub(crate) fn shares_in<'a>(spaces: impl Iterator<Item = &'a mut AddressSpace>, start: u64, end: u64) -> Vec<Share> {
    let mut shares = Vec::new();
    for AddressSpace { layer, blocks, .. } in spaces {
        shares.extend(blocks.overlapping(start, end).filter_map(|block| Share::of(*layer, block, start, end)));
    }
    shares
}

/// Like [`shares_in`], and with the malloc heap too.
pub(crate) fn shares_with_malloc<'a>(
    malloc: &mut AddressSpace,
    others: impl Iterator<Item = &'a mut AddressSpace>,
    layers: &[HeapLayer],
    start: u64,
    end: u64,
) -> Vec<Share> {
    let share = |layer, block| Share::of(layer, block, start, end);
    let mut shares = shares_in(others, start, end);
    // Putting malloc's blocks in order slows the rest of the replay, and nearly every transfer can do without.
    let is_whole = |share: &Share| share.bytes == end - start;
    let on_device = shares.iter().any(|share| is_whole(share) && layers[share.layer].stats.kind.is_of_gpu());
    match malloc.blocks.holding(start).and_then(|block| share(malloc.layer, block)) {
        Some(share) if is_whole(&share) => shares.push(share),
        None if on_device => {}
        _ => shares.extend(malloc.blocks.overlapping(start, end).filter_map(|block| share(malloc.layer, block))),
    }
    shares
}
