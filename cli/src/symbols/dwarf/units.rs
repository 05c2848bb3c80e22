//! Finds compilation units by address and by offset, and parses them on demand.

use super::sections::Reader;
use gimli::{DebugInfoOffset, Dwarf, Range, UnitOffset, UnitRef};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

/// Sorted, distinct addresses.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub addresses: &'a [u64],
    pub code_start: u64,
}

impl Batch<'_> {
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

/// Code that the unit at this offset describes.
pub struct Span {
    pub range: Range,
    pub unit: usize,
}

pub struct Units<'a> {
    pub dwarf: Arc<Dwarf<Reader<'a>>>,
    pub supplement: Option<Box<Units<'a>>>,
    /// An entry referred to one in no known unit.
    pub lacked_unit: Cell<bool>,
    offsets: OnceCell<Vec<usize>>,
    /// The units that others refer to.
    shared: RefCell<HashMap<usize, Option<Rc<Unit<'a>>>>>,
}

pub struct Unit<'a> {
    pub parsed: gimli::Unit<Reader<'a>>,
    outline: OnceCell<Outline>,
}

/// How a unit's namespaces, types and functions nest.
#[derive(Default)]
pub struct Outline {
    /// Each entry that lies in another, with that other, in order.
    parents: Vec<(UnitOffset, UnitOffset)>,
    /// False for minimal debug information, which lists no parameters either.
    pub has_types: bool,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: Arc<Dwarf<Reader<'a>>>) -> Self {
        let supplement = dwarf.sup.clone().map(|dwarf| Box::new(Self::new(dwarf)));
        Self { dwarf, supplement, lacked_unit: Cell::new(false), offsets: OnceCell::new(), shared: RefCell::default() }
    }

    fn offsets(&self) -> &[usize] {
        self.offsets.get_or_init(|| {
            let mut headers = self.dwarf.units();
            std::iter::from_fn(|| Some(headers.next().ok()??.debug_info_offset()?.0)).collect()
        })
    }

    pub fn parse(&self, offset: usize) -> Option<Rc<Unit<'a>>> {
        let header = self.dwarf.debug_info.header_from_offset(DebugInfoOffset(offset)).ok()?;
        Some(Unit::new(self.dwarf.unit(header).ok()?))
    }

    /// The unit that holds an entry, and the entry's place in it.
    pub fn holding(&self, entry: DebugInfoOffset) -> Option<(Rc<Unit<'a>>, UnitOffset)> {
        let found = self.find(entry);
        self.lacked_unit.set(self.lacked_unit.get() || found.is_none());
        found
    }

    fn find(&self, entry: DebugInfoOffset) -> Option<(Rc<Unit<'a>>, UnitOffset)> {
        let start = *self.offsets()[..self.offsets().partition_point(|&start| start <= entry.0)].last()?;
        let unit = self.shared.borrow_mut().entry(start).or_insert_with(|| self.parse(start)).clone()?;
        let offset = entry.to_unit_offset(&unit.parsed.header)?;
        Some((unit, offset))
    }

    /// What `.debug_aranges` says, and the sorted offsets of the units that it speaks for.
    pub fn listed_spans(&self) -> (Vec<Span>, Vec<usize>) {
        let (mut spans, mut units) = (Vec::new(), Vec::new());
        let mut headers = self.dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let unit = header.debug_info_offset().0;
            let mut entries = header.entries();
            let entries = std::iter::from_fn(|| entries.next().transpose()).flatten();
            spans.extend(entries.map(|entry| Span { range: entry.range(), unit }));
            units.push(unit);
        }
        units.sort_unstable();
        (spans, units)
    }

    /// Asks the other units themselves, which is slower. Clang writes no `.debug_aranges`.
    pub fn spans_except(&self, listed: &[usize]) -> Vec<Span> {
        let mut spans = Vec::new();
        for &offset in self.offsets().iter().filter(|offset| listed.binary_search(offset).is_err()) {
            let ranges = self.parse(offset).and_then(|unit| self.dwarf.unit_ranges(&unit.parsed).ok());
            let Some(mut ranges) = ranges else { continue };
            while let Ok(Some(range)) = ranges.next() {
                spans.push(Span { range, unit: offset });
            }
        }
        spans
    }
}

impl<'a> Unit<'a> {
    pub fn new(parsed: gimli::Unit<Reader<'a>>) -> Rc<Self> {
        Rc::new(Self { parsed, outline: OnceCell::new() })
    }

    pub fn reader<'u>(&'u self, units: &'u Units<'a>) -> UnitRef<'u, Reader<'a>> {
        UnitRef::new(&units.dwarf, &self.parsed)
    }

    pub fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| {
            let mut outline = Outline::default();
            // What was read before any damage still holds.
            let _ = outline.read(&self.parsed);
            outline
        })
    }
}

impl Outline {
    fn read(&mut self, unit: &gimli::Unit<Reader<'_>>) -> gimli::Result<()> {
        let mut open: Vec<(isize, UnitOffset)> = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), entries.next_offset());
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
                    self.parents.extend(open.last().map(|&(_, parent)| (offset, parent)));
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
