//! Asks a module's file about its built-in allocators, unless the trace has the answers.

use super::Symbolizer;
use crate::parallel;
use crate::symbols::facts::Fact;
use crate::symbols::location::ModuleFile;
use crate::symbols::{built_in, demangle};
use std::sync::Arc;
use track_format::blind_spot::Allocators;
use track_format::built_in::Allocator;

impl Symbolizer {
    /// The allocators that are built into a module, or `None` if its file is gone.
    pub(crate) fn allocators(&mut self, file: &ModuleFile) -> Option<Allocators> {
        let module = self.modules.entry(file.clone()).or_default();
        if !module.facts.contains_key(&Fact::Allocators) {
            let found = built_in::allocators(&self.locator.binary(file).ok()?);
            module.learn(Fact::Allocators, Some(found.0.to_string().into()));
        }
        module.facts.get(&Fact::Allocators)?.text()?.parse().ok().map(Allocators)
    }

    /// A function of the module's into which the compiler has inlined one of the allocator's, if its file shows one.
    pub(crate) fn inlining_function(&mut self, file: &ModuleFile, allocator: Allocator) -> Option<Arc<str>> {
        let (module, fact) = (self.modules.entry(file.clone()).or_default(), Fact::Inlining(allocator as u64));
        if !module.facts.contains_key(&fact) {
            let binary = self.locator.binary(file).ok()?;
            let debug_file = (!binary.has_section(".symtab")).then(|| self.locator.debug_file(file, Some(&binary)));
            let names = debug_file.as_ref().and_then(Option::as_ref).unwrap_or(&binary);
            let symbol = built_in::inlining_function(allocator, &binary, names);
            parallel::for_each_with_stack(
                demangle::STACK_BYTES,
                vec![&mut *module],
                |_| 1,
                |module| module.learn(fact, symbol.map(|symbol| demangle::display_name(symbol.as_bytes()))),
            );
        }
        module.facts.get(&fact)?.text()
    }

    /// An entry point that a stripped module surely calls, and that the recorder cannot have found.
    pub(crate) fn nameless_entry(&mut self, file: &ModuleFile, allocator: Allocator) -> Option<Arc<str>> {
        let (module, fact) = (self.modules.entry(file.clone()).or_default(), Fact::Nameless(allocator as u64));
        if !module.facts.contains_key(&fact) {
            let binary = self.locator.binary(file).ok()?;
            let function = (!binary.has_section(".symtab")).then(|| built_in::unexported_for_rust(allocator, &binary));
            let function = function.flatten().filter(|_| self.locator.debug_file(file, Some(&binary)).is_none());
            module.learn(fact, function.map(Into::into));
        }
        module.facts.get(&fact)?.text()
    }
}
