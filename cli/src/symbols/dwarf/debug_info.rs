//! Looks up batches of addresses in the DWARF of one module.

use super::calls;
use super::lines::{self, FileTable, LinePosition};
use super::names::FunctionNames;
use super::scopes;
use super::sections::Sections;
use super::split::{SplitFiles, SplitFinder};
use super::units::{AddressBatch, Unit, UnitRange, Units};
use crate::parallel;
use crate::symbols::demangle;
use crate::symbols::elf::{self, Elf};
use crate::symbols::location::Location;
use crate::symbols::shorten::shorten;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

/// Fewer addresses are not worth a thread, which parses again the units that it has in common with others.
const ADDRESSES_PER_THREAD: usize = 256;
const MAX_THREADS: usize = 8;

/// The DWARF of one module.
pub struct DebugInfo {
    main: Sections,
    /// The file into which `dwz` moved what the module shares with others.
    supplement: Option<Sections>,
    /// The lowest address of any code. Linkers move the debug information of discarded code to address 0 or near it,
    /// where it must not match.
    code_start: u64,
    /// The code of each unit, according to `.debug_aranges`.
    listed_ranges: Vec<UnitRange>,
    /// The sorted offsets of the units that `.debug_aranges` covers.
    listed_units: Vec<usize>,
    /// The code of the other units, which is read only if an address needs it.
    unlisted_ranges: OnceLock<Vec<UnitRange>>,
}

impl DebugInfo {
    pub fn new(file: Elf, supplement: Option<Elf>) -> Self {
        let code_start = file.parse().map_or(0, |file| elf::code_start(&file));
        let main = Sections::new(file);
        let mut supplement = supplement.map(Sections::new);
        if let Some(supplement) = &mut supplement {
            supplement.inflate_units(usize::MAX);
        }
        let (listed_ranges, listed_units) = Units::new(main.dwarf().into()).listed_ranges();
        Self { main, supplement, code_start, listed_ranges, listed_units, unlisted_ranges: OnceLock::new() }
    }

    /// The file that holds the DWARF.
    pub fn file(&self) -> &Elf {
        &self.main.file
    }

    /// That file, and its supplement if it has one.
    pub fn files(&self) -> impl Iterator<Item = &Elf> {
        std::iter::once(&self.main).chain(&self.supplement).map(|sections| &sections.file)
    }

    /// Returns the locations of each sorted address, innermost first. It has none where DWARF is silent or damaged.
    pub fn look_up(&mut self, addresses: &[u64], finder: SplitFinder<'_>) -> Vec<Vec<Location>> {
        let batch = AddressBatch { addresses, code_start: self.code_start };
        let split = SplitFiles::new(finder);
        let mut found = vec![Vec::new(); addresses.len()];

        self.main.inflate_units(self.end_of_listed_units(batch));
        let missed_reference = self.search(&split, &self.listed_ranges, batch, &mut found);

        // Link-time optimisation makes units refer to later ones.
        if missed_reference && self.main.inflate_units(usize::MAX) {
            found.fill(Vec::new());
            self.search(&split, &self.listed_ranges, batch, &mut found);
        }
        if found.iter().any(Vec::is_empty) {
            self.main.inflate_units(usize::MAX);
            let unlisted = self.unlisted_ranges.get_or_init(|| self.units().ranges_except(&self.listed_units));
            self.search(&split, unlisted, batch, &mut found);
        }
        found
    }

    /// Returns, for each sorted address, the function that the call there names, where DWARF describes the call.
    pub fn callees(&mut self, addresses: &[u64], finder: SplitFinder<'_>) -> Vec<Option<Arc<str>>> {
        self.main.inflate_units(usize::MAX);
        let batch = AddressBatch { addresses, code_start: self.code_start };
        let split = SplitFiles::new(finder);
        let units = self.units();
        let unlisted = self.unlisted_ranges.get_or_init(|| units.ranges_except(&self.listed_units));
        let holding = self.listed_ranges.iter().chain(unlisted).filter(|it| !batch.within(it.range).is_empty());
        let mut found = vec![None; addresses.len()];
        for offset in holding.map(|holding| holding.unit).collect::<BTreeSet<_>>() {
            let Some(unit) = units.parse(offset) else { continue };
            for (position, name) in split.with_unit(&units, &unit, |units, unit| calls::callees(units, unit, addresses))
            {
                found[position] = Some(name);
            }
        }
        found
    }

