//! Listing the pages that count in the process's RSS.
//!
//! This is done in the process itself, before anything else is read. A copy lacks the pages of files, and while it
//! exists every other page is shared.

use super::mappings::Mapping;
use super::notes::{Sink, store_ranges};
use super::pages::{Memory, Presence};
use super::ranges::RangeSet;
use super::{allocator_memory, glibc};
use crate::base::arch::PAGE;
use track_format::scan::{MappingKind, Obstacle, RangeKind, ScanNote};

/// The pages that a mapping of a running process may gain while it is looked at. So few are not worth reading it for.
const USUAL_GROWTH: u64 = 32;

/// Makes the notes on the mappings, their resident pages, and which of them are the recorder's or an allocator's.
pub fn describe(memory: &Memory, mappings: &[Mapping], own: &RangeSet, sink: Sink) -> Result<(), Obstacle> {
    sink(ScanNote::Pages { page_bytes: PAGE as u64, has_glibc_malloc: glibc::provides_malloc() })?;
    let listed = mappings.iter().filter(|it| resident_kib(it) != 0 && it.is_worth_reading());
    store_ranges(RangeKind::Resident, listed.flat_map(|it| resident_pages(memory, it)).map(|at| at..at + PAGE), sink)?;
    for mapping in mappings.iter().filter(|it| resident_kib(it) != 0 || it.swapped_kib != 0) {
        sink(ScanNote::Mapping {
            start: mapping.range.start as u64,
            end: mapping.range.end as u64,
            kind: kind_of(mapping, own),
            resident_bytes: resident_kib(mapping) << 10,
            swapped_bytes: mapping.swapped_kib << 10,
        })?;
    }
    store_ranges(RangeKind::Recorder, own.ranges().iter().cloned(), sink)?;
    store_ranges(RangeKind::Allocator, allocator_memory::all().ranges().iter().cloned(), sink)
}

fn resident_kib(mapping: &Mapping) -> u64 {
    mapping.resident_kib + mapping.hugetlb_kib
}

fn kind_of(mapping: &Mapping, own: &RangeSet) -> MappingKind {
    match mapping.name.as_slice() {
        _ if mapping.is_journal() || own.parts_outside(mapping.range.clone()).is_empty() => MappingKind::Recorder,
        b"[heap]" => MappingKind::Break,
        b"[stack]" => MappingKind::Stack,
        _ if mapping.is_anonymous() => MappingKind::Anonymous,
        _ => MappingKind::File,
    }
}

/// Gives the addresses of a mapping's resident pages, less those of a private one that are still its file's.
///
/// A page that was only read is the kernel's page of zeroes, which is not in RSS. It looks just like one that is shared
/// with a forked process, so the mapping's totals tell how many there are of each, and their contents tell which.
fn resident_pages<'a>(memory: &'a Memory, mapping: &'a Mapping) -> impl Iterator<Item = usize> + 'a {
    let pages = move || memory.present_pages(mapping);
    let count = |wanted| pages().filter(|&(_, presence)| presence == wanted).count() as u64;
    let is_plain = mapping.is_shared || mapping.shared_kib + mapping.hugetlb_kib == 0 && memory.has_page_table();
    let mut real = 0;
    let mut doubtful = 0;
    if !is_plain {
        let anonymous = (mapping.anonymous_kib + mapping.hugetlb_kib) / (PAGE as u64 >> 10);
        real = anonymous.saturating_sub(count(Presence::Certain));
        doubtful = count(Presence::Doubtful);
    }
    let may_look = mapping.shared_kib == 0 || memory.leaves_pages_shared();
    let must_look = may_look && real != 0 && doubtful > real + USUAL_GROWTH;
    // Of the pages that hold only zeroes, as many are real as the others leave over.
    let mut real_blanks = real;
    if must_look {
        let written = pages().filter(|&(page, presence)| presence == Presence::Doubtful && !is_blank(memory, page));
        real_blanks = real.saturating_sub(written.count() as u64);
    }
    pages().filter_map(move |(page, presence)| match presence {
        Presence::Certain => Some(page),
        Presence::Doubtful if !must_look => (real != 0).then_some(page),
        Presence::Doubtful if !is_blank(memory, page) => Some(page),
        Presence::Doubtful => {
            real_blanks = real_blanks.checked_sub(1)?;
            Some(page)
        }
    })
}

fn is_blank(memory: &Memory, page: usize) -> bool {
    let mut words = [0; PAGE / 8];
    memory.read(page, &mut words);
    words.iter().all(|&word| word == 0)
}
