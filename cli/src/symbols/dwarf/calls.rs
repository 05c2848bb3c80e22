//! Reads what tells folded functions apart: which function a call names, and where each function is defined.

use super::names::FunctionNames;
use super::units::{Unit, Units};
use gimli::{AttributeValue, UnitOffset};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

/// A function that has a body in the source.
pub struct Definition {
    pub name: Arc<str>,
    /// An index into the unit's table of files.
    pub file: Option<u64>,
    pub line: Option<u32>,
}

/// The unit's entries with one of these tags. What was read before any damage still holds.
fn entries_with(unit: &Unit<'_>, tags: &[gimli::DwTag]) -> Vec<UnitOffset> {
    let mut found = Vec::new();
    let mut read = || -> gimli::Result<()> {
        let mut entries = unit.parsed.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            let is_declaration = || abbreviation.attributes().iter().any(|it| it.name() == gimli::DW_AT_declaration);
            if tags.contains(&abbreviation.tag()) && !is_declaration() {
                found.push(offset);
            }
        }
        Ok(())
    };
    let _ = read();
    found
}

/// The calls at any of the sorted addresses, each as the position of its address and the function that it names.
pub fn callees<'a>(units: &Units<'a>, unit: Rc<Unit<'a>>, addresses: &[u64]) -> Vec<(usize, Arc<str>)> {
    let names = FunctionNames::new(units, unit.clone());
    let callee = |offset| {
        let entry = unit.parsed.entry(offset).ok()?;
        let returns_to = entry.attr_value(gimli::DW_AT_call_return_pc).or(entry.attr_value(gimli::DW_AT_low_pc))?;
        let returns_to = unit.reader(units).attr_address(returns_to).ok()??;
        Some((addresses.binary_search(&returns_to.checked_sub(1)?).ok()?, names.of_callee(offset)?))
    };
    entries_with(&unit, &[gimli::DW_TAG_call_site, gimli::DW_TAG_GNU_call_site])
        .into_iter()
        .filter_map(callee)
        .collect()
}

/// The unit's functions whose names, without scopes or template arguments, are among `wanted`.
pub fn definitions<'a>(units: &Units<'a>, unit: Rc<Unit<'a>>, wanted: &HashSet<String>) -> Vec<Definition> {
    let mut names = FunctionNames::new(units, unit.clone());
    let definition = |offset| {
        if !wanted.contains(&names.bare(offset)?) {
            return None;
        }
        let file = match names.attribute(offset, gimli::DW_AT_decl_file) {
            Some(AttributeValue::FileIndex(index)) => Some(index),
            _ => None,
        };
        let line = names.attribute(offset, gimli::DW_AT_decl_line).and_then(|line| line.udata_value()?.try_into().ok());
        Some(Definition { name: names.of(offset)?, file, line })
    };
    entries_with(&unit, &[gimli::DW_TAG_subprogram]).into_iter().filter_map(definition).collect()
}
