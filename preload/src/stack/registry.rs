//! The module registry: the modules that the unwinder has met, and the rules that it has read from them.

use super::cfi;
use super::rule_table::{RuleCache, RuleTable};
use crate::base::arch::{Rule, RuleKind};
use crate::base::cold::{Cold, ColdCell, cold};
use crate::base::loader::{self, LoadedModule};
use crate::base::status;
use std::collections::BTreeMap;
use std::ops::Range;
use track_format::event::{Frame, ModuleId, NO_MODULE};
use track_format::note::{MAX_TEXT, Module, Note};
use track_format::process::ProcessId;

/// The facts that make two loads the same module, so that loading one again adds nothing to the trace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ModuleIdentity {
    bias: usize,
    path: Vec<u8>,
    build_id: Vec<u8>,
    file_size: u64,
    modified_ns: u64,
}

/// A function that puts a note in the trace. The registry calls it for each new module.
pub(super) type Announce<'a> = &'a mut dyn FnMut(&Note);

/// A function that gives the contents of `/proc/self/maps`. A thread of the program must not open the file itself.
pub type ReadMaps = Box<dyn Fn(&Cold) -> Option<Vec<u8>> + Send + Sync>;

/// The modules and unwind rules of one recording, shared by its threads.
pub struct ModuleRegistry {
    known: ColdCell<KnownModules>,
    /// The recording that it belongs to. It learns nothing more once that has stopped.
    process: ProcessId,
    read_maps: ReadMaps,
}

impl ModuleRegistry {
    pub fn new(process: ProcessId, read_maps: ReadMaps) -> Self {
        Self { known: ColdCell::new(KnownModules::new()), process, read_maps }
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
            let learnt = known.learn(address, || (self.registry.read_maps)(cold), announce);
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
    /// Every module that the trace has been told of.
    ever: BTreeMap<ModuleIdentity, ModuleId>,
    /// The number of modules that have been unloaded.
    unloads: u64,
}

impl KnownModules {
    fn new() -> Self {
        let context = gimli::UnwindContext::new();
        Self { cache: RuleCache::new(), context, present: BTreeMap::new(), ever: BTreeMap::new(), unloads: 0 }
    }

    /// Gives the frame and rule for an address. A new module is announced before any thread can use its number.
    fn learn(
        &mut self,
        address: u64,
        read_maps: impl FnOnce() -> Option<Vec<u8>>,
        announce: Announce,
    ) -> (Frame, Rule) {
        if let Some(known) = self.cache.table().get(address) {
            return known;
        }
        // Generated code is not cached: a module may be loaded in its place.
        let Some(module) = loader::find(address as usize) else { return unknown(address) };
        let id = match self.present.get(&(module.link_map as usize)) {
            Some(&(id, _)) => id,
            None => self.add(&module, path_of(&module, read_maps), announce),
        };
        let frame = Frame::new(id, address);
        let rule = cfi::rule_for(&module, address, &mut self.context);
        self.cache.insert(frame, rule);
        (frame, rule)
    }

    fn add(&mut self, module: &LoadedModule, path: Vec<u8>, announce: Announce) -> ModuleId {
        let stat = rustix::fs::stat(path.as_slice()).ok().filter(|_| path.starts_with(b"/"));
        let identity = ModuleIdentity {
            bias: module.bias(),
            path,
            build_id: module.build_id().to_vec(),
            file_size: stat.map_or(0, |stat| stat.st_size as u64),
            modified_ns: stat
                .map_or(0, |it| (it.st_mtime as u64).wrapping_mul(1_000_000_000).wrapping_add(it.st_mtime_nsec)),
        };
        let id = match (self.ever.get(&identity), ModuleId::try_from(self.ever.len() + 1)) {
            (Some(&id), _) => id,
            (None, Err(_)) => NO_MODULE,
            (None, Ok(id)) => {
                announce(&Note::Module(Module {
                    id,
                    bias: identity.bias as u64,
                    start: module.range.start as u64,
                    end: module.range.end as u64,
                    path: &identity.path,
                    build_id: &identity.build_id,
                    file_size: identity.file_size,
                    modified_ns: identity.modified_ns,
                }));
                self.ever.insert(identity, id);
                id
            }
        };
        self.present.insert(module.link_map as usize, (id, module.range.clone()));
        id
    }

    fn forget(&mut self, link_map: usize) -> bool {
        let Some((_, addresses)) = self.present.remove(&link_map) else { return false };
        self.cache.remove(&addresses);
        self.unloads += 1;
        true
    }
}

fn unknown(address: u64) -> (Frame, Rule) {
    (Frame::new(NO_MODULE, address), Rule::of(RuleKind::Unknown))
}

fn path_of(module: &LoadedModule, read_maps: impl FnOnce() -> Option<Vec<u8>>) -> Vec<u8> {
    let name = module.name();
    // SAFETY: it only reads the auxiliary vector. No base means that the loader was run as the program.
    let (loader, vdso) = unsafe { (libc::getauxval(libc::AT_BASE), libc::getauxval(libc::AT_SYSINFO_EHDR)) };
    let quickly = match name {
        [] if loader != 0 => rustix::fs::readlink("/proc/self/exe", Vec::new()).ok().map(|path| path.into_bytes()),
        [b'/', ..] => Some(name.to_vec()),
        _ => (module.range.start as u64 == vdso).then(|| name.to_vec()),
    };
    // A relative name may be from another working directory, so the kernel is asked.
    let from_kernel = || mapped_file(&read_maps()?, module.range.start);
    let guess = || match (name, rustix::process::getcwd(Vec::new())) {
        ([], _) | (_, Err(_)) => crate::base::environment::program_name(),
        (_, Ok(directory)) => [directory.as_bytes(), b"/", name].concat(),
    };
    let mut path = quickly.or_else(from_kernel).unwrap_or_else(guess);
    path.truncate(path.strip_suffix(b" (deleted)").map_or(path.len(), <[u8]>::len).min(MAX_TEXT));
    path
}

fn mapped_file(maps: &[u8], address: usize) -> Option<Vec<u8>> {
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let mut bounds = line.split(|byte| b"- ".contains(byte));
        let mut bound = || usize::from_str_radix(str::from_utf8(bounds.next()?).ok()?, 16).ok();
        if !(bound()?..bound()?).contains(&address) {
            return None;
        }
        Some(line[line.iter().position(|&byte| byte == b'/')?..].to_vec())
    })
}
