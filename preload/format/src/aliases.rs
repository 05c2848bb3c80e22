//! The former names of renamed items. Each module re-exports its part, so programs that use them keep compiling.

pub mod attach {
    pub use crate::attach::ATTACH_LOCK_BYTE as LEASH_BYTE;
}

pub mod chunk {
    pub use crate::journal::chunk::BUFFER as LANE;
}

pub mod journal {
    pub use crate::journal::header as ledger;
}

pub mod merge {
    pub use crate::merge::BufferState as LaneState;
}
