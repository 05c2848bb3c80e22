//! One reading: `smaps` says how much of each mapping is resident, and `pagemap` where, if that matters.

use crate::base::arch::PAGE;
use crate::base::sys::descriptors::File;
use crate::base::sys::mappings::{self, ARENA_HEAP_BYTES, Mapping};
use crate::base::sys::own_ranges;
use crate::base::sys::proc_status::OWN_FOLDER;
use crate::base::{loader, real};
use rustix::fd::BorrowedFd;
use rustix::fs::OFlags;
use std::ops::Range;
use track_format::resident::{MappingKind, Reading, Run, encode_runs};

crate::base::sys::seccomp::system_calls![SYS_pread64];

const PAGE_KIB: u64 = PAGE as u64 / 1024;
const LARGEST_GUARD_BYTES: usize = 1 << 20;
/// A mapping's pages are not located if less than this is resident, or less than this is not.
const NEGLIGIBLE_KIB: u64 = 256;
/// Nor are they if it is so many times larger than its resident part, since `pagemap` has an entry for every page.
const MOST_SPARSE: u64 = 64;
const ALWAYS_LOCATED_KIB: u64 = 256 << 10;
const PAGES_AT_ONCE: usize = 1024;
/// Resident pages that are no further apart are one run. The gap grows until the runs are few enough.
const LEAST_GAP_KIB: u64 = 64;
const MOST_RUNS: usize = 2048;

/// What a reading has found.
pub struct Survey {
    totals: Reading<'static>,
    runs: Vec<u8>,
}

impl Survey {
    /// Reads the calling process, whose folder in /proc is given.
    pub fn take(process: BorrowedFd) -> Option<Self> {
        let mut own = Vec::from_iter(own_ranges::all());
        own.sort_unstable_by_key(|range| range.start);
        let pagemap = File::open_in(process, format!("{OWN_FOLDER}/pagemap").as_bytes(), OFlags::RDONLY).ok();
        let mut sorter = Sorter { own, pagemap, ..Sorter::default() };
        mappings::for_each(process, |mapping| sorter.add(&mapping)).ok()?;
        Some(Self { totals: sorter.totals, runs: encode_runs(&thinned(sorter.runs)) })
    }

    pub fn reading(&self) -> Reading<'_> {
        let mut reading = self.totals;
        reading.encoded_runs = &self.runs;
        reading
    }
}

/// Sorts the mappings' resident memory into totals and runs, the lowest first.
#[derive(Default)]
struct Sorter {
    /// The recorder's mappings, in order. The kernel joins them with their neighbours.
    own: Vec<Range<usize>>,
    pagemap: Option<File>,
    totals: Reading<'static>,
    runs: Vec<Run>,
    /// The end of the previous mapping, and what that says of one that begins there.
    previous: Option<(usize, MappingKind)>,
    /// Whether the mapping at hand has a run yet.
    has_run: bool,
}

impl Sorter {
    fn add(&mut self, mapping: &Mapping) {
        let range = &mapping.range;
        // The file is read in parts, between which the mappings may change.
        if self.previous.is_some_and(|(end, _)| range.start < end) {
            return;
        }
        let next = if mapping.is_file() {
            let may_have_bss = mapping.is_writable && !mapping.is_shared && !loader::is_lock_free();
            if may_have_bss { MappingKind::AfterData } else { MappingKind::Plain }
        } else if !mapping.is_accessible && range.len() <= LARGEST_GUARD_BYTES {
            MappingKind::Guarded
        } else {
            MappingKind::Plain
        };
        let below = self.previous.replace((range.end, next)).filter(|&(end, _)| end == range.start);
        let not_anonymous_kib = mapping.resident_kib.saturating_sub(mapping.anonymous_kib);
        if mapping.is_journal() || mapping.is_file() && real::own_module().contains(&range.start) {
            self.totals.recorder_kib += mapping.resident_kib;
        } else if mapping.is_file() && loader::may_be_code(range.start) {
            self.totals.static_kib += mapping.anonymous_kib;
            self.totals.file_kib += not_anonymous_kib;
        } else if mapping.is_file() || mapping.anonymous_kib == 0 {
            self.totals.file_kib += mapping.resident_kib;
        } else if mapping.name == b"[stack]" {
            self.totals.first_stack_kib += mapping.resident_kib;
        } else if mapping.name == b"[heap]" || mapping.is_unreserved && range.start.is_multiple_of(ARENA_HEAP_BYTES) {
            self.add_anonymous(mapping, MappingKind::Heap);
        } else if mapping.is_unreserved {
            self.add_anonymous(mapping, MappingKind::Unreserved);
        } else if mapping.has_guard {
            self.add_anonymous(mapping, MappingKind::Guarded);
        } else {
            self.add_anonymous(mapping, below.map_or(MappingKind::Plain, |(_, kind)| kind));
        }
    }

