//! Finds the files that belong to a module, and refuses those that only share its name.

use super::debuginfod::Debuginfod;
use super::elf::{Elf, hex};
use super::location::{ModuleFile, Status};
use object::Object;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

/// Further places to look for binaries and debug files.
#[derive(Debug, Clone, Default)]
pub struct SymbolOptions {
    /// Folders that are searched for debug files and for copies of the binaries, before the system's folder.
    pub debug_dirs: Vec<PathBuf>,
    /// A copy of the traced machine's files, searched before this machine's.
    pub sysroot: Option<PathBuf>,
}

/// A file of split DWARF.
#[derive(Clone, Copy)]
pub enum SplitName<'a> {
    /// The module's `.dwp`.
    Package,
    /// A `.dwo`, as the compiler named it while working in `folder`.
    Object { folder: Option<&'a Path>, name: &'a Path },
}

/// Searches this machine, and then the debuginfod servers, for the files of modules.
pub struct FileLocator {
    options: SymbolOptions,
    pub debuginfod: Option<Debuginfod>,
    /// The files that lie directly in the debug folders, by build id, whatever they are called.
    loose_files: OnceLock<HashMap<Vec<u8>, Vec<PathBuf>>>,
}

fn beneath(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.to_owned().into_os_string();
    path.push(suffix);
    path.into()
}

fn open_all(paths: Vec<PathBuf>) -> impl Iterator<Item = Elf> {
    paths.into_iter().filter_map(|path| Elf::open(&path))
}

impl FileLocator {
    pub fn new(options: SymbolOptions, debuginfod: Option<Debuginfod>) -> Self {
        Self { options, debuginfod, loose_files: OnceLock::new() }
    }

    /// Whether the user named places that whoever stored a trace's names may not have searched.
    pub fn has_own_places(&self) -> bool {
        !self.options.debug_dirs.is_empty() || self.options.sysroot.is_some()
    }

    /// The places on this machine where a path of the traced machine may be.
    fn rooted(&self, path: &Path) -> Vec<PathBuf> {
        self.options.sysroot.iter().map(|root| beneath(root, path)).chain([path.into()]).collect()
    }

    /// The places in the debug folders where a file may be: under its whole path, or under its name alone.
    fn in_debug_dirs(&self, path: &Path) -> Vec<PathBuf> {
        let roots = [self.options.debug_dirs.clone(), self.rooted(Path::new(SYSTEM_DEBUG_DIR))].concat();
        roots.iter().flat_map(|root| [beneath(root, path), root.join(path.file_name().unwrap_or_default())]).collect()
    }

    fn by_build_id(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let Some((head, tail)) = build_id.split_at_checked(1) else { return Vec::new() };
        let mut paths = self.in_debug_dirs(Path::new(&format!(".build-id/{}/{}.debug", hex(head), hex(tail))));
        paths.extend(self.loose_files_with(build_id));
        paths
    }

    fn loose_files_with(&self, build_id: &[u8]) -> Vec<PathBuf> {
        self.loose_files.get_or_init(|| self.list_loose_files()).get(build_id).cloned().unwrap_or_default()
    }

