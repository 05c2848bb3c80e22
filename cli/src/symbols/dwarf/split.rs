//! Split DWARF: the binary has a skeleton of each unit, and the rest is in a `.dwo` file or a `.dwp` package.

use super::sections::{DwarfSlice, Sections};
use super::units::{Unit, Units};
use crate::symbols::elf::Elf;
use crate::symbols::locate::SplitName;
use gimli::Dwarf;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::OnceLock;

/// A function that gives the paths where a file of split DWARF may be.
pub type SplitFinder<'a> = &'a (dyn Fn(SplitName<'_>) -> Vec<PathBuf> + Sync);

/// Opens a module's files of split DWARF as its units need them.
pub struct SplitFiles<'f> {
    finder: SplitFinder<'f>,
    packages: OnceLock<Vec<Sections>>,
}

impl<'f> SplitFiles<'f> {
    pub fn new(finder: SplitFinder<'f>) -> Self {
        Self { finder, packages: OnceLock::new() }
    }

    fn open(&self, name: SplitName<'_>) -> impl Iterator<Item = Sections> + use<> {
        (self.finder)(name).into_iter().filter_map(|path| Elf::open(&path)).map(Sections::split)
    }

    /// Calls `read` on the unit that `skeleton` stands for, or on `skeleton` itself if there is none to be found.
    pub fn with_unit<'a, T>(
        &self,
        units: &Units<'a>,
        skeleton: &Rc<Unit<'a>>,
        read: impl for<'s> Fn(&Units<'s>, Rc<Unit<'s>>) -> T,
    ) -> T {
        let read_from = |sections: &Sections| {
            let (units, unit) = split_unit(sections, &units.dwarf, &skeleton.parsed)?;
            Some(read(&units, unit))
        };
        let from_split = || {
            let name = units.dwarf.attr_string(&skeleton.parsed, skeleton.parsed.dwo_name().ok()??).ok()?;
            let path = |text: DwarfSlice<'a>| Path::new(OsStr::from_bytes(text.slice()));
            let object = SplitName::Object { folder: skeleton.parsed.comp_dir.map(path), name: path(name) };
            let packages = self.packages.get_or_init(|| self.open(SplitName::Package).collect());
            packages.iter().find_map(read_from).or_else(|| self.open(object).find_map(|file| read_from(&file)))
        };
        if skeleton.parsed.dwo_id.is_some()
            && let Some(result) = from_split()
        {
            return result;
        }
        read(units, skeleton.clone())
    }
}

/// Finds the unit in `sections` that `skeleton` stands for. A file from another build has another id, and gives `None`.
fn split_unit<'s>(
    sections: &'s Sections,
    parent: &Dwarf<DwarfSlice<'s>>,
    skeleton: &gimli::Unit<DwarfSlice<'s>>,
) -> Option<(Units<'s>, Rc<Unit<'s>>)> {
    let dwarf = sections.split_dwarf(skeleton.dwo_id?, parent)?;
    let mut headers = dwarf.units();
    let mut unit = std::iter::from_fn(|| headers.next().ok()?)
        .filter_map(|header| dwarf.unit(header).ok())
        .find(|unit| unit.dwo_id == skeleton.dwo_id)?;
    unit.copy_relocated_attributes(skeleton);
    Some((Units::new(dwarf.into()), Unit::new(unit)))
}
