//! Which file each module is, and the names of its functions if a reader may not find that file.
//!
//! Such a file has been deleted or replaced, never had a name, or was made after the program started and so is likely
//! a temporary one. An ordinary module costs one `stat` when it is met, and one when the program ends.

use super::function_table::FunctionTable;
use super::module_file::{self, MappedFile, size_and_time};
use crate::base::cold::Cold;
use crate::base::loader::LoadedModule;
use crate::base::sys;
use rustix::fd::BorrowedFd;
use rustix::fs::Stat;
use std::collections::{BTreeMap, BTreeSet};
use track_format::event::{Frame, ModuleId, NO_MODULE};
use track_format::note::{Module, Note};

crate::base::sys::seccomp::system_calls![SYS_fstat];

/// The most memory that all function tables together may take.
const MOST_TABLE_BYTES: usize = 64 << 20;
/// How far a file's times may lag behind the clock.
const FILE_CLOCK_LAG_US: u64 = 20_000;

/// What the registry needs of the writer. A thread of the program must not open files itself.
pub trait WriterAccess: Send + Sync {
    /// Runs `work` with the process's folder in /proc, if there is one.
    fn with_proc(&self, cold: &Cold, work: &mut dyn FnMut(BorrowedFd));

    /// Stores the symbol at an address of the module's file in the trace.
    fn store_name(&self, cold: &Cold, module: &Module, address: u64, symbol: &[u8]);
}

/// The Unix times by which the age of a module's file is judged.
#[derive(Clone, Copy)]
pub struct StartTimes {
    /// When the library started in this program, or was attached.
    library_us: u64,
    /// When the program started, or 0 if that was at an unknown time before.
    program_us: u64,
}

impl StartTimes {
    /// Gives the times of a library that starts now, along with the program or later.
    pub fn now(with_program: bool) -> Self {
        let library_us = sys::clock_us(libc::CLOCK_REALTIME);
        Self { library_us, program_us: if with_program { library_us } else { 0 } }
    }

    /// Tells whether a module's file was made while the program ran, and so is likely a temporary one.
    fn is_new(self, module: &LoadedModule, stat: &Stat) -> bool {
        module_file::changed_us(stat) + FILE_CLOCK_LAG_US >= self.library_us && !module.name().is_empty()
    }
}

/// The facts that make two loads the same module, so that loading one again adds nothing to the trace.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ModuleIdentity {
    addresses: (usize, usize),
    bias: usize,
    path: Vec<u8>,
    build_id: Vec<u8>,
    size_and_time: (u64, u64),
}

impl ModuleIdentity {
    /// Also gives what is now at the module's path.
    fn of(module: &LoadedModule, access: Access) -> (Self, Option<Stat>) {
        let path = module_file::path_of(module, || Some(access.mapped_file(module.range.start)?.path));
        let stat = module_file::stat(&path);
        let identity = Self {
            addresses: (module.range.start, module.range.end),
            bias: module.bias(),
            path,
            build_id: module.build_id().to_vec(),
            size_and_time: size_and_time(stat),
        };
        (identity, stat)
    }

    fn as_note(&self, id: ModuleId) -> Module<'_> {
        let ((start, end), (file_size, modified_ns)) = (self.addresses, self.size_and_time);
        Module {
            id,
            bias: self.bias as u64,
            start: start as u64,
            end: end as u64,
            path: &self.path,
            build_id: &self.build_id,
            file_size,
            modified_ns,
        }
    }
}

/// A module whose names go into the trace.
struct NamedModule {
    identity: ModuleIdentity,
    table: FunctionTable,
    /// The addresses that have been dealt with.
    done: BTreeSet<u64>,
}

/// Every module that the trace has been told of.
#[derive(Default)]
pub struct ModuleNames {
    ids: BTreeMap<ModuleIdentity, ModuleId>,
    named: BTreeMap<ModuleId, NamedModule>,
    table_bytes: usize,
}

/// The writer, with the proof that it may be called.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub writer: &'a dyn WriterAccess,
    pub cold: &'a Cold,
}

impl Access<'_> {
    fn with_proc<T>(self, mut work: impl FnMut(BorrowedFd) -> Option<T>) -> Option<T> {
        let mut result = None;
        self.writer.with_proc(self.cold, &mut |process| result = work(process));
        result
    }

    fn mapped_file(self, address: usize) -> Option<MappedFile> {
        self.with_proc(|process| MappedFile::at(process, address))
    }
}

/// Shows a module as a note without a number would have it, and whether a reader is likely to find its file.
pub fn describe<T>(
    module: &LoadedModule,
    started: StartTimes,
    access: Access,
    show: impl FnOnce(Module, bool) -> T,
) -> T {
    let (identity, stat) = ModuleIdentity::of(module, access);
    show(identity.as_note(NO_MODULE), stat.is_some_and(|stat| !started.is_new(module, &stat)))
}

