//! Finds compilation units by address and by offset, and parses them on demand.

use super::sections::DwarfSlice;
use gimli::{DebugInfoOffset, Dwarf, Range, UnitOffset, UnitRef};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

/// Sorted, distinct addresses that are looked up together.
#[derive(Clone, Copy)]
pub struct AddressBatch<'a> {
    pub addresses: &'a [u64],
    /// The module's lowest address of any code.
    pub code_start: u64,
}

impl AddressBatch<'_> {
    /// Whether `address` can be that of code, and is not the mark of code that the linker discarded.
    pub fn is_code(&self, address: u64) -> bool {
        address != 0 && address >= self.code_start
    }

    /// The positions of the addresses in `range`.
    pub fn within(&self, range: Range) -> std::ops::Range<usize> {
        if !self.is_code(range.begin) {
            return 0..0;
        }
        let first = self.addresses.partition_point(|&address| address < range.begin);
        first..first + self.addresses[first..].partition_point(|&address| address < range.end)
    }
}

/// A range of code, and the offset of the unit that describes it.
pub struct UnitRange {
    pub range: Range,
    pub unit: usize,
}

/// The compilation units of one file, for one thread's use.
pub struct Units<'a> {
    pub dwarf: Arc<Dwarf<DwarfSlice<'a>>>,
    pub supplement: Option<Box<Units<'a>>>,
    /// An entry referred to one in no known unit, which may lie in a part that is not inflated yet.
    pub missed_reference: Cell<bool>,
    offsets: OnceCell<Vec<usize>>,
    /// The parsed units that others refer to.
    shared: RefCell<HashMap<usize, Option<Rc<Unit<'a>>>>>,
}

/// A parsed compilation unit.
pub struct Unit<'a> {
    pub parsed: gimli::Unit<DwarfSlice<'a>>,
    scope_tree: OnceCell<ScopeTree>,
}

/// How a unit's namespaces, types and functions nest.
#[derive(Default)]
pub struct ScopeTree {
    /// Each entry that lies in another, with that other, sorted by offset.
    parents: Vec<(UnitOffset, UnitOffset)>,
    /// The unit describes types and parameters, which minimal debug information does not.
    pub has_types: bool,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: Arc<Dwarf<DwarfSlice<'a>>>) -> Self {
        let supplement = dwarf.sup.clone().map(|dwarf| Box::new(Self::new(dwarf)));
        Self {
            dwarf,
            supplement,
            missed_reference: Cell::new(false),
            offsets: OnceCell::new(),
            shared: RefCell::default(),
        }
    }

    pub fn offsets(&self) -> &[usize] {
        self.offsets.get_or_init(|| {
            let mut headers = self.dwarf.units();
            std::iter::from_fn(|| Some(headers.next().ok()??.debug_info_offset()?.0)).collect()
        })
    }

    pub fn parse(&self, offset: usize) -> Option<Rc<Unit<'a>>> {
        let header = self.dwarf.debug_info.header_from_offset(DebugInfoOffset(offset)).ok()?;
        Some(Unit::new(self.dwarf.unit(header).ok()?))
    }

    /// Finds the unit that holds an entry, and the entry's offset in it.
    pub fn resolve_reference(&self, entry: DebugInfoOffset) -> Option<(Rc<Unit<'a>>, UnitOffset)> {
        let found = self.find(entry);
        if found.is_none() {
            self.missed_reference.set(true);
        }
        found
    }

    fn find(&self, entry: DebugInfoOffset) -> Option<(Rc<Unit<'a>>, UnitOffset)> {
        let start = *self.offsets()[..self.offsets().partition_point(|&start| start <= entry.0)].last()?;
        let unit = self.shared.borrow_mut().entry(start).or_insert_with(|| self.parse(start)).clone()?;
        let offset = entry.to_unit_offset(&unit.parsed.header)?;
        Some((unit, offset))
    }

    /// Reads `.debug_aranges`: its ranges, and the sorted offsets of the units that it covers.
    pub fn listed_ranges(&self) -> (Vec<UnitRange>, Vec<usize>) {
        let mut unit_ranges = Vec::new();
        let mut units = Vec::new();
        let mut headers = self.dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let unit = header.debug_info_offset().0;
            let mut entries = header.entries();
            let entries = std::iter::from_fn(|| entries.next().transpose()).flatten();
            unit_ranges.extend(entries.map(|entry| UnitRange { range: entry.range(), unit }));
            units.push(unit);
        }
        units.sort_unstable();
        (unit_ranges, units)
    }

    /// Reads the ranges of all other units from the units themselves, which is slower. Clang writes no
    /// `.debug_aranges`.
    pub fn ranges_except(&self, listed: &[usize]) -> Vec<UnitRange> {
        let mut unit_ranges = Vec::new();
        for &offset in self.offsets().iter().filter(|offset| listed.binary_search(offset).is_err()) {
            let ranges = self.parse(offset).and_then(|unit| self.dwarf.unit_ranges(&unit.parsed).ok());
            let Some(mut ranges) = ranges else { continue };
            while let Ok(Some(range)) = ranges.next() {
                unit_ranges.push(UnitRange { range, unit: offset });
            }
        }
        unit_ranges
    }
}

impl<'a> Unit<'a> {
    pub fn new(parsed: gimli::Unit<DwarfSlice<'a>>) -> Rc<Self> {
        Rc::new(Self { parsed, scope_tree: OnceCell::new() })
    }

    pub fn reader<'u>(&'u self, units: &'u Units<'a>) -> UnitRef<'u, DwarfSlice<'a>> {
        UnitRef::new(&units.dwarf, &self.parsed)
    }

    /// The unit's nesting, which takes a pass over the whole unit the first time.
    pub fn scope_tree(&self) -> &ScopeTree {
        self.scope_tree.get_or_init(|| {
            let mut scope_tree = ScopeTree::default();
            // What was read before any damage still holds.
            let _ = scope_tree.read(&self.parsed);
            scope_tree
        })
    }
}

impl ScopeTree {
    fn read(&mut self, unit: &gimli::Unit<DwarfSlice<'_>>) -> gimli::Result<()> {
        let mut open: Vec<(isize, UnitOffset)> = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let depth = entries.next_depth();
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            while open.pop_if(|(opened, _)| *opened >= depth).is_some() {}
            match abbreviation.tag() {
                gimli::DW_TAG_base_type | gimli::DW_TAG_formal_parameter => self.has_types = true,
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type
                | gimli::DW_TAG_subprogram => {
                    if let Some(&(_, parent)) = open.last() {
                        self.parents.push((offset, parent));
                    }
                    open.push((depth, offset));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn parent(&self, entry: UnitOffset) -> Option<UnitOffset> {
        self.parents.binary_search_by_key(&entry, |&(child, _)| child).ok().map(|at| self.parents[at].1)
    }
}
