//! What a reader must know before believing the figures.

mod blind_spots;
mod coverage;
mod events;
mod gpu;
mod misuse;
mod symbols;
mod warning;

pub(crate) use blind_spots::blind_spot_warnings;
pub(crate) use coverage::{broken_stack_warning, generated_code_warning, launch_warnings};
pub(crate) use events::event_warnings;
pub(crate) use gpu::gpu_warnings;
pub(crate) use symbols::{StrippedModules, download_warnings, symbol_warnings};
pub(crate) use warning::first_few;
pub use warning::{Notice, Warning, WarningCode};
