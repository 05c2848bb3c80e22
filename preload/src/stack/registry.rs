//! The module registry: the modules that the unwinder has met, and the rules that it has read from them.

use super::cfi;
use super::module_names::{self, Access, ModuleNames, StartTimes, WriterAccess};
use super::rule_table::{RuleCache, RuleTable};
use crate::base::arch::{Rule, RuleKind};
use crate::base::callbacks::Callbacks;
use crate::base::cold::{Cold, ColdCell, cold};
use crate::base::loader::{self, LoadedModule};
use crate::base::status;
use std::collections::BTreeMap;
use std::ops::Range;
use track_format::event::{Frame, ModuleId, NO_MODULE};
use track_format::extra_note::ExtraNote;
use track_format::note::{Module, Note};
use track_format::process::ProcessId;

/// A way to put notes in the trace. The registry tells of each new module, and of each address in one that has no table.
pub trait Announcer {
    fn note(&mut self, note: &Note);
    fn extra_note(&mut self, note: &ExtraNote);
}

pub(super) type Announce<'a> = &'a mut dyn Announcer;

/// The functions that are shown each module that a stack first leads through, before any thread can use its number.
// SAFETY: the type is a function pointer.
pub static ON_MODULE: Callbacks<fn(ModuleId, &LoadedModule, &Cold)> = unsafe { Callbacks::new() };

/// The modules and unwind rules of one recording, shared by its threads.
pub struct ModuleRegistry {
    known: ColdCell<KnownModules>,
    /// The recording that it belongs to. It learns nothing more once that has stopped.
    process: ProcessId,
    started: StartTimes,
    writer: Box<dyn WriterAccess>,
}

impl ModuleRegistry {
    pub fn new(process: ProcessId, started: StartTimes, writer: Box<dyn WriterAccess>) -> Self {
        Self { known: ColdCell::new(KnownModules::new()), process, started, writer }
    }

    /// Stores the names of the modules whose files have been deleted or replaced since they were met.
    pub fn name_removed_modules(&self, cold: &Cold) {
        let access = Access { writer: &*self.writer, cold };
        let KnownModules { cache, present, names, .. } = &mut *self.known.get(cold);
        for (id, addresses) in present.values() {
            if names.notice_removal(*id, access) {
                for address in cache.addresses().filter(|&address| addresses.contains(&(address as usize))) {
                    names.name(*id, address, access);
                }
            }
        }
    }

    /// Shows the modules that have been met, to a function that came too late for [`ON_MODULE`].
    pub fn for_each_present(&self, cold: &Cold, visit: fn(ModuleId, &LoadedModule, &Cold)) {
        for (id, addresses) in self.known.get(cold).present.values() {
            if let Some(module) = loader::find(addresses.start) {
                visit(*id, &module, cold);
            }
        }
    }

    /// Shows a module, met or not, as [`module_names::describe`] does.
    pub fn describe<T>(&self, module: &LoadedModule, cold: &Cold, show: impl FnOnce(Module, bool) -> T) -> T {
        module_names::describe(module, self.started, Access { writer: &*self.writer, cold }, show)
    }

    /// Forgets the module whose loader record is the block at `freed`, and tells whether there was one.
    pub fn forget(&self, cold: &Cold, freed: usize) -> bool {
        self.known.get(cold).forget(freed)
    }

    /// Forgets each module that the loader no longer has, and tells whether there was one.
    pub fn forget_unloaded(&self, cold: &Cold) -> bool {
        let mut known = self.known.get(cold);
        let mut gone = Vec::new();
        for (&link_map, (_, addresses)) in &known.present {
            if loader::find(addresses.start).is_none_or(|found| found.link_map as usize != link_map) {
                gone.push(link_map);
            }
        }
        for &link_map in &gone {
            known.forget(link_map);
        }
        !gone.is_empty()
    }

    /// Forgets everything, and gives back the memory.
    ///
    /// # Safety
    /// No unwinder that was made with this registry is used again.
    pub unsafe fn clear(&self, cold: &Cold) {
        *self.known.get(cold) = KnownModules::new();
    }

