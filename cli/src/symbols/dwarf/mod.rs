//! Functions, files and lines from DWARF.
//!
//! Addresses come in sorted batches. Only the units that hold one are parsed, each in a single pass that keeps
//! nothing about other code, so the cost follows the addresses and not the size of the program.

mod calls;
mod lines;
mod names;
mod sections;
mod units;

use super::elf::{self, Elf};
use super::location::Location;
use calls::Call;
use lines::Files;
use names::Names;
use sections::Sections;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use units::{Batch, Span, Units};

pub struct DebugInfo {
    main: Sections,
    supplement: Option<Sections>,
    /// Linkers move the debug information of discarded code to address 0 or near it, where it must not match.
    code_start: u64,
    listed: OnceLock<(Vec<Span>, Vec<usize>)>,
    unlisted: OnceLock<Vec<Span>>,
}

impl DebugInfo {
    pub fn new(file: Elf, supplement: Option<Elf>) -> Self {
        Self {
            code_start: file.parse().map_or(0, |file| elf::code_start(&file)),
            main: Sections::new(file),
            supplement: supplement.map(Sections::new),
            listed: OnceLock::new(),
            unlisted: OnceLock::new(),
        }
    }

    pub fn file(&self) -> &Elf {
        &self.main.file
    }

    pub fn files(&self) -> impl Iterator<Item = &Elf> {
        std::iter::once(&self.main).chain(&self.supplement).map(|sections| &sections.file)
    }

    /// The locations of each sorted address, innermost first; none where DWARF is silent or damaged.
    pub fn look_up(&self, addresses: &[u64]) -> Vec<Vec<Location>> {
        let mut dwarf = self.main.dwarf();
        if let Some(supplement) = &self.supplement {
            dwarf.set_sup(supplement.dwarf());
        }
        let units = Units::new(dwarf.into());
        let batch = Batch { addresses, code_start: self.code_start };
        let mut found = vec![Vec::new(); addresses.len()];

        let (spans, listed_units) = self.listed.get_or_init(|| units.listed_spans());
        search(&units, spans, batch, &mut found);
        if found.iter().any(Vec::is_empty) {
            search(&units, self.unlisted.get_or_init(|| units.spans_except(listed_units)), batch, &mut found);
        }
        found
    }
}

fn search(units: &Units<'_>, spans: &[Span], batch: Batch<'_>, found: &mut [Vec<Location>]) {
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

        let chains = calls::find(unit.reader(units), batch);
        let mut names = Names::new(units, unit.clone());
        let mut files = Files::new(unit.reader(units));
        let rows = lines::find(unit.reader(units), batch);
        for ((position, chain), row) in positions.into_iter().zip(chains).zip(rows) {
            if row.is_some() || !chain.is_empty() {
                found[position] = locations(&chain, row.unwrap_or_default(), &mut names, &mut files);
            }
        }
    }
}

/// The line table places the innermost function. Each inlined one tells where its caller called it.
fn locations(chain: &[Call], row: lines::Place, names: &mut Names<'_, '_>, files: &mut Files<'_, '_>) -> Vec<Location> {
    let mut at = |place: lines::Place, function, inlined| Location {
        function,
        file: place.file.and_then(|index| files.path(index)),
        line: place.line,
        inlined,
    };
    if chain.is_empty() {
        return vec![at(row, None, false)];
    }
    let mut place = row;
    let calls = chain.iter().enumerate().rev();
    calls.map(|(depth, call)| at(std::mem::replace(&mut place, call.from), names.of(call.entry), depth > 0)).collect()
}
