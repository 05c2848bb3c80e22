//! The terminal view of `tracker top`. It is given profiles, and says which it wants next.

mod draw;
mod graph;
mod screens;
mod spans;
mod state;
mod table;
mod update;

pub use state::{Top, TopAction};
pub use update::{ProfileRequest, ProfileUpdate};

#[doc(hidden)]
pub use crate::aliases::top::*;
