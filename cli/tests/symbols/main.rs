//! Compiles small programs that print their own code addresses, and names those addresses.

mod against_addr2line;
mod debug_files;
mod debuginfod;
mod names;
mod program;
mod stored;
