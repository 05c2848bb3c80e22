//! The former name of [`crate::user_text`].

// To swap.
pub use crate::user_text::{LineError as Fault, decode, nearest, plain_name, quoted, unknown};
