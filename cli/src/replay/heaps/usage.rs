//! What the malloc heap and the mmap heap hold, to be set against resident memory.

/// What the heaps held around one reading.
#[derive(Debug, Clone, Copy, Default)]
pub struct BuiltInUsage {
    pub malloc_bytes: u64,
    pub malloc_blocks: u64,
    pub mmap_bytes: u64,
}

impl BuiltInUsage {
    pub fn max(self, other: Self) -> Self {
        Self {
            malloc_bytes: self.malloc_bytes.max(other.malloc_bytes),
            malloc_blocks: self.malloc_blocks.max(other.malloc_blocks),
            mmap_bytes: self.mmap_bytes.max(other.mmap_bytes),
        }
    }
}
