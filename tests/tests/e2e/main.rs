//! End-to-end tests of the release build. They are one binary, since linking is slow.

mod allocators;
mod annotations;
mod as_if_untraced;
mod attach;
mod cases;
mod ctl;
mod death;
mod exports;
mod failing_output;
mod gate;
mod library;
mod manual;
mod output_file;
mod process_tree;
mod push;
mod released;
mod run;
mod running;
mod sampling;
mod settings;
mod shut_out;
mod sites;
mod suppressions;
mod top;
mod unwinders;
mod valgrind;
