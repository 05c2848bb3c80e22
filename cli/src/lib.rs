//! The `tracker` command, in layers. Data flows one way:
//! [`trace`] -> [`replay`] -> [`symbols`] -> [`profile`] -> [`compare`] -> [`views`], driven by [`commands`].

mod aliases;
mod analyses;
pub mod commands;
pub mod compare;
pub mod excerpts;
mod http;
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
mod typed;
mod user_text;
pub mod views;

pub use aliases::root::*;
