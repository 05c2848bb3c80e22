//! What a program says about its own heaps. It goes into the trace unchecked: the reader finds the misuse.

mod annotation;
mod heaps;
mod logging;
pub mod lookup;
mod marks;
mod recording;
mod symbols;

pub use annotation::Annotation;
pub use heaps::{new_heap_id, register_heap};
pub use marks::tick_before_mark;
pub use recording::{BEFORE_ANNOTATION, annotate, create_heap, destroy_heap, record};
