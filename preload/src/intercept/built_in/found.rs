//! The allocators that have been found in this process. Hooks read the list without a lock, and a forked child keeps it.

use super::names::Interface;
use super::patch::{Refusal, Stubs};
use super::shape::Shape;
use crate::base::arch::{Original, STUB_BYTES};
use crate::base::cold::Cold;
use crate::base::loader::LoadedModule;
use crate::core::recorder::{Recorder, with_recorder};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use track_format::built_in::{Allocator, BuiltInNote, Outcome};
use track_format::extra_note::ExtraNote;

/// One allocator in one module. It is never freed.
pub struct Found {
    pub module: Range<usize>,
    pub is_stripped_malloc: bool,
    pub mapping_code: Vec<Range<usize>>,
    path: Vec<u8>,
    allocator: Allocator,
    patched: Result<Stubs, Refusal>,
    /// The functions that may free blocks unseen, each with the position of its stub.
    unseeing: Vec<(usize, String)>,
    /// The position of the stub of one that has, or `usize::MAX`.
    freed_unseen: AtomicUsize,
    next: AtomicPtr<Found>,
}

static FIRST: AtomicPtr<Found> = AtomicPtr::new(null_mut());

fn follow(link: &AtomicPtr<Found>) -> Option<&'static Found> {
    // SAFETY: null, or a box that `add` leaked.
    unsafe { link.load(Ordering::Acquire).as_ref() }
}

pub fn all() -> impl Iterator<Item = &'static Found> {
    std::iter::successors(follow(&FIRST), |found| follow(&found.next))
}

/// Finds the allocator that a stub belongs to, and the stub's position.
pub fn owner(original: Original) -> Option<(&'static Found, usize)> {
    all().find_map(|found| {
        let Stubs(stubs) = found.patched.as_ref().ok().filter(|stubs| stubs.0.contains(&original.address()))?;
        Some((found, (original.address() - stubs.start) / STUB_BYTES))
    })
}

/// Lists an allocator. This is cold work.
pub fn add(
    module: &LoadedModule,
    path: &[u8],
    interface: Interface,
    patched: Result<Stubs, Refusal>,
) -> &'static Found {
    let entries = interface.entries.into_values().enumerate();
    let unseeing = entries.filter(|(_, entry)| matches!(entry.shape, Shape::FreesUnseen | Shape::Mallctl));
    let found: &Found = Box::leak(Box::new(Found {
        module: module.range.clone(),
        is_stripped_malloc: interface.is_stripped_malloc,
        mapping_code: interface.mapping_code,
        path: path.to_vec(),
        allocator: interface.allocator,
        patched,
        unseeing: unseeing.map(|(position, entry)| (position, entry.name)).collect(),
        freed_unseen: AtomicUsize::new(usize::MAX),
        next: AtomicPtr::new(FIRST.load(Ordering::Relaxed)),
    }));
    FIRST.store(std::ptr::from_ref(found).cast_mut(), Ordering::Release);
    found
}

/// Drops the allocators of unloaded modules, in whose place another now lies. This is cold work.
pub fn forget(replacement: &Range<usize>) {
    let mut link = &FIRST;
    while let Some(found) = follow(link) {
        if found.module.start < replacement.end && replacement.start < found.module.end {
            link.store(found.next.load(Ordering::Relaxed), Ordering::Release);
            if let Ok(stubs) = &found.patched {
                // SAFETY: the jumps went with the module, and it is no longer listed.
                unsafe { stubs.unmap() };
            }
        } else {
            link = &found.next;
        }
    }
}

/// Tells the trace, once for each allocator, that the function of this stub frees blocks which cannot be listed.
#[cold]
pub fn notice_unseen_frees(original: Original) {
    if let Some((found, position)) = owner(original)
        && found.freed_unseen.swap(position, Ordering::Relaxed) == usize::MAX
    {
        with_recorder(|recorder, cold| found.tell(recorder, cold));
    }
}

impl Found {
    pub fn is_recorded(&self) -> bool {
        self.patched.is_ok()
    }

    /// Writes its note at once, since the process may be killed.
    pub fn tell(&self, recorder: &Recorder, cold: &Cold) {
        let unseen = self.unseeing.iter().find(|(position, _)| *position == self.freed_unseen.load(Ordering::Relaxed));
        let (outcome, function) = match (&self.patched, unseen) {
            (Err(refusal), _) => (refusal.outcome, refusal.function.as_bytes()),
            (Ok(_), Some((_, function))) => (Outcome::FreedUnseen, function.as_bytes()),
            (Ok(_), None) => (Outcome::Recorded, &[][..]),
        };
        let (path, start, allocator) = (&self.path, self.module.start as u64, self.allocator);
        recorder.writer.call(cold, |writer| {
            writer.extra_note(&ExtraNote::BuiltIn(BuiltInNote { path, start, allocator, outcome, function }));
            writer.write_out();
        });
    }
}