    /// Divides a mapping among a module's zeroed data, the recorder and the rest.
    fn add_anonymous(&mut self, mapping: &Mapping, mut kind: MappingKind) {
        let Range { start, end } = mapping.range;
        let data_end = loader::end_of_module_at(start).map_or(start, |it| it.next_multiple_of(PAGE).min(end));
        let data_owner = if real::own_module().contains(&start) { Owner::Recorder } else { Owner::Module };
        let mut pieces = vec![(start..data_end, data_owner)];
        let mut at = data_end;
        let first = self.own.partition_point(|own| own.end <= data_end);
        for own in self.own[first..].iter().take_while(|own| own.start < end) {
            let own = own.start.max(at)..own.end.clamp(at, end);
            pieces.extend([(at..own.start, Owner::Other(kind)), (own.clone(), Owner::Recorder)]);
            at = own.end;
            // The guard below, which may be that of the recorder's own stack, says nothing of what lies beyond.
            if kind == MappingKind::Guarded && !mapping.has_guard {
                kind = MappingKind::Plain;
            }
        }
        pieces.push((at..end, Owner::Other(kind)));
        pieces.retain(|(range, _)| !range.is_empty());

        let (size_kib, resident_kib) = (kib(mapping.range.len()), mapping.anonymous_kib);
        let has_addresses = pieces.len() > 1 || matches!(pieces[..], [(_, Owner::Other(_))]);
        let is_worth_locating = has_addresses
            && self.pagemap.is_some()
            && resident_kib.min(size_kib.saturating_sub(resident_kib)) >= NEGLIGIBLE_KIB.max(resident_kib / 64)
            && size_kib <= ALWAYS_LOCATED_KIB.max(resident_kib * MOST_SPARSE);
        self.has_run = false;
        let mut left_kib = resident_kib;
        if !is_worth_locating {
            // The small pieces are the likelier to be in use.
            for (range, owner) in pieces.iter().filter(|(_, owner)| !matches!(owner, Owner::Other(_))) {
                self.count(range.clone(), kib(range.len()), *owner, &mut left_kib);
            }
            pieces.retain(|(_, owner)| matches!(owner, Owner::Other(_)));
        }
        for (range, owner) in pieces {
            let located_to =
                if is_worth_locating { self.locate(mapping, &range, owner, &mut left_kib) } else { range.start };
            self.count(located_to..range.end, kib(range.end - located_to), owner, &mut left_kib);
        }
    }

