//! Finds where the functions without symbols begin and end, from a module's unwind tables.

use super::Symbolizer;
use crate::symbols::facts::Fact;
use crate::symbols::location::ModuleFile;
use crate::symbols::tail_calls::unwind_tables;
use std::ops::Range;

impl Symbolizer {
    /// Returns the code of the function around each address, where the trace or the binary tells it.
    pub(crate) fn extents(&mut self, file: &ModuleFile, addresses: &[u64]) -> Vec<Option<Range<u64>>> {
        let module = self.modules.entry(file.clone()).or_default();
        let is_missing = |&address: &u64| !module.facts.contains_key(&Fact::Extent(address));
        let missing: Vec<_> = addresses.iter().copied().filter(is_missing).collect();
        if !missing.is_empty()
            && let Ok(binary) = self.locator.binary(file)
        {
            let tables = binary.parse().and_then(|file| unwind_tables(&file));
            for address in missing {
                let fde = tables.as_ref().and_then(|tables| tables.fde_at(address));
                let text = fde.map(|fde| format!("{:x}-{:x}", fde.initial_address(), fde.end_address()));
                module.learn(Fact::Extent(address), text.map(Into::into));
            }
        }
        let extent = |&address: &u64| {
            let text = module.facts.get(&Fact::Extent(address))?.text()?;
            let (start, end) = text.split_once('-')?;
            Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
        };
        addresses.iter().map(extent).collect()
    }
}
