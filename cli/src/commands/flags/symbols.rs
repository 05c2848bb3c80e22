//! The flags that say where symbols are.

use crate::commands::messages::complain;
use crate::pipeline::Pipeline;
use crate::symbols::SymbolOptions;
use crate::trace::Trace;
use anyhow::Result;
use std::path::{Path, PathBuf};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// Also look for debug files in this folder
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
    /// Look for the traced machine's files under this folder
    #[arg(long, value_name = "DIR")]
    pub sysroot: Option<PathBuf>,
}

impl SymbolArgs {
    /// Opens a pipeline over these files.
    pub(crate) fn open(&self, paths: &[impl AsRef<Path>]) -> Result<Pipeline> {
        Pipeline::open(paths, self.options()).map(tell_problems)
    }

    /// Starts a pipeline over a trace that is open already.
    pub(crate) fn adopt(&self, trace: Trace) -> Result<Pipeline> {
        Pipeline::new(vec![trace], self.options()).map(tell_problems)
    }

    pub(crate) fn options(&self) -> SymbolOptions {
        SymbolOptions { debug_dirs: self.debug_dir.clone(), sysroot: self.sysroot.clone() }
    }
}

fn tell_problems(pipeline: Pipeline) -> Pipeline {
    pipeline.problems().iter().for_each(complain);
    pipeline
}