    /// Counts the resident pages of a range, and gives the address up to which it could.
    fn locate(&mut self, mapping: &Mapping, range: &Range<usize>, owner: Owner, left_kib: &mut u64) -> usize {
        const PRESENT: u64 = 1 << 63;
        const EXCLUSIVE: u64 = 1 << 56;
        // A page that was only read is present and not exclusive, but so is one that a fork has shared.
        let wanted = if mapping.shared_kib == 0 { PRESENT | EXCLUSIVE } else { PRESENT };
        let is_resident = |entry: &[u8; 8]| u64::from_ne_bytes(*entry) & wanted == wanted;
        let mut entries = [[0; 8]; PAGES_AT_ONCE];
        let mut at = range.start;
        while at < range.end && *left_kib != 0 {
            let entries = &mut entries[..((range.end - at) / PAGE).min(PAGES_AT_ONCE)];
            let bytes = entries.as_flattened_mut();
            let Some(pagemap) = &self.pagemap else { break };
            if bytes.is_empty() || rustix::io::pread(pagemap, &mut *bytes, (at / PAGE * 8) as u64) != Ok(bytes.len()) {
                break;
            }
            for alike in entries.chunk_by(|one, other| is_resident(one) == is_resident(other)) {
                let end = at + alike.len() * PAGE;
                if alike.first().is_some_and(is_resident) {
                    self.count(at..end, alike.len() as u64 * PAGE_KIB, owner, left_kib);
                }
                at = end;
            }
        }
        at
    }

    /// Gives the owner of a range so much of what is left of its mapping's resident memory.
    fn count(&mut self, range: Range<usize>, most_kib: u64, owner: Owner, left_kib: &mut u64) {
        let resident_kib = most_kib.min(*left_kib);
        *left_kib -= resident_kib;
        match owner {
            Owner::Module => self.totals.static_kib += resident_kib,
            Owner::Recorder => self.totals.recorder_kib += resident_kib,
            Owner::Other(_) if resident_kib == 0 => {}
            Owner::Other(kind) => {
                let continues = std::mem::replace(&mut self.has_run, true);
                let run = Run::new(kib(range.start)..kib(range.end), resident_kib, kind, continues);
                if !(continues && self.runs.last_mut().is_some_and(|last| join(last, &run, LEAST_GAP_KIB))) {
                    self.runs.push(run);
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Owner {
    Module,
    Recorder,
    Other(MappingKind),
}

fn kib(bytes: usize) -> u64 {
    bytes as u64 / 1024
}

/// Extends a run over the next, if they are alike and near.
fn join(run: &mut Run, next: &Run, gap_kib: u64) -> bool {
    let is_near = run.kind == next.kind && next.start_kib <= run.end_kib + gap_kib;
    if is_near {
        run.end_kib = next.end_kib;
        run.resident_kib += next.resident_kib;
    }
    is_near
}

fn thinned(mut runs: Vec<Run>) -> Vec<Run> {
    for gap_kib in (1..10).map(|round| LEAST_GAP_KIB << (2 * round)) {
        if runs.len() > MOST_RUNS {
            runs.dedup_by(|next, run| join(run, next, gap_kib));
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;
    /// An address at which no module lies.
    const START: usize = 1 << 44;

    /// Sorts a guard page and a mapping of 64 MiB above it, in which the recorder has the given MiB.
    fn sorted(own_mib: usize, resident_kib: u64) -> Sorter {
        let own = START + own_mib * MIB..START + (own_mib + 1) * MIB;
        let mut sorter = Sorter { own: Vec::from([own]), ..Sorter::default() };
        sorter.add(&Mapping { range: START - PAGE..START, ..Mapping::default() });
        let (range, anonymous_kib) = (START..START + 64 * MIB, resident_kib);
        sorter.add(&Mapping { range, is_accessible: true, resident_kib, anonymous_kib, ..Mapping::default() });
        sorter
    }

    #[test]
    fn a_stack_ends_where_the_recorders_memory_begins() {
        let runs =
            |own_mib| Vec::from_iter(sorted(own_mib, 64 << 10).runs.iter().map(|it| (it.kind, it.resident_kib >> 10)));
        assert_eq!(runs(0), [(MappingKind::Plain, 63)]);
        assert_eq!(runs(8), [(MappingKind::Guarded, 8), (MappingKind::Plain, 55)]);
    }

    #[test]
    fn the_recorder_keeps_its_share_where_pages_cannot_be_located() {
        assert_eq!(sorted(63, 32 << 10).totals.recorder_kib, 1 << 10);
    }
}