impl ModuleNames {
    /// Gives the module's number. A new module is announced.
    pub fn add(
        &mut self,
        module: &LoadedModule,
        started: StartTimes,
        access: Access,
        announce: &mut dyn FnMut(&Note),
    ) -> ModuleId {
        let (mut identity, stat) = ModuleIdentity::of(module, access);
        if let Some(&id) = self.ids.get(&identity).filter(|_| stat.is_some()) {
            return id;
        }
        let is_older = |stat: Stat| module_file::changed_us(&stat) + FILE_CLOCK_LAG_US < started.program_us;
        // Without a build id, a reader could not tell that the path had come to lead elsewhere.
        let is_ordinary = stat.is_some_and(is_older) && !identity.build_id.is_empty();
        let mut table = None;
        if !is_ordinary && identity.path.starts_with(b"/") {
            table = self.examine(module, &mut identity, stat, started, access);
        }
        if let Some(&id) = self.ids.get(&identity) {
            return id;
        }
        let id = ModuleId::try_from(self.ids.len() + 1).ok().filter(|&id| id != Frame::NUMBERED);
        let Some(id) = id else { return NO_MODULE };
        announce(&Note::Module(identity.as_note(id)));
        if let Some(table) = table {
            self.keep(id, identity.clone(), table);
        }
        self.ids.insert(identity, id);
        id
    }

    /// Makes `identity` that of the mapped file, and gives the functions if that file may not last.
    fn examine(
        &self,
        module: &LoadedModule,
        identity: &mut ModuleIdentity,
        at_path: Option<Stat>,
        started: StartTimes,
        access: Access,
    ) -> Option<FunctionTable> {
        let mapped = access.mapped_file(module.range.start);
        let is_gone = mapped.as_ref().map_or(at_path.is_none(), |mapped| mapped.is_deleted);
        if is_gone {
            let (table, stat) = self.read_functions(identity, module.name(), mapped.as_ref(), access);
            // Files of one name must not get each other's functions, so the table stands in for an unknown time.
            identity.size_and_time = if stat.is_some() { size_and_time(stat) } else { (0, table.fingerprint()) };
            return Some(table);
        }
        let mapped = mapped?;
        let stat = module_file::stat(&mapped.path)?;
        if at_path.is_none_or(|other| (other.st_dev, other.st_ino) != (stat.st_dev, stat.st_ino)) {
            // It has been renamed, or a link on the way to it has been changed.
            identity.path = mapped.path.clone();
            identity.size_and_time = size_and_time(Some(stat));
        }
        started.is_new(module, &stat).then(|| self.read_functions(identity, module.name(), Some(&mapped), access).0)
    }

    /// Gives all of a module's functions if its file can be opened, and otherwise the exported ones. `name` is the
    /// loader's for it.
    fn read_functions(
        &self,
        identity: &ModuleIdentity,
        name: &[u8],
        mapped: Option<&MappedFile>,
        access: Access,
    ) -> (FunctionTable, Option<Stat>) {
        let room = MOST_TABLE_BYTES.saturating_sub(self.table_bytes);
        let from_file = access.with_proc(|process| {
            let file = mapped?.open(process, name)?;
            Some((FunctionTable::of_file(&file, room), rustix::fs::fstat(&file).ok()))
        });
        let (table, stat) = from_file.unwrap_or_default();
        let exports = || access.with_proc(|process| FunctionTable::of_exports(process, identity.addresses.0, room));
        (table.or_else(exports).unwrap_or_default(), stat)
    }

    fn keep(&mut self, id: ModuleId, identity: ModuleIdentity, table: FunctionTable) {
        self.table_bytes += table.bytes();
        self.named.insert(id, NamedModule { identity, table, done: BTreeSet::new() });
    }

    /// Stores the name of the function at an address, if its module needs that.
    pub fn name(&mut self, id: ModuleId, address: u64, access: Access) {
        let Some(NamedModule { identity, table, done }) = self.named.get_mut(&id) else { return };
        let in_file = address.wrapping_sub(identity.bias as u64);
        if done.insert(in_file)
            && let Some(symbol) = table.name_at(in_file)
        {
            access.writer.store_name(access.cold, &identity.as_note(id), in_file, symbol);
        }
    }

    /// Tells whether the module's file has left its path since the module was met. If so, [`Self::name`] now names it.
    pub fn notice_removal(&mut self, id: ModuleId, access: Access) -> bool {
        let Some((identity, _)) = self.ids.iter().find(|&(_, &known)| known == id) else { return false };
        if self.named.contains_key(&id) || size_and_time(module_file::stat(&identity.path)) == identity.size_and_time {
            return false;
        }
        let Some(mapped) = access.mapped_file(identity.addresses.0) else { return false };
        // After a change of root the path leads nowhere here, but still does for a reader.
        if !mapped.is_deleted && module_file::stat(&mapped.path).is_none() {
            return false;
        }
        let (table, stat) = self.read_functions(identity, b"", Some(&mapped), access);
        // A file that was overwritten in place has another program's names.
        let is_same = if stat.is_some() { size_and_time(stat) == identity.size_and_time } else { mapped.is_deleted };
        if is_same {
            self.keep(id, identity.clone(), table);
        }
        is_same
    }
}
