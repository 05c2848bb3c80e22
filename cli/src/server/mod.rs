//! A small HTTP server: one request on each connection, with limits on its size, its time and the number at once.

mod hosts;
mod http;
mod listen;

pub use hosts::AllowedHosts;
pub use http::{Request, Response};
pub use listen::run;
