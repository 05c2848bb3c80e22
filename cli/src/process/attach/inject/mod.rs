//! Borrows a thread of a running process, at a point where that is safe, to load the library and call it.
//!
//! [`injection`] picks a thread and stops it as a [`tracee`]. [`safety`] judges from its [`backtrace`] and the process's
//! [`address_space`] whether it may call `dlopen`. If so, [`remote_call`] sends it through the [`stub`].

mod address_space;
mod backtrace;
mod injection;
mod remote_call;
mod safety;
mod stub;
mod tracee;

pub use injection::call_library;
