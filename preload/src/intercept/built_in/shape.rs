//! The ways in which entry points take and give blocks.

/// What a function does. A digit is the position of the first argument that matters: 1 if a heap or an alignment leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// It allocates a size.
    Size0,
    Size1,
    /// It allocates a count times a size.
    Product0,
    Product1,
    PosixMemalign,
    /// It returns a copy of a text.
    Text,
    /// As `Size` and `Product`, but it may call a `new_handler`, and throw.
    New0,
    New1,
    NewProduct0,
    NewProduct1,
    /// It takes a block and its new size.
    Resize0,
    Resize1,
    ResizeProduct0,
    ResizeProduct1,
    /// As `Resize`, but a failure frees the block.
    ResizeOrFree0,
    ResizeOrFree1,
    /// As `Resize` and `ResizeProduct`, but it may throw.
    Renew,
    RenewProduct,
    Reallocarr,
    /// It resizes a block in place, or returns null.
    Expand,
    Xallocx,
    Free,
    /// It frees blocks that it does not name, or registers a function that will free some from inside the allocator.
    FreesUnseen,
    Mallctl,
    /// It allocates or frees only the allocator's own tables.
    Upkeep,
}

impl Shape {
    pub fn allocates(self) -> bool {
        !matches!(self, Self::Free | Self::FreesUnseen | Self::Mallctl | Self::Upkeep)
    }
}
