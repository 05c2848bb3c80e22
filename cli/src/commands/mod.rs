//! The command line: a file for each command, and the flags and streams that they share.

mod attach;
mod baseline;
mod check;
mod compact;
mod completions;
mod ctl;
mod diff;
mod export;
mod find;
mod finish;
mod flags;
mod group_by;
mod lib_path;
mod man_pages;
mod messages;
mod out_of_memory;
mod output;
mod page;
mod progress;
mod push;
#[cfg(test)]
mod reference;
mod report;
mod run;
mod serve;
mod symbolize;
mod top;

pub use crate::aliases::commands::*;
pub(crate) use flags::query::Query;

use crate::memory;
use clap::{CommandFactory, Parser, Subcommand};
use messages::{FAILURE, complain};
use std::process::ExitCode;

/// An exact, low-overhead heap profiler for Linux
#[derive(Parser)]
#[command(
    name = "tracker",
    version,
    after_help = "Example:\n  tracker run -- ./app --its-flag\n  tracker report trace.gz"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Report(Box<report::Args>),
    Symbolize(symbolize::Args),
    Compact(compact::Args),
    Find(find::Args),
    Attach(attach::Args),
    Serve(Box<serve::Args>),
    Ctl(ctl::Args),
    Baseline(Box<baseline::Args>),
    Diff(Box<diff::Args>),
    Check(Box<check::Args>),
    Top(Box<top::Args>),
    Export(Box<export::Args>),
    Push(Box<push::Args>),
    LibPath(lib_path::Args),
    Completions(completions::Args),
    ManPages(man_pages::Args),
}

/// Parses the process's arguments and runs the command that they name.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    memory::prepare();
    // These two must stay with the program until it ends, and enforce the limit after that.
    if !matches!(command, Command::Run(_) | Command::Attach(_)) {
        memory::enforce();
    }
    let outcome = match command {
        Command::Run(args) => run::execute(&args),
        Command::Report(args) => report::execute(&args),
        Command::Symbolize(args) => symbolize::execute(&args),
        Command::Compact(args) => compact::execute(&args),
        Command::Find(args) => find::execute(&args),
        Command::Attach(args) => attach::execute(&args),
        Command::Serve(args) => serve::execute(&args),
        Command::Ctl(args) => ctl::execute(&args),
        Command::Baseline(args) => baseline::execute(&args),
        Command::Diff(args) => diff::execute(&args),
        Command::Check(args) => check::execute(&args),
        Command::Top(args) => top::execute(&args),
        Command::Export(args) => export::execute(&args),
        Command::Push(args) => push::execute(&args),
        Command::LibPath(args) => lib_path::execute(&args),
        Command::Completions(args) => completions::execute(&args, Cli::command()),
        Command::ManPages(args) => man_pages::execute(&args, Cli::command()),
    };
    outcome.unwrap_or_else(|error| {
        complain(&error);
        ExitCode::from(FAILURE)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_help_has_an_example_of_its_own_command() {
        for command in Cli::command().get_subcommands() {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains(&format!("tracker {}", command.get_name())), "{}", command.get_name());
        }
    }
}
