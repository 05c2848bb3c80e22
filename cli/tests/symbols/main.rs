//! Compiles small programs that print their own code addresses, and names those addresses.

mod built;
mod debug_files;
mod debuginfod;
mod names;
mod stored;
