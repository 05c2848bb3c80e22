//! Released public paths of items that have since been renamed or moved. Nothing in this crate uses them.

/// The items at the crate's root.
pub mod root {
    pub use crate::model::{figures, units};

    pub mod serve {
        pub use crate::server::*;
    }
}
