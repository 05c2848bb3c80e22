//! Finds the function that holds an address, and the functions inlined there.

use super::lines::LinePosition;
use super::sections::DwarfSlice;
use super::units::AddressBatch;
use gimli::{AttributeValue, Range, UnitOffset, UnitRef};

/// Deeper inlining than this is left out.
const MAX_INLINE_DEPTH: usize = 256;

/// A function that holds an address: one that was compiled on its own, or a copy inlined into another.
#[derive(Clone, Copy)]
pub struct FunctionScope {
    pub entry: UnitOffset,
    /// The place where the function was inlined, if it was.
    pub call_site: LinePosition,
    /// The entry's depth in the unit's tree.
    depth: isize,
}

/// Returns, for each address, the functions that hold it, outermost first.
pub fn find(unit: UnitRef<'_, DwarfSlice<'_>>, batch: AddressBatch<'_>) -> Vec<Vec<FunctionScope>> {
    let mut chains = vec![Vec::new(); batch.addresses.len()];
    // What was read before any damage still holds.
    let _ = walk(unit, batch, &mut chains);
    chains
}

fn walk(
    unit: UnitRef<'_, DwarfSlice<'_>>,
    batch: AddressBatch<'_>,
    chains: &mut [Vec<FunctionScope>],
) -> gimli::Result<()> {
    // The depth of the function being read, if it holds any of the addresses. Inlined calls elsewhere are skipped.
    let mut wanted_depth = None;
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let depth = entries.next_depth();
        let entry = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        if wanted_depth.is_some_and(|wanted| wanted >= depth) {
            wanted_depth = None;
        }
        let inlined = abbreviation.tag() == gimli::DW_TAG_inlined_subroutine && wanted_depth.is_some();
        let has_code = || {
            let mut names = abbreviation.attributes().iter().map(|attribute| attribute.name());
            names.any(|name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
        };
        if !((inlined || abbreviation.tag() == gimli::DW_TAG_subprogram) && has_code()) {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }

        let mut scope = FunctionScope { entry, call_site: LinePosition::default(), depth };
        let mut code = CodeRanges::default();
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            match (attribute.name(), attribute.value()) {
                (gimli::DW_AT_low_pc, value) => code.low = Some(value),
                (gimli::DW_AT_high_pc, value) => code.high = Some(value),
                (gimli::DW_AT_ranges, value) => code.list = Some(value),
                (gimli::DW_AT_call_file, AttributeValue::FileIndex(index)) => scope.call_site.file = Some(index),
                (gimli::DW_AT_call_line, value) => {
                    scope.call_site.line = value.udata_value().and_then(LinePosition::line_number)
                }
                _ => {}
            }
        }
        code.for_each(unit, |range| {
            for chain in &mut chains[batch.within(range)] {
                if !inlined {
                    wanted_depth.get_or_insert(depth);
                    *chain = vec![scope];
                } else if chain.len() < MAX_INLINE_DEPTH && chain.last().is_some_and(|caller| caller.depth < depth) {
                    chain.push(scope);
                }
            }
        });
    }
    Ok(())
}

/// The attributes that say where an entry's code is: between two addresses, or in a list of ranges.
#[derive(Default)]
struct CodeRanges<'a> {
    low: Option<AttributeValue<DwarfSlice<'a>>>,
    high: Option<AttributeValue<DwarfSlice<'a>>>,
    list: Option<AttributeValue<DwarfSlice<'a>>>,
}

impl<'a> CodeRanges<'a> {
    fn for_each(self, unit: UnitRef<'_, DwarfSlice<'a>>, mut visit: impl FnMut(Range)) -> Option<()> {
        if let Some(list) = self.list {
            let mut ranges = unit.attr_ranges(list).ok()??;
            loop {
                visit(ranges.next().ok()??);
            }
        }
        let begin = unit.attr_address(self.low?).ok()??;
        let end = match self.high? {
            AttributeValue::Udata(size) => begin.checked_add(size)?,
            address => unit.attr_address(address).ok()??,
        };
        visit(Range { begin, end });
        Some(())
    }
}
