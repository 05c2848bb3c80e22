//! The process's code as far as it has been met: its modules and their rules.

use super::cache::{Cache, Table};
use super::cfi;
use super::loaded::{self, LinkMap, Loaded};
use super::rule::{Kind, Rule};
use crate::cold::Cold;
use crate::sys::descriptors::read_file;
use crate::writer::Link;
use std::collections::BTreeMap;
use std::ops::Range;
use track_format::event::{Frame, ModuleId, NO_MODULE};
use track_format::note::{MAX_TEXT, Module, Note};

/// What makes two loads the same module, so that loading one again adds nothing to the trace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    bias: usize,
    path: Vec<u8>,
    build_id: Vec<u8>,
    file_size: u64,
    modified_ns: u64,
}

pub struct Code {
    cache: Cache,
    context: gimli::UnwindContext<usize>,
    present: BTreeMap<*const LinkMap, (ModuleId, Range<usize>)>,
    ever: BTreeMap<Identity, ModuleId>,
    /// How many modules have been unloaded.
    pub generation: u64,
}

impl Code {
    pub fn new() -> Self {
        let context = gimli::UnwindContext::new();
        Self { cache: Cache::new(), context, present: BTreeMap::new(), ever: BTreeMap::new(), generation: 0 }
    }

    pub(super) fn table(&self) -> Table {
        self.cache.table()
    }

    /// The frame and rule for an address. A new module is announced before any thread can use its number.
    pub(super) fn learn(
        &mut self,
        address: u64,
        link: &Link,
        cold: &Cold,
        announce: &mut dyn FnMut(&Note),
    ) -> (Frame, Rule) {
        if let Some(known) = self.cache.table().get(address) {
            return known;
        }
        // Generated code is not cached: a module may be loaded in its place.
        let Some(module) = loaded::find(address as usize) else { return unknown(address) };
        let id = match self.present.get(&module.link_map) {
            Some(&(id, _)) => id,
            None => self.introduce(&module, path_of(&module, link, cold), announce),
        };
        let (frame, rule) = (Frame::new(id, address), cfi::rule_for(&module, address, &mut self.context));
        self.cache.insert(frame, rule);
        (frame, rule)
    }

    fn introduce(&mut self, module: &Loaded, path: Vec<u8>, announce: &mut dyn FnMut(&Note)) -> ModuleId {
        let stat = rustix::fs::stat(path.as_slice()).ok().filter(|_| path.starts_with(b"/"));
        let identity = Identity {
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
        self.present.insert(module.link_map, (id, module.range.clone()));
        id
    }

    /// Forgets the module that `freed` is the loader's record of, if any, and tells whether there was one.
    pub fn forget(&mut self, freed: usize) -> bool {
        let Some((_, addresses)) = self.present.remove(&(freed as *const LinkMap)) else { return false };
        self.cache.remove(&addresses);
        self.generation += 1;
        true
    }

    /// Forgets each module that the loader no longer has, and tells whether there was one.
    pub fn forget_unloaded(&mut self) -> bool {
        let is_gone = |link_map, start| loaded::find(start).is_none_or(|found| found.link_map != link_map);
        let gone: Vec<_> =
            self.present.iter().filter(|&(&map, (_, range))| is_gone(map, range.start)).map(|(&map, _)| map).collect();
        gone.iter().for_each(|&link_map| _ = self.forget(link_map as usize));
        !gone.is_empty()
    }
}

pub(super) fn unknown(address: u64) -> (Frame, Rule) {
    (Frame::new(NO_MODULE, address), Rule::of(Kind::Unknown))
}

fn path_of(module: &Loaded, link: &Link, cold: &Cold) -> Vec<u8> {
    let name = module.name();
    // SAFETY: it only reads the auxiliary vector. No base means that the loader was run as the program.
    let (loader, vdso) = unsafe { (libc::getauxval(libc::AT_BASE), libc::getauxval(libc::AT_SYSINFO_EHDR)) };
    let quickly = match name {
        [] if loader != 0 => rustix::fs::readlink("/proc/self/exe", Vec::new()).ok().map(|path| path.into_bytes()),
        [b'/', ..] => Some(name.to_vec()),
        _ => (module.range.start as u64 == vdso).then(|| name.to_vec()),
    };
    // A relative name may be from another working directory, so the kernel is asked; by the writer, which can open files.
    let start = module.range.start;
    let from_kernel =
        || link.call(cold, |writer| mapped_file(&read_file(writer.proc_directory()?, "maps").ok()?, start)).flatten();
    let guess = || match (name, rustix::process::getcwd(Vec::new())) {
        ([], _) | (_, Err(_)) => crate::environment::program_name(),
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
        (bound()?..bound()?).contains(&address).then_some(())?;
        Some(line[line.iter().position(|&byte| byte == b'/')?..].to_vec())
    })
}