    /// Changes the rules directly, for code that exists only in a test.
    #[cfg(test)]
    pub(super) fn edit_rules(&self, cold: &Cold, edit: impl FnOnce(&mut RuleCache)) {
        edit(&mut self.known.get(cold).cache);
    }
}

/// One thread's view of the registry. It finds a cached rule without a lock, and reads any other in cold work.
pub(super) struct RuleFinder {
    registry: &'static ModuleRegistry,
    pub table: RuleTable,
    /// The registry's count of unloaded modules when this thread last looked.
    unloads: u64,
}

impl RuleFinder {
    pub fn new(registry: &'static ModuleRegistry, cold: &Cold) -> Self {
        let known = registry.known.get(cold);
        Self { registry, table: known.cache.table(), unloads: known.unloads }
    }

    /// Tells whether a module has been unloaded since the last call, and if so stops using its rules.
    pub fn notice_unloads(&mut self, cold: &Cold) -> bool {
        let known = self.registry.known.get(cold);
        if self.unloads == known.unloads {
            return false;
        }
        self.unloads = known.unloads;
        self.table = known.cache.table();
        true
    }

    /// Gives the frame and the rule for a code address.
    pub fn get(&mut self, address: usize, announce: Announce) -> (Frame, Rule) {
        self.table.get(address as u64).unwrap_or_else(|| self.learn(address as u64, announce))
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, address: u64, announce: Announce) -> (Frame, Rule) {
        if !status::is_recording(self.registry.process) || !loader::may_be_code(address as usize) {
            return unknown(address);
        }
        let learnt = cold(|cold| {
            let mut known = self.registry.known.get(cold);
            let access = Access { writer: &*self.registry.writer, cold };
            let learnt = known.learn(address, self.registry.started, access, announce);
            self.table = known.cache.table();
            learnt
        });
        learnt.unwrap_or_else(|| unknown(address))
    }
}

/// The part of the registry that only cold work touches.
struct KnownModules {
    cache: RuleCache,
    context: gimli::UnwindContext<usize>,
    /// The loaded modules, by the address of the loader's record of each.
    present: BTreeMap<usize, (ModuleId, Range<usize>)>,
    names: ModuleNames,
    /// The number of modules that have been unloaded.
    unloads: u64,
}

impl KnownModules {
    fn new() -> Self {
        let context = gimli::UnwindContext::new();
        Self { cache: RuleCache::new(), context, present: BTreeMap::new(), names: ModuleNames::default(), unloads: 0 }
    }

    /// Gives the frame and rule for an address. A new module is announced before any thread can use its number.
    fn learn(&mut self, address: u64, started: StartTimes, access: Access, announce: Announce) -> (Frame, Rule) {
        if let Some(known) = self.cache.table().get(address) {
            return known;
        }
        // Generated code needs no entry, since it all has one rule, and a module may be loaded in its place.
        let Some(module) = loader::find(address as usize) else { return unknown(address) };
        let id = match self.present.get(&(module.link_map as usize)) {
            Some(&(id, _)) => id,
            None => {
                let id = self.names.add(&module, started, access, &mut |note| announce.note(note));
                self.present.insert(module.link_map as usize, (id, module.range.clone()));
                for callback in ON_MODULE.iter() {
                    callback(id, &module, access.cold);
                }
                id
            }
        };
        self.names.name(id, address, access);
        let frame = Frame::new(id, address);
        let rule = cfi::rule_for(&module, address, &mut self.context);
        if rule.lacks_table() {
            announce.extra_note(&ExtraNote::NoUnwindTable { frame: frame.0 });
        }
        self.cache.insert(frame, rule);
        (frame, rule)
    }

    fn forget(&mut self, link_map: usize) -> bool {
        let Some((_, addresses)) = self.present.remove(&link_map) else { return false };
        self.cache.remove(&addresses);
        self.unloads += 1;
        true
    }
}

fn unknown(address: u64) -> (Frame, Rule) {
    (Frame::new(NO_MODULE, address), Rule::guess(RuleKind::Unknown))
}
