//! What a recording says about code that may allocate without passing the hooks, and the texts that give it away.

use crate::built_in::Allocator;
use crate::note::Module;
use memchr::memmem;
use serde::{Deserialize, Serialize};

/// A fact that bears on whether all of a process's blocks are seen. Variants are only ever appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum BlindSpotNote<'a> {
    /// The module has thread-local data and imports `madvise`, as any that holds an [`Allocator`] does. Its id is 0.
    /// The recorder searches it only if a reader may not find its file.
    Suspect {
        #[serde(borrow)]
        module: Module<'a>,
        found: Option<Allocators>,
    },
    /// The module at this path imports a function of a shared allocator's own interface.
    Imports { path: &'a [u8], function: &'a [u8] },
    /// The module at this path reports its allocator's blocks to the malloc heap itself.
    Annotates { path: &'a [u8] },
    /// `dlmopen` was asked to load this file into another namespace.
    Namespace { file: &'a [u8] },
}

/// For each allocator, a text that it surely has, and then the ends of messages and option names that survive stripping.
///
/// A `|` follows each here, and never a line's or a string's end, so that no program is taken for an allocator because
/// it has this table.
const TEXTS: [(Allocator, &str, &str); 3] = [
    (
        Allocator::Jemalloc,
        "<jemalloc>: ",
        "Error in munmap(): %s|Malformed conf string|Conf string ends with key|Error in pthread_atfork()|\
         lg_tcache_max|narenas|",
    ),
    (
        Allocator::Mimalloc,
        "mimalloc: ",
        "mimalloc: warning: |mimalloc: error: |unable to allocate memory (%zu bytes)|show_errors|max_errors|\
         reserve_huge_os_pages|",
    ),
    (
        Allocator::Tcmalloc,
        "tcmalloc",
        "Bytes in page heap freelist|Bytes in central cache freelist|Bytes in transfer cache freelist|\
         Attempt to free invalid pointer|TCMALLOC_SKIP_SBRK|TCMALLOC_TRANSFER_NUM_OBJ|",
    ),
];

/// How many of its texts an allocator has, whatever its version and its build have changed.
const ENOUGH_TEXTS: usize = 3;

/// A set of allocators, a bit for each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocators(pub u8);

impl Allocators {
    /// Finds those whose texts are in these parts of a module.
    pub fn search(parts: &[&[u8]]) -> Self {
        let has_end = |text: &&str| {
            let is_end = |part: &[u8], at: usize| matches!(part.get(at + text.len()), Some(0 | b'\n'));
            parts.iter().any(|part| memmem::find_iter(part, text).any(|at| is_end(part, at)))
        };
        let found = TEXTS.into_iter().filter(|(_, sure, ends)| {
            parts.iter().any(|part| memmem::find(part, sure.as_bytes()).is_some())
                && ends.split_terminator('|').filter(has_end).nth(ENOUGH_TEXTS - 1).is_some()
        });
        Self(found.fold(0, |bits, (allocator, ..)| bits | 1 << allocator as u8))
    }

    pub fn without(self, allocator: Allocator) -> Self {
        Self(self.0 & !(1 << allocator as u8))
    }

    pub fn iter(self) -> impl Iterator<Item = Allocator> {
        TEXTS.into_iter().map(|(allocator, ..)| allocator).filter(move |&allocator| self.0 & 1 << allocator as u8 != 0)
    }
}
