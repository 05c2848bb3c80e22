//! The files that the writer keeps open.

use crate::base::sys::descriptors::File;
use rustix::fd::RawFd;

/// The writer's descriptors, on their way between descriptor tables.
#[derive(Default)]
pub struct Descriptors {
    pub trace: Option<File>,
    pub journal: Option<File>,
    pub proc_directory: Option<File>,
}

impl Descriptors {
    pub(super) fn numbers(&self) -> [Option<RawFd>; 3] {
        [&self.trace, &self.journal, &self.proc_directory].map(|file| file.as_ref().map(File::raw))
    }

    pub(super) fn from_array([trace, journal, proc_directory]: [Option<File>; 3]) -> Self {
        Self { trace, journal, proc_directory }
    }
}
