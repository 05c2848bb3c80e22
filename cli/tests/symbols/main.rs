//! Compiles small programs that print their own code addresses, and names those addresses.

mod built;
mod names;
mod stored;