    /// Finds where functions with these names, or with ones like them, are defined. It reads every unit, since a
    /// function that was folded away has no address to find it by.
    pub fn definitions(&mut self, names: &[&str], finder: SplitFinder<'_>) -> Vec<Location> {
        self.main.inflate_units(usize::MAX);
        let bare = |name: &&str| shorten(name).rsplit("::").next().unwrap_or_default().to_owned();
        let wanted: HashSet<_> = names.iter().map(bare).collect();
        let split = SplitFiles::new(finder);
        let units = self.units();
        let mut found = Vec::new();
        for unit in units.offsets().iter().filter_map(|&offset| units.parse(offset)) {
            let mut files = FileTable::new(unit.reader(&units));
            for it in split.with_unit(&units, &unit, |units, unit| calls::definitions(units, unit, &wanted)) {
                let file = it.file.and_then(|index| files.path(index));
                found.push(Location { function: Some(it.name), file, line: it.line, inlined: false });
            }
        }
        found
    }

    /// How much of `.debug_info` is needed for the listed units that hold any of the addresses.
    fn end_of_listed_units(&self, batch: AddressBatch<'_>) -> usize {
        let wanted = self.listed_ranges.iter().filter(|listed| !batch.within(listed.range).is_empty());
        let Some(last) = wanted.map(|listed| listed.unit).max() else { return 0 };
        let next = self.listed_units.partition_point(|&unit| unit <= last);
        self.listed_units.get(next).copied().unwrap_or(usize::MAX)
    }

    /// Fills `found` from the units of `unit_ranges`, giving each thread a run of the addresses. Tells whether an entry
    /// referred to a unit that is not inflated yet.
    fn search(
        &self,
        split: &SplitFiles<'_>,
        unit_ranges: &[UnitRange],
        batch: AddressBatch<'_>,
        found: &mut [Vec<Location>],
    ) -> bool {
        let threads = (found.len() / ADDRESSES_PER_THREAD).clamp(1, parallel::cores().min(MAX_THREADS));
        let share = found.len().div_ceil(threads).max(1);
        let missed_reference = AtomicBool::new(false);
        let jobs: Vec<_> = batch.addresses.chunks(share).zip(found.chunks_mut(share)).collect();
        parallel::for_each_with_stack(
            demangle::STACK_BYTES,
            jobs,
            |(addresses, _)| addresses.len() as u64,
            |(addresses, found)| {
                let units = self.units();
                search_units(&units, split, unit_ranges, AddressBatch { addresses, ..batch }, found);
                missed_reference.fetch_or(units.missed_reference.get(), Ordering::Relaxed);
            },
        );
        missed_reference.into_inner()
    }

    fn units(&self) -> Units<'_> {
        let mut dwarf = self.main.dwarf();
        if let Some(supplement) = &self.supplement {
            dwarf.set_sup(supplement.dwarf());
        }
        Units::new(dwarf.into())
    }
}

/// Fills in the addresses that have no function yet, parsing each unit that holds one of them once.
fn search_units(
    units: &Units<'_>,
    split: &SplitFiles<'_>,
    unit_ranges: &[UnitRange],
    batch: AddressBatch<'_>,
    found: &mut [Vec<Location>],
) {
    let mut by_unit: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for unit_range in unit_ranges {
        for position in batch.within(unit_range.range) {
            by_unit.entry(unit_range.unit).or_default().push(position);
        }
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
        let batch = AddressBatch { addresses: &addresses, ..batch };

        // With split DWARF the lines stay in the binary, and the functions are in another file.
        let rows = lines::find(unit.reader(units), batch);
        let mut files = FileTable::new(unit.reader(units));
        let functions = split.with_unit(units, &unit, |units, unit| functions(units, unit, batch));
        for ((position, chain), row) in positions.into_iter().zip(functions).zip(rows) {
            if row.is_some() || !chain.is_empty() {
                found[position] = locations(chain, row.unwrap_or_default(), &mut files);
            }
        }
    }
}

/// The functions at an address, outermost first, each with the place that it was inlined at.
type InlineChain = Vec<(Option<Arc<str>>, LinePosition)>;

fn functions<'a>(units: &Units<'a>, unit: Rc<Unit<'a>>, batch: AddressBatch<'_>) -> Vec<InlineChain> {
    let chains = scopes::find(unit.reader(units), batch);
    let mut names = FunctionNames::new(units, unit);
    chains.iter().map(|chain| chain.iter().map(|scope| (names.of(scope.entry), scope.call_site)).collect()).collect()
}

/// Turns a chain into locations, innermost first. The line table's `place` is the innermost function's, and each
/// inlined function's call site is its caller's.
fn locations(mut chain: InlineChain, mut place: LinePosition, files: &mut FileTable<'_, '_>) -> Vec<Location> {
    if chain.is_empty() {
        chain.push((None, LinePosition::default()));
    }
    let mut locations = Vec::with_capacity(chain.len());
    for (depth, (function, call_site)) in chain.into_iter().enumerate().rev() {
        let file = place.file.and_then(|index| files.path(index));
        locations.push(Location { function, file, line: place.line, inlined: depth > 0 });
        place = call_site;
    }
    locations
}
