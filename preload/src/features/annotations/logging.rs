//! `TRACK_LOG`: a line on standard error for each annotation.

use super::annotation::Annotation;
use super::{heaps, symbols};
use crate::base::cold::Cold;
use crate::base::sys::stderr::{printable, say};
use crate::core::thread_buffer::ThreadBuffer;
use track_format::note::{Direction, Note};

/// Prints an annotation's line. At level 2 it adds the stack that the buffer took last.
pub(super) fn print(cold: &Cold, annotation: &Annotation, buffer: &ThreadBuffer) {
    let Some(mut text) = line(cold, annotation) else { return };
    if buffer.config.log > 1 {
        for frame in buffer.unwinder.stack.frames() {
            text += "\n    at ";
            text += &symbols::describe(frame, buffer.log.writer, cold);
        }
    }
    say(&text);
}

fn line(cold: &Cold, annotation: &Annotation) -> Option<String> {
    let in_heap = |verb: &str, heap, rest: String| format!("{verb} heap={}{rest}", heaps::describe(cold, heap));
    let note = match *annotation {
        Annotation::Alloc { heap, address, size } => {
            return Some(in_heap("alloc", heap, format!(" {address:#x} size={size}")));
        }
        Annotation::Free { heap, address } => return Some(in_heap("free", heap, format!(" {address:#x}"))),
        Annotation::Note(note) => note,
    };
    Some(match note {
        Note::HeapCreated { name, .. } => format!("create heap={}", printable(name)),
        Note::HeapDestroyed { heap } => in_heap("destroy", heap, String::new()),
        Note::FreeAll { heap } => in_heap("free_all", heap, String::new()),
        Note::FreeRange { heap, address, size } => in_heap("free_range", heap, format!(" {address:#x} size={size}")),
        Note::Split { heap, address, old_size, new_size } => {
            in_heap("split", heap, format!(" {address:#x} size={old_size} new_size={new_size}"))
        }
        Note::Unallocated { heap, begin, end, cell } => {
            in_heap("unallocated", heap, format!(" {begin:#x} end={end:#x} cell={cell}"))
        }
        Note::Move { heap, from, to, size } => in_heap("move", heap, format!(" {from:#x} to={to:#x} size={size}")),
        Note::Name { heap, address, name } => in_heap("name", heap, format!(" {address:#x} name={}", printable(name))),
        Note::Transfer { address, size, direction, .. } => {
            let to = if direction == Direction::ToDevice { "device" } else { "host" };
            format!("transfer {address:#x} size={size} to={to}")
        }
        Note::GpuCopy { from, to, bytes, .. } => format!("copy {:#x} to={:#x} size={bytes}", from.address, to.address),
        Note::Mark { label, .. } => format!("mark {}", printable(label)),
        Note::Misuse { what } => format!("misuse: {}", printable(what)),
        _ => return None,
    })
}
