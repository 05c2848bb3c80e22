//! Finds the trace that a running process is recorded to.

use super::control::why_no_journal;
use super::procfs::{Mapping, TargetProcess, TargetThread};
use crate::trace::{self, is_same_file};
use anyhow::{Context, Result, bail};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use track_format::journal;

/// Where a process's events go.
pub struct Recording {
    pub trace: PathBuf,
    /// The pid to narrow the trace to, if the process is only a part of the recorded run.
    pub part: Option<u32>,
}

impl Recording {
    /// The recording of a process, or else that of its first recorded descendant, as for `tracker run` itself.
    pub fn of(process: TargetProcess) -> Result<Self> {
        let mappings = process.mappings()?;
        if let Some(trace) = trace_of(process)? {
            let parent = process.any_thread()?.status_number("PPid").map(|pid| TargetProcess { pid });
            let is_part = parent.and_then(|parent| trace_of(parent).ok()?).is_some_and(|other| other == trace);
            return Ok(Self { trace, part: is_part.then_some(process.pid) });
        }
        match process.descendants().into_iter().find_map(|descendant| trace_of(descendant).ok()?) {
            Some(trace) => Ok(Self { trace, part: None }),
            None => bail!(why_no_journal(process, mappings.iter().any(Mapping::is_recorder))),
        }
    }
}

fn is_trace(path: &Path) -> bool {
    let mut head = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut head)).is_ok()
        && trace::may_begin_with(&head)
}

/// The trace that the recorder's thread has open, which may have been renamed; or else the one beside the journal.
fn trace_of(process: TargetProcess) -> Result<Option<PathBuf>> {
    let thread = process.any_thread()?;
    // In another mount namespace a path may mean another file here.
    let places = |path: PathBuf| [path.clone(), thread.resolve_path(&path)];
    let mut held_open = process.threads().filter(TargetThread::is_writer).flat_map(|writer| writer.descriptors());
    if let Some(descriptor) = held_open.find(|descriptor| is_trace(descriptor)) {
        let mut paths = descriptor.read_link().into_iter().flat_map(places);
        let path = paths.find(|path| is_same_file(path.metadata(), descriptor.metadata()));
        return path.map(Some).with_context(|| format!("the trace of process {} has been deleted", process.pid));
    }
    let beside = |mapping: Mapping| {
        let (trace, _) = journal::split_file_name(mapping.path.as_os_str().as_bytes())?;
        Some(thread.resolve_path(Path::new(OsStr::from_bytes(trace)))).filter(|path| is_trace(path))
    };
    Ok(process.mappings()?.into_iter().filter(Mapping::is_journal).find_map(beside))
}
