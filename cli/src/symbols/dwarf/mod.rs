//! Functions, files and lines from DWARF.
//!
//! Addresses come in sorted batches. Only the units that hold one are parsed, each in a single pass that keeps
//! nothing about other code, so the cost follows the addresses and not the size of the program.

mod calls;
mod lines;
mod names;
mod sections;
mod split;
mod units;

use super::demangle;
use super::elf::{self, Elf};
use super::location::Location;
use crate::parallel::{self, cores};
use lines::{Files, Place};
use names::Names;
use sections::Sections;
use split::{SplitFiles, SplitFinder};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use units::{Batch, Span, Unit, Units};

/// Fewer are not worth a thread, which parses again the units that it has in common with others.
const ADDRESSES_PER_THREAD: usize = 256;
const MAX_THREADS: usize = 8;

pub struct DebugInfo {
    main: Sections,
    supplement: Option<Sections>,
    /// Linkers move the debug information of discarded code to address 0 or near it, where it must not match.
    code_start: u64,
    /// From `.debug_aranges`, with the sorted offsets of the units that it speaks for.
    listed: (Vec<Span>, Vec<usize>),
    unlisted: OnceLock<Vec<Span>>,
}

impl DebugInfo {
    pub fn new(file: Elf, supplement: Option<Elf>) -> Self {
        let code_start = file.parse().map_or(0, |file| elf::code_start(&file));
        let (main, mut supplement) = (Sections::new(file), supplement.map(Sections::new));
        if let Some(supplement) = &mut supplement {
            supplement.inflate_units(usize::MAX);
        }
        let listed = Units::new(main.dwarf().into()).listed_spans();
        Self { main, supplement, code_start, listed, unlisted: OnceLock::new() }
    }

    pub fn file(&self) -> &Elf {
        &self.main.file
    }

    pub fn files(&self) -> impl Iterator<Item = &Elf> {
        std::iter::once(&self.main).chain(&self.supplement).map(|sections| &sections.file)
    }

    /// The locations of each sorted address, innermost first; none where DWARF is silent or damaged.
    pub fn look_up(&mut self, addresses: &[u64], finder: SplitFinder<'_>) -> Vec<Vec<Location>> {
        let batch = Batch { addresses, code_start: self.code_start };
        let split = SplitFiles::new(finder);
        let mut found = vec![Vec::new(); addresses.len()];

        let (spans, listed_units) = &self.listed;
        let last_wanted = spans.iter().filter(|span| !batch.within(span.range).is_empty()).map(|span| span.unit).max();
        let next = last_wanted.map(|last| listed_units.get(listed_units.partition_point(|&unit| unit <= last)));
        self.main.inflate_units(next.map_or(0, |next| next.copied().unwrap_or(usize::MAX)));
        let lacked_unit = self.search(&split, spans, batch, &mut found);

        // Link-time optimisation makes units refer to later ones.
        if lacked_unit && self.main.inflate_units(usize::MAX) {
            found.fill(Vec::new());
            self.search(&split, spans, batch, &mut found);
        }
        if found.iter().any(Vec::is_empty) {
            self.main.inflate_units(usize::MAX);
            let unlisted = self.unlisted.get_or_init(|| self.units().spans_except(listed_units));
            self.search(&split, unlisted, batch, &mut found);
        }
        found
    }

    /// Gives each thread a run of the addresses. Tells whether an entry referred to a unit that is not inflated yet.
    fn search(&self, split: &SplitFiles<'_>, spans: &[Span], batch: Batch<'_>, found: &mut [Vec<Location>]) -> bool {
        let threads = (found.len() / ADDRESSES_PER_THREAD).clamp(1, cores().min(MAX_THREADS));
        let (share, lacked_unit) = (found.len().div_ceil(threads).max(1), AtomicBool::new(false));
        let jobs: Vec<_> = batch.addresses.chunks(share).zip(found.chunks_mut(share)).collect();
        parallel::for_each_with_stack(
            demangle::STACK_BYTES,
            jobs,
            |job| job.0.len() as u64,
            |(addresses, found)| {
                let units = self.units();
                search(&units, split, spans, Batch { addresses, ..batch }, found);
                lacked_unit.fetch_or(units.lacked_unit.get(), Ordering::Relaxed);
            },
        );
        lacked_unit.into_inner()
    }

    fn units(&self) -> Units<'_> {
        let mut dwarf = self.main.dwarf();
        if let Some(supplement) = &self.supplement {
            dwarf.set_sup(supplement.dwarf());
        }
        Units::new(dwarf.into())
    }
}

fn search(units: &Units<'_>, split: &SplitFiles<'_>, spans: &[Span], batch: Batch<'_>, found: &mut [Vec<Location>]) {
    let mut by_unit: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for span in spans {
        batch.within(span.range).for_each(|position| by_unit.entry(span.unit).or_default().push(position));
    }
    for (offset, mut positions) in by_unit {
        // Each unit that uses an inline function or a template may claim the one copy that the linker kept.
        positions.retain(|&position| found[position].last().is_none_or(|outermost| outermost.function.is_none()));
        positions.sort_unstable();
        positions.dedup();
        if positions.is_empty() {
            continue;
        }
        let Some(unit) = units.parse(offset) else { continue };
        let addresses: Vec<u64> = positions.iter().map(|&position| batch.addresses[position]).collect();
        let batch = Batch { addresses: &addresses, ..batch };

        // With split DWARF the lines stay in the binary, and the functions are in another file.
        let rows = lines::find(unit.reader(units), batch);
        let mut files = Files::new(unit.reader(units));
        let functions = split.with_unit(units, &unit, |units, unit| functions(units, unit, batch));
        for ((position, chain), row) in positions.into_iter().zip(functions).zip(rows) {
            if row.is_some() || !chain.is_empty() {
                found[position] = locations(chain, row.unwrap_or_default(), &mut files);
            }
        }
    }
}

/// The functions at an address, outermost first, each with the place that it was inlined at.
type Chain = Vec<(Option<Arc<str>>, Place)>;

fn functions<'a>(units: &Units<'a>, unit: Rc<Unit<'a>>, batch: Batch<'_>) -> Vec<Chain> {
    let chains = calls::find(unit.reader(units), batch);
    let mut names = Names::new(units, unit);
    chains.iter().map(|chain| chain.iter().map(|call| (names.of(call.entry), call.from)).collect()).collect()
}

/// The line table places the innermost function. Each inlined one tells where its caller called it.
fn locations(mut chain: Chain, mut place: Place, files: &mut Files<'_, '_>) -> Vec<Location> {
    if chain.is_empty() {
        chain.push((None, Place::default()));
    }
    let locate = |(depth, (function, from))| {
        let Place { file, line } = std::mem::replace(&mut place, from);
        Location { function, file: file.and_then(|index| files.path(index)), line, inlined: depth > 0 }
    };
    chain.into_iter().enumerate().rev().map(locate).collect()
}
