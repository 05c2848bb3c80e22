//! The `tracker` command, in layers. Data flows one way:
//! [`trace`] -> [`replay`] -> [`symbols`] -> [`profile`] -> [`compare`] -> [`views`], driven by [`commands`].

pub mod commands;
pub mod compare;
pub mod excerpts;
pub mod figures;
mod http;
mod launch;
pub mod profile;
mod remote;
pub mod replay;
pub mod serve;
pub mod suppressions;
pub mod symbols;
pub mod trace;
mod typed;
pub mod units;
pub mod views;
