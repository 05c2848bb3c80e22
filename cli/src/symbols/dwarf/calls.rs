//! Finds the function that holds an address, and the functions inlined there.

use super::lines::Place;
use super::sections::Reader;
use super::units::Batch;
use gimli::{AttributeValue, Range, UnitOffset, UnitRef};

/// Deeper inlining than this is left out.
const DEEPEST_INLINING: usize = 256;

#[derive(Clone, Copy)]
pub struct Call {
    pub entry: UnitOffset,
    /// Where it was inlined.
    pub from: Place,
    depth: isize,
}

/// For each address, the calls that lead to it, outermost first.
pub fn find(unit: UnitRef<'_, Reader<'_>>, batch: Batch<'_>) -> Vec<Vec<Call>> {
    let mut chains = vec![Vec::new(); batch.addresses.len()];
    // What was read before any damage still holds.
    let _ = walk(unit, batch, &mut chains);
    chains
}

fn walk(unit: UnitRef<'_, Reader<'_>>, batch: Batch<'_>, chains: &mut [Vec<Call>]) -> gimli::Result<()> {
    // The depth of the function being read, if it holds any of the addresses. Inlined calls elsewhere are skipped.
    let mut wanted_depth = None;
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let (depth, entry) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        wanted_depth.take_if(|wanted| *wanted >= depth);
        let inlined = abbreviation.tag() == gimli::DW_TAG_inlined_subroutine && wanted_depth.is_some();
        let has_code = || {
            let mut names = abbreviation.attributes().iter().map(|attribute| attribute.name());
            names.any(|name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
        };
        if !((inlined || abbreviation.tag() == gimli::DW_TAG_subprogram) && has_code()) {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }

        let mut call = Call { entry, from: Place::default(), depth };
        let mut extent = Extent::default();
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            match (attribute.name(), attribute.value()) {
                (gimli::DW_AT_low_pc, value) => extent.low = Some(value),
                (gimli::DW_AT_high_pc, value) => extent.high = Some(value),
                (gimli::DW_AT_ranges, value) => extent.list = Some(value),
                (gimli::DW_AT_call_file, AttributeValue::FileIndex(index)) => call.from.file = Some(index),
                (gimli::DW_AT_call_line, value) => call.from.line = value.udata_value().and_then(Place::line_number),
                _ => {}
            }
        }
        extent.for_each(unit, |range| {
            for chain in &mut chains[batch.within(range)] {
                if !inlined {
                    wanted_depth.get_or_insert(depth);
                    *chain = vec![call];
                } else if chain.len() < DEEPEST_INLINING && chain.last().is_some_and(|caller| caller.depth < depth) {
                    chain.push(call);
                }
            }
        });
    }
    Ok(())
}

#[derive(Default)]
struct Extent<'a> {
    low: Option<AttributeValue<Reader<'a>>>,
    high: Option<AttributeValue<Reader<'a>>>,
    list: Option<AttributeValue<Reader<'a>>>,
}

impl<'a> Extent<'a> {
    fn for_each(self, unit: UnitRef<'_, Reader<'a>>, mut visit: impl FnMut(Range)) -> Option<()> {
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