    fn list_loose_files(&self) -> HashMap<Vec<u8>, Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entries in self.options.debug_dirs.iter().filter_map(|folder| folder.read_dir().ok()) {
            paths.extend(entries.flatten().map(|entry| entry.path()));
        }
        // What was given as a folder may be the debug file itself.
        paths.extend_from_slice(&self.options.debug_dirs);
        let mut loose_files: HashMap<_, Vec<_>> = HashMap::new();
        for elf in open_all(paths) {
            loose_files.entry(elf.build_id().to_vec()).or_default().push(elf.path);
        }
        loose_files
    }

    fn download(&self, build_id: &[u8]) -> Option<Elf> {
        if build_id.is_empty() {
            return None;
        }
        self.debuginfod.as_ref()?.fetch(build_id)
    }

    /// Opens the binary that ran. The error says whether it is missing or has changed.
    pub fn binary(&self, module: &ModuleFile) -> Result<Elf, Status> {
        let mut status = Status::Missing;
        for elf in open_all(self.rooted(&module.path)) {
            if is_the_one_that_ran(&elf, module) {
                return Ok(elf);
            }
            status = Status::Changed;
        }
        let mut copies = self.in_debug_dirs(&module.path);
        // Under another name, one that has a build id is found as its own debug file.
        if module.build_id.is_empty() {
            copies.extend(self.loose_files_with(&[]));
        }
        open_all(copies).find(|elf| is_the_one_that_ran(elf, module)).ok_or(status)
    }

    /// Opens a separate file with the module's DWARF or, failing that, its symbol table.
    pub fn debug_file(&self, module: &ModuleFile, binary: Option<&Elf>) -> Option<Elf> {
        let link = binary.and_then(|binary| binary.parse()?.gnu_debuglink().ok()?);
        let linked = link.and_then(|(name, _)| Path::new(OsStr::from_bytes(name)).file_name());
        let beside = |name| [module.path.with_file_name(name), module.path.with_file_name(".debug").join(name)];
        let usual = [with_suffix(&module.path, ".debug"), module.path.clone()];

        let mut paths = self.by_build_id(&module.build_id);
        for path in linked.into_iter().flat_map(beside).chain(usual) {
            paths.extend([self.rooted(&path), self.in_debug_dirs(&path)].concat());
        }
        // A build id is proof enough, and spares reading the whole file.
        let belongs = |elf: &Elf| match &module.build_id[..] {
            [] => link.is_some_and(|(_, checksum)| crc32fast::hash(elf.bytes()) == checksum),
            build_id => elf.build_id() == build_id,
        };
        let mut only_symbols = None;
        for elf in open_all(paths).filter(|elf| binary.is_none_or(|binary| binary.path != elf.path)).filter(belongs) {
            if elf.has_dwarf() {
                return Some(elf);
            }
            if only_symbols.as_ref().is_none_or(|poorer: &Elf| !poorer.has_section(".symtab")) {
                only_symbols = Some(elf);
            }
        }
        self.download(&module.build_id).or(only_symbols)
    }

    /// Opens the file into which `dwz` moved what `owner` shares with other modules.
    pub fn supplement(&self, owner: &Elf) -> Option<Elf> {
        let (name, identity) = owner.supplement_link()?;
        let named = owner.path.canonicalize().ok()?.with_file_name("").join(OsStr::from_bytes(name));
        let in_unpacked_package = self.in_debug_dirs(named.strip_prefix(SYSTEM_DEBUG_DIR).unwrap_or(&named));
        let paths = [self.rooted(&named), self.in_debug_dirs(&named), in_unpacked_package, self.by_build_id(identity)];
        open_all(paths.concat()).find(|elf| elf.is_supplement(identity)).or_else(|| self.download(identity))
    }

    /// The places where a file of split DWARF may be. `owner` holds the module's skeleton units. Whoever opens these
    /// files checks the units' ids.
    pub fn split_files(&self, module: &ModuleFile, owner: &Path, name: SplitName<'_>) -> Vec<PathBuf> {
        let paths = match name {
            SplitName::Package => vec![with_suffix(&module.path, ".dwp"), with_suffix(owner, ".dwp")],
            SplitName::Object { folder, name } => vec![
                folder.unwrap_or(Path::new("")).join(name),
                name.into(),
                module.path.with_file_name(name.file_name().unwrap_or_default()),
            ],
        };
        let mut paths: Vec<_> =
            paths.iter().flat_map(|path| [self.rooted(path), self.in_debug_dirs(path)].concat()).collect();
        paths.sort();
        paths.dedup();
        paths
    }
}

fn is_the_one_that_ran(elf: &Elf, module: &ModuleFile) -> bool {
    elf.build_id() == module.build_id
        && (!module.build_id.is_empty() || elf.size_and_mtime == (module.file_size, module.modified_ns))
}
