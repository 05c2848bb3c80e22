//! The `tracker` command, which turns traces into reports.
//!
//! Data flows one way. A [`trace::Trace`] is a file's table of contents. A [`replay::Replay`] turns its events into
//! figures for each stack, and a [`profile::Profile`] gives those names from a [`symbols::Symbolizer`]. [`views`] write
//! a profile out, and [`compare`] judges it against a baseline. [`commands`] is the command line.
//!
//! ```
//! use tracker::profile::{Profile, ProfileOptions};
//! use tracker::replay::{Replay, ReplayOptions};
//! use tracker::symbols::{SymbolOptions, Symbolizer};
//! use tracker::trace::Trace;
//!
//! let traces = [Trace::open("../tests/fixtures/v1.trace.gz".as_ref())?];
//! let snapshot = Replay::run(&traces, &ReplayOptions::default(), &|_, _| {})?.snapshot();
//! let mut symbolizer = Symbolizer::new(SymbolOptions::default());
//! let profile = Profile::build(&snapshot, &mut symbolizer, &ProfileOptions::latest())?;
//! assert!(profile.totals.allocations > 0);
//! # anyhow::Ok(())
//! ```

mod aliases;
mod analyses;
pub mod commands;
mod comparison;
mod folded;
mod http;
mod memory;
mod model;
mod parallel;
mod pipeline;
mod process;
pub mod profile;
pub mod replay;
mod server;
pub mod suppressions;
pub mod symbols;
pub mod trace;
mod user_text;
pub mod views;

pub use aliases::root::*;
#[doc(hidden)]
pub use memory::Allocator;
