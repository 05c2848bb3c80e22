//! End-to-end tests of the release build. They are one binary, since linking is slow.

mod cases;
mod library;
mod released;
mod run;
mod settings;
mod sites;
mod suppressions;
mod unwinders;
mod valgrind;
